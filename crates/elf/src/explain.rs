//! Hands a finished layout to the lints.

use tsugi_base::Diagnostics;
use tsugi_layout::{Matcher, SectionId};
use tsugi_report::lint::{self, Link};

use crate::addresses::ScriptView;
use crate::gc::Live;
use crate::write::Image;

pub fn lint(image: &Image<'_>, live: &Live, matcher: &Matcher, diagnostics: &Diagnostics) {
    let (inputs, options) = (image.inputs, image.options);
    let has_values = |id: SectionId| {
        let body = &inputs.bodies[id];
        body.has_relocations() || body.data.iter().any(|&byte| byte != 0)
    };
    let link = Link {
        files: &inputs.origins,
        sections: &inputs.sections,
        matcher,
        matches: &inputs.matches,
        live: options.collects_garbage.then_some(live),
        objects: &ScriptView {
            symbols: &inputs.symbols,
            definitions: &inputs.definitions,
            edits: image.addresses.edits,
        },
        has_values: &has_values,
        hidden_handlers: &inputs.symbols.hidden_handlers,
    };
    lint::run(&options.lints, image.layout, Some(&link), diagnostics);
}
