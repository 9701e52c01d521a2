//! Small things that every layer needs and that know nothing about bots.

pub mod backoff;
pub mod http;
pub mod random;
pub mod secret;
pub mod text;
pub mod time;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex, also after a panic in another task: one broken turn must not take the others with it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
