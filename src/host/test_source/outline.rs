//! A file with its items, for the languages in which tests can live beside the code.

use super::item::Item;
use super::language::Language;
use super::tokens::Source;
use super::{python, rust, titled};

/// A file's tokens, and the tree of its items.
pub struct Outline<'a> {
    pub source: Source<'a>,
    pub file: Item,
}

impl<'a> Outline<'a> {
    /// `None` if the language has no inline tests.
    pub fn read(language: Language, text: &'a str) -> Option<Self> {
        let read = match language {
            Language::Rust => rust::read,
            Language::Python => python::read,
            Language::JavaScript => titled::read_vitest,
            _ => return None,
        };
        let source = Source::new(language, text);
        let file = read(&source);
        Some(Self { source, file })
    }
}
