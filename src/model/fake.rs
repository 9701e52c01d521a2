//! A script in the place of every model, for the thread that runs a simulation.

use std::cell::Cell;

use futures_util::future::BoxFuture;

use super::{Completion, Error, Request};

pub type Script = fn(&Request) -> BoxFuture<'static, Result<Completion, Error>>;

thread_local!(pub static SCRIPT: Cell<Option<Script>> = const { Cell::new(None) });
