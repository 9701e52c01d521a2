//! Lets a simulation answer every model call on its thread with a function of its own.

use std::cell::Cell;

use futures_util::future::BoxFuture;

use super::{Completion, Error, Request};

/// Answers a request in place of a model.
pub type Script = fn(&Request) -> BoxFuture<'static, Result<Completion, Error>>;

thread_local!(pub static SCRIPT: Cell<Option<Script>> = const { Cell::new(None) });
