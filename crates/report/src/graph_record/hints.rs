//! The file that `--stack-hints` names.

use std::path::Path;
use std::sync::Arc;

use tsugi_base::diagnostics::{Place, Source};
use tsugi_base::{Diagnostic, Error, Result, text};
use tsugi_stack::{Graph, HintError, Hints};

pub struct HintsFile {
    pub source: Arc<Source>,
    hints: Hints,
}

impl HintsFile {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(text::read(path)?.into_source(path))
    }

    pub fn parse(source: Source) -> Result<Self> {
        let source = Arc::new(source);
        let hints = Hints::parse(&source.text).map_err(|errors| located(errors, &source))?;
        Ok(Self { source, hints })
    }

    /// A hint that matches nothing is an error.
    pub fn apply(&self, graph: &mut Graph) -> Result<()> {
        self.hints.apply(graph).map_err(|errors| located(errors, &self.source))
    }
}

fn located(errors: Vec<HintError>, source: &Arc<Source>) -> Error {
    let locate = |error: HintError| {
        Diagnostic::error(error.to_string()).at(Place { source: source.clone(), range: error.span }, "")
    };
    Error(errors.into_iter().map(locate).collect())
}
