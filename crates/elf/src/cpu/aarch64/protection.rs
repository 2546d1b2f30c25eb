//! What objects say of branch protection and of signed pointers.
//!
//! They say it in GNU properties, in build attributes, or in both. Loaders read only properties, so the attributes are
//! translated and then left out of the output. Their format is not that of 32-bit Arm.

use bstr::ByteSlice;
use hashbrown::HashMap;
use object::elf;
use object::read::Bytes;
use tsugi_base::diagnostics::Severity;
use tsugi_base::{Diagnostic, Diagnostics, Result};
use tsugi_layout::FileId;

use crate::cpu::attributes::has_code;
use crate::format::properties::properties;
use crate::format::{ByteOrder, Identity, Object};
use crate::inputs::{Inputs, Role};
use crate::options::Options;

/// `GNU_PROPERTY_AARCH64_FEATURE_1_AND`
pub const FEATURES: u32 = 0xc000_0000;
const SIGNING: u32 = elf::GNU_PROPERTY_AARCH64_FEATURE_PAUTH.0;
const BTI: u32 = 1;
const TAG_PLATFORM: u64 = 1;
const TAG_VERSION: u64 = 2;

/// Which pointers are signed, and with which keys. All zero means that none are.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Schema {
    platform: u64,
    version: u64,
}

#[derive(Default)]
struct Claims {
    features: u32,
    schemas: Vec<Schema>,
    /// The names of the subsections that must be understood, and are not.
    unknown: Vec<&'static [u8]>,
}

#[derive(Clone, Default)]
pub struct Protection {
    features: HashMap<FileId, u32>,
    schema: Option<Schema>,
    /// The output is marked for BTI, so an indirect branch must arrive at a landing pad.
    pub guards_branches: bool,
}

impl Protection {
    pub fn merge(inputs: &Inputs, options: &Options, diagnostics: &Diagnostics) -> Result<Self> {
        let (mut features, mut signers, mut unsigned) = (HashMap::new(), Vec::new(), None);
        let mut all_have_bti = true;
        for (id, file) in inputs.files.entries().skip(1).filter(|(_, file)| !file.is_just_symbols) {
            let claims = Claims::of_file(inputs, id)?;
            if let Some(name) = claims.unknown.first().filter(|_| !options.allows_mismatch) {
                let name = name.as_bstr();
                return Err(file.object.error(format!("it requires the build attributes `{name}`, which are unknown")));
            }
            all_have_bti &= claims.features & BTI != 0;
            features.extend((claims.features != 0).then_some((id, claims.features)));
            if claims.schemas.is_empty() && unsigned.is_none() && has_code(inputs, id) {
                unsigned = Some(&file.object);
            }
            signers.extend(claims.schemas.into_iter().map(|schema| (&file.object, schema)));
        }
        let schema = signers.first().map(|signer| signer.1);
        let level = options.lld.unsigned_objects.unwrap_or((!options.fatal_warnings).then_some(Severity::Warning));
        if let (Some(&(signer, _)), Some(unsigned), Some(severity)) = (signers.first(), unsigned, level) {
            let message = format!("{} signs pointers, but {} has no schema", signer.origin, unsigned.origin);
            diagnostics.report(Diagnostic::of_severity(severity, message).of_lint("missing-protection"));
        }
        for library in inputs.symbols.shared.libraries.iter().filter(|_| schema.is_some()) {
            signers.extend(Claims::of_library(&library.object).schemas.into_iter().map(|own| (&library.object, own)));
        }
        if !options.allows_mismatch {
            check_schemas(&signers, diagnostics);
        }
        Ok(Self { features, schema, guards_branches: all_have_bti || options.dynamic.forced_features & BTI != 0 })
    }

    pub fn implied_features(&self, file: FileId) -> u32 {
        self.features.get(&file).copied().unwrap_or(0)
    }

    pub fn schema_property(&self, order: ByteOrder) -> Option<(u32, Vec<u8>)> {
        self.schema.map(|schema| (SIGNING, [schema.platform, schema.version].map(|word| order.u64(word)).concat()))
    }
}

fn check_schemas(signers: &[(&Object, Schema)], diagnostics: &Diagnostics) {
    let describe = |&(object, Schema { platform, version }): &(&Object, Schema)| {
        format!("{} signs pointers for platform {platform:#x}, version {version:#x}", object.origin)
    };
    let Some((first, others)) = signers.split_first() else { return };
    if let Some(other) = others.iter().find(|other| other.1 != first.1) {
        let error = Diagnostic::error(format!("{}, but {}", describe(other), describe(first)));
        diagnostics.report(error.note("compile everything with the same -fptrauth options"));
    }
}

impl Claims {
    fn of_file(inputs: &Inputs, file: FileId) -> Result<Self> {
        let mut claims = Self::default();
        for body in inputs.tables[file].unusual.iter().map(|&id| &inputs.bodies[id]) {
            match body.role {
                Role::Properties => claims.add_properties(body.data, inputs.target.identity()),
                Role::Attributes if !body.data.is_empty() => claims
                    .add_attributes(body.data, inputs.target.order)
                    .map_err(|()| inputs.files[file].object.damaged("its build attributes cannot be read"))?,
                _ => {}
            }
        }
        Ok(claims)
    }

    fn of_library(library: &Object) -> Self {
        let mut claims = Self::default();
        for header in library.sections().filter(|header| library.section_name(header) == b".note.gnu.property") {
            claims.add_properties(library.contents(&header).unwrap_or_default(), library.identity());
        }
        claims
    }

    fn add_schema(&mut self, schema: Schema) {
        self.schemas.extend((schema != Schema::default()).then_some(schema));
    }

    fn add_properties(&mut self, section: &'static [u8], identity: Identity) {
        for property in properties(section, identity) {
            match (property.kind, property.data.as_chunks::<8>()) {
                (FEATURES, _) => self.features |= property.bits().unwrap_or(0),
                (SIGNING, (&[platform, version], [])) => self.add_schema(Schema {
                    platform: identity.order.number(&platform),
                    version: identity.order.number(&version),
                }),
                _ => {}
            }
        }
    }

    fn add_attributes(&mut self, section: &'static [u8], order: ByteOrder) -> std::result::Result<(), ()> {
        let mut rest = Bytes(section.strip_prefix(b"A").ok_or(())?);
        while !rest.is_empty() {
            let mut subsection = rest.read_bytes(order.load(rest.0, 0, 4).map_err(drop)? as usize)?;
            subsection.skip(4)?;
            let (name, is_optional) = (subsection.read_string()?, *subsection.read::<u8>()? != 0);
            subsection.skip(1)?;
            match name {
                b"aeabi_feature_and_bits" => {
                    let set = numbers(subsection)?.into_iter().filter(|&(tag, value)| tag < 32 && value != 0);
                    self.features |= set.fold(0, |bits, (tag, _)| bits | 1 << tag);
                }
                b"aeabi_pauthabi" => {
                    let numbers = numbers(subsection)?;
                    let [platform, version] = [TAG_PLATFORM, TAG_VERSION].map(|tag| *numbers.get(&tag).unwrap_or(&0));
                    self.add_schema(Schema { platform, version });
                }
                _ => self.unknown.extend((!is_optional).then_some(name)),
            }
        }
        Ok(())
    }
}

/// Each tag's value.
fn numbers(mut pairs: Bytes<'_>) -> std::result::Result<HashMap<u64, u64>, ()> {
    let mut numbers = HashMap::new();
    while !pairs.is_empty() {
        numbers.insert(pairs.read_uleb128()?, pairs.read_uleb128()?);
    }
    Ok(numbers)
}
