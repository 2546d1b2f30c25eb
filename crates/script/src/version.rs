//! Version scripts, alone or inside `VERSION { }`.

use tsugi_base::Result;

use crate::glob::Glob;
use crate::scanner::{Scanner, Word, error_at};
use crate::syntax::{VersionNode, VersionPattern};

impl Scanner {
    pub fn version_nodes(&mut self) -> Result<Vec<VersionNode>> {
        let mut nodes = Vec::new();
        while !self.at_end() && !self.sees("}") {
            let name = self.try_name(Word::Label);
            self.expect("{")?;
            let patterns = self.version_patterns()?;
            let parents = std::iter::from_fn(|| self.try_name(Word::Label)).collect();
            self.expect(";")?;
            nodes.push(VersionNode { name, parents, patterns });
        }
        Ok(nodes)
    }

    fn version_patterns(&mut self) -> Result<Vec<VersionPattern>> {
        let mut patterns = Vec::new();
        let mut is_global = true;
        // Inside `extern "..." { }`: whether its language is C++.
        let mut language = None;
        loop {
            let mut scope =
                |word| self.attempt(|scanner| (scanner.eat_keyword(word) && scanner.eat(":")).then_some(word));
            if let Some(word) = scope("global").or_else(|| scope("local")) {
                is_global = word == "global";
            } else if self.eat("}") {
                if language.take().is_none() {
                    return Ok(patterns);
                }
            } else if let Some(name) =
                self.attempt(|scanner| scanner.eat_keyword("extern").then(|| scanner.try_name(Word::Label))?)
            {
                if !matches!(name.text.as_str(), "C" | "C++") {
                    return Err(error_at(name.place, format!("unknown language `{}`", name.text)));
                }
                language = Some(name.text == "C++");
                self.expect("{")?;
            } else if !self.eat(";") {
                let is_quoted = self.sees("\"");
                let name = self.name(Word::Pattern, "a symbol pattern")?;
                let symbol = if is_quoted { Glob::literal(&name.text) } else { Glob::new(&name.text) };
                patterns.push(VersionPattern { symbol, is_global, is_demangled: language == Some(true) });
            }
        }
    }
}
