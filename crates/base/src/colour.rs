//! Whether messages are coloured.

use anstream::ColorChoice;

use crate::options::{Applied, Value};

/// Applies `--color-diagnostics` to the whole process.
pub fn choose(when: Option<Value<'_>>) -> Applied {
    let choices = [("auto", ColorChoice::Auto), ("always", ColorChoice::Always), ("never", ColorChoice::Never)];
    when.map_or(Ok(ColorChoice::Always), |when| when.choice(&choices)).map(ColorChoice::write_global)
}

pub fn forbid() {
    ColorChoice::Never.write_global();
}
