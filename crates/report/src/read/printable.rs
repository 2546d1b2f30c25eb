//! A report's names as they may be printed. They are changed once, on reading, so that no answer can forget one.

use std::borrow::Cow;

use tsugi_base::printable;

use super::Format;
use crate::record::{Line, Report};

fn mend<T: AsRef<str> + From<String>>(text: &mut T) {
    if let Cow::Owned(mended) = printable::line(text.as_ref()) {
        *text = mended.into();
    }
}

fn mend_line(line: &mut Line) {
    mend(&mut line.file);
    mend(&mut line.text);
}

impl Report {
    /// JSON has escapes of its own, and a program needs the names as they are.
    pub(super) fn prepared_for(self, format: Format) -> Self {
        if format == Format::Json { self } else { self.into_printable() }
    }

    pub(super) fn into_printable(mut self) -> Self {
        mend(&mut self.output);
        self.regions.iter_mut().for_each(|region| mend(&mut region.name));
        self.rules.iter_mut().for_each(mend_line);
        self.inputs.iter_mut().for_each(|input| mend(&mut input.name));
        for section in &mut self.sections {
            [&mut section.name, &mut section.address_reason].into_iter().chain(&mut section.load_reason).for_each(mend);
            section.at_start_up.iter_mut().for_each(mend);
            section.statement.iter_mut().for_each(mend_line);
        }
        self.reserved.iter_mut().for_each(|reserved| mend_line(&mut reserved.statement));
        for checksum in &mut self.checksums {
            mend_line(&mut checksum.statement);
            checksum.value.iter_mut().chain(&mut checksum.symbols).for_each(mend);
        }
        for shrinking in self.shrinking.iter_mut() {
            shrinking.savings.iter_mut().for_each(|saving| mend(&mut saving.technique));
            shrinking.left_alone.iter_mut().for_each(|functions| mend(&mut functions.reason));
        }
        for file in &mut self.files {
            [&mut file.name].into_iter().chain(&mut file.archive).chain(&mut file.pulled_for).for_each(mend);
        }
        self.shorten_paths();
        for symbol in &mut self.symbols {
            [&mut symbol.name].into_iter().chain(symbol.library.as_deref_mut()).for_each(mend);
            symbol.assignment.as_deref_mut().into_iter().for_each(mend_line);
        }
        self
    }
}
