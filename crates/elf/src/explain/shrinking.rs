//! What the report says about `--shrink`.

use std::collections::BTreeMap;

use tsugi_layout::SectionId;
use tsugi_report::record::{Address, LeftAlone, Saving, SharedPiece, Shrinking, Span};

use crate::image::Image;

pub fn describe(image: &Image<'_>) -> Option<Shrinking> {
    let shrinkage = image.inputs.shrinkage.as_ref()?;
    let address = |section: SectionId, offset: u64| image.addresses.of_offset(section, offset);
    let mut savings: Vec<Saving> = shrinkage
        .savings
        .iter()
        .map(|(technique, bytes)| Saving { technique: technique.clone(), bytes: *bytes })
        .collect();
    if let Some(total) = shrinkage.total {
        let technique = if shrinkage.global_pointer_users.is_some() {
            "global pointer, order and padding"
        } else {
            "order and padding"
        };
        savings.push(Saving {
            technique: technique.into(),
            bytes: total - savings.iter().map(|it| it.bytes).sum::<i64>(),
        });
    }
    let mut by_reason = BTreeMap::<&str, Vec<Span>>::new();
    for function in &shrinkage.left_alone {
        if let Some((start, end)) =
            address(function.section, function.offset).zip(address(function.section, function.offset + function.size))
        {
            by_reason
                .entry(&function.reason)
                .or_default()
                .push(Span { address: Address(start), size: end.saturating_sub(start) });
        }
    }
    by_reason.values_mut().for_each(|functions| functions.sort_unstable_by_key(|span| span.address));
    let left_alone =
        by_reason.into_iter().map(|(reason, functions)| LeftAlone { reason: reason.into(), functions }).collect();
    let piece = |(&section, owners): (&SectionId, &Vec<(SectionId, u64)>)| {
        let mut owners: Vec<Address> =
            owners.iter().filter_map(|&(section, offset)| address(section, offset).map(Address)).collect();
        owners.sort_unstable();
        Some(SharedPiece { address: Address(address(section, 0)?), owners })
    };
    let mut pieces: Vec<SharedPiece> = shrinkage.owners.iter().filter_map(piece).collect();
    pieces.sort_unstable_by(|one, other| (one.address, &one.owners).cmp(&(other.address, &other.owners)));
    Some(Shrinking { savings, left_alone, pieces })
}
