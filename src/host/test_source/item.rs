//! The items of a source file (functions, classes, modules, imports), whatever its language.

use std::ops::Range;

/// Items that are nested more deeply are not read.
pub const MAX_DEPTH_LEVELS: usize = 16;

/// What kind of item something is.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Form {
    /// A function that a runner runs.
    Test,
    /// A module, class, `impl` or block, whose items are its children.
    Scope,
    /// A Rust macro's call with braces, such as `proptest!`, whose items are its children.
    MacroCall,
    MacroDefinition,
    /// Rust's `mod name;`.
    FileModule,
    Import,
    #[default]
    Other,
}

/// A definition, import or block, or the file itself. Its ranges count tokens, not bytes.
#[derive(Default)]
pub struct Item {
    pub form: Form,
    /// The name that it defines, if any.
    pub name: String,
    /// What finds it among its siblings in another version of the file.
    pub key: String,
    /// Whether it exists only for tests.
    pub is_for_tests: bool,
    /// All of it, with its attributes and documentation.
    pub tokens: Range<usize>,
    /// Where its attributes or decorators end.
    pub head: usize,
    pub body: Range<usize>,
    /// Its Rust `cfg` attributes.
    pub conditions: Vec<String>,
    /// The tokens of its documentation.
    pub docs: Vec<usize>,
    /// The doctests in its documentation, normalised.
    pub examples: Vec<String>,
    pub imports: Vec<Import>,
    pub children: Vec<Item>,
}

/// One name that an import binds.
pub struct Import {
    pub name: String,
    /// A statement that imports this name alone.
    pub statement: String,
}

impl Item {
    /// This item and all within it, in the order of the file.
    pub fn walk(&self) -> Vec<&Item> {
        let mut items = vec![self];
        for child in &self.children {
            items.extend(child.walk());
        }
        items
    }

    pub fn has_test(&self) -> bool {
        self.form == Form::Test || self.children.iter().any(Item::has_test)
    }

    pub fn mark_for_tests(&mut self) {
        self.is_for_tests = true;
        for child in &mut self.children {
            child.mark_for_tests();
        }
    }
}
