//! `--also` and `--uf2-family`: the image in further forms.

use std::path::{Path, PathBuf};

use tsugi_base::options::{Applied, Value};
use tsugi_base::{Diagnostic, Result};
use tsugi_image::{Form, uf2};

#[derive(Default)]
pub struct Also {
    /// A UF2 form has no family here, since that option may come later.
    files: Vec<(PathBuf, Form)>,
    uf2_family: Option<u32>,
}

impl Also {
    pub fn add(&mut self, name: Value<'_>) -> Applied {
        let path = name.path();
        let form = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("bin") => Form::Binary,
            Some("hex" | "ihex") => Form::IntelHex,
            Some("srec" | "mot") => Form::SRecords,
            Some("uf2") => Form::Uf2 { family: 0 },
            _ => return Err("the name must end in .bin, .hex, .srec or .uf2".into()),
        };
        self.files.push((path, form));
        Ok(())
    }

    pub fn set_family(&mut self, name: &str) -> Applied {
        let number = || u32::try_from(Value(name.into()).number().ok()?).ok();
        self.uf2_family = Some(uf2::family_named(name).or_else(number).ok_or_else(|| {
            let known: Vec<&str> = uf2::FAMILIES.iter().map(|&(name, _)| name).collect();
            format!("`{name}` is neither a 32-bit number nor one of {}", known.join(", "))
        })?);
        Ok(())
    }

    /// A bootloader passes over a file of another family, or of none, without a word.
    pub fn check(&self) -> Result<()> {
        match self.files().find(|(_, form)| matches!(form, Form::Uf2 { .. })) {
            Some((path, _)) if self.uf2_family.is_none() => {
                let error = Diagnostic::error(format!("--also={} needs --uf2-family", path.display()));
                Err(error.note("name the chip, as in `--uf2-family=RP2040`, or give its number; 0 is no family").into())
            }
            _ => Ok(()),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn files(&self) -> impl Iterator<Item = (&Path, Form)> {
        self.files.iter().map(|(path, form)| match form {
            Form::Uf2 { .. } => (&**path, Form::Uf2 { family: self.uf2_family.unwrap_or(0) }),
            _ => (&**path, *form),
        })
    }
}
