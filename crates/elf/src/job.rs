//! What every phase is given.

use tsugi_base::Diagnostics;
use tsugi_base::timing::Timer;

use crate::options::Options;

#[derive(Clone, Copy)]
pub struct Job<'j> {
    pub options: &'j Options,
    pub diagnostics: &'j Diagnostics,
    pub timer: &'j Timer,
}
