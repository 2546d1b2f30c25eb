//! Types, which C spells around the name that they declare: `void (*name)(int)`.
//!
//! A type is a chain of layers around a core. Their left halves are written from the core outwards, then the name,
//! then their right halves from the outside in.

use super::{Printer, Use};
use crate::demangle::tree::{Indirection, Node, Qualifier, Signature};

#[derive(Clone, Copy)]
enum Layer<'t> {
    Function(&'t Signature, Use),
    /// With its bound.
    Array(Use),
    Indirect(Indirection, Use),
    Qualifier(Qualifier),
    Suffix(Use),
}

impl<'t> Printer<'t> {
    pub(super) fn declaration(&mut self, whole: Use, name: Option<Use>) -> Option<()> {
        let (mut layers, open_before) = (Vec::new(), self.open_parameters.len());
        let core = self.peel(whole, &mut layers)?;
        core.map_or(Some(()), |core| self.print(core))?;
        self.open_parameters.truncate(open_before);
        // The function or array inside, until a parenthesis has been opened for it.
        let (mut bare, mut is_within, mut opens) = (None, false, vec![false; layers.len()]);
        for (index, &layer) in layers.iter().enumerate().rev() {
            match (layer, bare) {
                (Layer::Function(..), _) => self.put(if core.is_some() && !is_within { " " } else { "" })?,
                (Layer::Array(_), _) | (Layer::Qualifier(_), Some(Layer::Array(_))) | (_, None) => {}
                (_, Some(inner)) => {
                    let is_pointer = matches!(layer, Layer::Indirect(kind, _) if kind.class().is_none());
                    let is_close = is_pointer && matches!(inner, Layer::Function(..)) && b"(*".contains(&self.last);
                    self.put(if is_close || self.last == b' ' { "(" } else { " (" })?;
                    (bare, opens[index]) = (None, true);
                }
            }
            if let Layer::Function(..) | Layer::Array(_) = layer {
                (bare, is_within) = (Some(layer), true);
            }
            self.left_half(layer)?;
        }
        name.map_or(Some(()), |name| self.print(name))?;
        let mut follows_bound = false;
        for (layer, has_opened) in layers.into_iter().zip(opens) {
            self.put(if has_opened { ")" } else { "" })?;
            match layer {
                Layer::Function(signature, at) => {
                    self.phrase("(@)", &[signature.parameters], at)?;
                    signature.suffixes.iter().try_for_each(|&suffix| self.phrase(" @", &[suffix], at))?;
                }
                Layer::Array(bound) => self.phrase(if follows_bound { "[@]" } else { " [@]" }, &[bound.id], bound)?,
                Layer::Qualifier(_) => continue,
                _ => {}
            }
            follows_bound = matches!(layer, Layer::Array(_));
        }
        Some(())
    }

    fn left_half(&mut self, layer: Layer<'t>) -> Option<()> {
        match layer {
            Layer::Function(..) | Layer::Array(_) => Some(()),
            Layer::Indirect(Indirection::Pointer, _) => self.put("*"),
            Layer::Indirect(Indirection::LvalueReference, _) => self.put("&"),
            Layer::Indirect(Indirection::RvalueReference, _) => self.put("&&"),
            Layer::Indirect(Indirection::MemberOf(class), at) => {
                self.phrase(if self.last == b'(' { "@::*" } else { " @::*" }, &[class], at)
            }
            Layer::Qualifier(qualifier) => self.put(" ").and_then(|()| self.put(qualifier.word())),
            Layer::Suffix(suffix) => self.phrase(" @", &[suffix.id], suffix),
        }
    }

    /// Lists the layers from the outside in, and returns the core. A function without a result type has none.
    fn peel(&mut self, mut at: Use, layers: &mut Vec<Layer<'t>>) -> Option<Option<Use>> {
        let mut qualifiers = 0;
        loop {
            self.spend(1)?;
            if let (Node::Parameter(_), None) = (&self.nodes[at.id], self.lambda) {
                let is_referred = matches!(layers.last(), Some(Layer::Indirect(kind, _)) if kind.is_reference());
                self.spend(self.open_parameters.len())?;
                if is_referred && !self.open_parameters.contains(&at.id) {
                    at.scope = *self.first_scopes.entry(at.id).or_insert(at.scope);
                }
                self.open_parameters.push(at.id);
                at = self.resolve(at)?;
            }
            let (layer, inner) = match self.nodes[at.id] {
                Node::Signature(ref signature) => (Layer::Function(signature, at), signature.result),
                Node::Array(element, bound) => (Layer::Array(at.child(bound)), Some(element)),
                Node::Indirect(inner, kind) => (Layer::Indirect(kind, at), Some(inner)),
                Node::Qualified(inner, qualifier) => (Layer::Qualifier(qualifier), Some(inner)),
                Node::Suffixed(inner, suffix) => (Layer::Suffix(at.child(suffix)), Some(inner)),
                _ => return Some(Some(at)),
            };
            // Through a template parameter, a qualifier can be repeated, and a reference referred to.
            match (layer, layers.last_mut()) {
                (Layer::Qualifier(qualifier), _) => {
                    layers.extend((qualifiers & qualifier as u8 == 0).then_some(layer));
                    qualifiers |= qualifier as u8;
                }
                (Layer::Indirect(own, _), Some(Layer::Indirect(outer, _)))
                    if own.is_reference() && outer.is_reference() =>
                {
                    *outer = if own == Indirection::LvalueReference { own } else { *outer };
                }
                (Layer::Array(_), _) => layers.push(layer),
                _ => {
                    layers.push(layer);
                    qualifiers = 0;
                }
            }
            let Some(inner) = inner else { return Some(None) };
            at.id = inner;
        }
    }
}
