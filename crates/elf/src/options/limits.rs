//! `--max-stack`: the sizes that stacks must not outgrow.

use tsugi_base::options::{Applied, Value};
use tsugi_layout::Program;

#[derive(Default)]
pub struct StackLimits(pub Vec<StackLimit>);

pub struct StackLimit {
    pub function: String,
    pub bytes: u64,
}

impl StackLimits {
    /// Takes `FUNCTION=BYTES`.
    pub fn add(&mut self, text: &str) -> Applied {
        let parts = text.rsplit_once('=').filter(|(function, _)| !function.is_empty());
        let (function, size) = parts.ok_or_else(|| format!("`{text}` is not of the form FUNCTION=BYTES"))?;
        let (digits, unit) = match (size.strip_suffix(['K', 'k']), size.strip_suffix(['M', 'm'])) {
            (Some(digits), _) => (digits, 1 << 10),
            (_, Some(digits)) => (digits, 1 << 20),
            _ => (size, 1),
        };
        let bytes = Value(digits.into()).number().ok().and_then(|count| count.checked_mul(unit));
        let bytes = bytes.ok_or_else(|| format!("`{size}` is not a size such as 512, 0x200 or 2K"))?;
        self.0.push(StackLimit { function: function.to_owned(), bytes });
        Ok(())
    }

    /// The functions that they name, and those that the script asks about.
    pub fn with_functions_of<'n>(&'n self, program: &'n Program) -> Vec<&'n str> {
        let of_script = program.analysed_functions().into_iter().map(|(function, _)| function);
        self.0.iter().map(|limit| limit.function.as_str()).chain(of_script).collect()
    }
}
