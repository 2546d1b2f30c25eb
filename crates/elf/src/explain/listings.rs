//! What a link prints or writes beside its output, in the formats that tools know from GNU ld.

use std::path::Path;

use bstr::ByteSlice;
use tsugi_base::files::{self, make_rule};
use tsugi_base::{Result, add_line, diagnostics};

use super::map;
use crate::image::Image;
use crate::inputs::Live;
use crate::ledger;
use crate::load::Requests;

pub fn write(image: &Image<'_>, live: &Live, requests: &Requests, output: &Path) -> Result<()> {
    let (inputs, options) = (image.inputs, image.options);
    if options.prints_garbage && options.collects_garbage {
        let removed = live
            .entries()
            .filter(|&(id, is_live)| !is_live && inputs.sections[id].size != 0 && !inputs.bodies[id].is_merged_note());
        let mut text = String::new();
        for section in removed.map(|(id, _)| &inputs.sections[id]) {
            let (name, file) = (section.name.as_bstr(), inputs.origins[section.file]);
            add_line!(text, "tsugi: removing unused section '{name}' in file '{file}'");
        }
        match &options.lld.listings.garbage {
            Some(path) => super::causes::save(path, &text)?,
            None => diagnostics::print_to_stderr(&text),
        }
    }
    let path = options.map.as_ref().or(requests.map.as_ref());
    let mut text = path.map(|_| map::text(image, live, requests, output)).unwrap_or_default();
    if options.prints_cross_references {
        text += &map::cross_references(image);
    }
    match ledger::map_path(requests, output, options) {
        Some(path) => files::save(&path, text.as_bytes())?,
        None => diagnostics::print(&text),
    }
    if options.prints_memory_usage {
        diagnostics::print(&memory_usage(image));
    }
    let Some(path) = &options.dependency_file else { return Ok(()) };
    files::save(path, &make_rule::text(output, &ledger::prerequisites(inputs, requests, options))?)
}

fn memory_usage(image: &Image<'_>) -> String {
    let size = |bytes: u64| match [("GB", 30), ("MB", 20), ("KB", 10)]
        .into_iter()
        .find(|&(_, shift)| bytes.trailing_zeros() >= shift)
    {
        Some((unit, shift)) => format!("{:10} {unit}", bytes >> shift),
        None => format!(" {bytes:10} B"),
    };
    let mut text = String::from("Memory region         Used Size  Region Size  %age Used\n");
    for (region, used) in image.layout.program.regions.iter().zip(image.layout.state.regions.iter()).skip(1) {
        let taken = used.cursor.wrapping_sub(used.origin);
        let share = if used.length == 0 {
            String::new()
        } else {
            format!("    {:6.2}%", taken as f64 * 100.0 / used.length as f64)
        };
        add_line!(text, "{:>16}: {}{}{share}", region.name, size(taken), size(used.length));
    }
    text
}
