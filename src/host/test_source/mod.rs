//! How tests look in source files. Text goes in and text comes out: nothing here runs a program.
//!
//! One tolerant lexer serves every language, so a file with a syntax error is read as far as it
//! can be. Each module may use only those above it.

// Which language a file is in.
mod language;

// Words, strings and brackets.
mod tokens;

// The form of some tokens that a formatter does not change.
mod normalize;

// The items of a file, in terms that all languages share.
mod item;

// Reading those items.
mod python;
mod rust;
mod titled;

// The items of a file in any language.
mod outline;

// What callers ask.
mod changes;
mod definitions;
mod sabotage;
mod transplant;

pub use changes::changes_inline_tests;
pub use definitions::{defines_tests, test_bodies};
pub use language::is_code;
pub use sabotage::{break_syntax, sabotage};
pub use transplant::with_inline_tests_of;

#[cfg(test)]
mod tests;
