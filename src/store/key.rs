//! Names in the store, tied to the type of what they hold, so that no code can read a document as
//! one type and write it as another.

use std::borrow::Cow;
use std::fmt::Display;
use std::marker::PhantomData;

/// The name of a document that holds a `T`, or of a log whose entries are `T`s.
pub struct Key<T> {
    name: Cow<'static, str>,
    value: PhantomData<fn() -> T>,
}

impl<T> Key<T> {
    /// For the only document of its kind. See [`Collection`] for one of many.
    pub const fn fixed(name: &'static str) -> Self {
        Self {
            name: Cow::Borrowed(name),
            value: PhantomData,
        }
    }

    /// For a name that was itself stored, or that is not in one collection's form.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: Cow::Owned(name.into()),
            value: PhantomData,
        }
    }

    pub fn as_str(&self) -> &str {
        &self.name
    }
}

// Derived, it would ask for `T: Clone`.
impl<T> Clone for Key<T> {
    fn clone(&self) -> Self {
        Self {
            name: self.name.clone(),
            value: PhantomData,
        }
    }
}

/// All documents or logs of one kind, whose names share a prefix such as `task:`.
pub struct Collection<T> {
    prefix: Cow<'static, str>,
    value: PhantomData<fn() -> T>,
}

impl<T> Collection<T> {
    pub const fn new(prefix: &'static str) -> Self {
        Self {
            prefix: Cow::Borrowed(prefix),
            value: PhantomData,
        }
    }

    pub fn key(&self, id: impl Display) -> Key<T> {
        Key::new(format!("{}{id}", self.prefix))
    }

    /// The part of the collection whose ids begin with `start`.
    pub fn starting_with(&self, start: impl Display) -> Self {
        Self {
            prefix: Cow::Owned(format!("{}{start}", self.prefix)),
            value: PhantomData,
        }
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }
}
