//! Locks for what the tasks of one project share on this machine, such as a checkout.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::OwnedMutexGuard;

use crate::base::lock;

/// A lock for each name. None is ever removed, since a project needs only a few.
#[derive(Default)]
pub struct NamedLocks(Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>);

impl NamedLocks {
    pub async fn lock(&self, name: &str) -> OwnedMutexGuard<()> {
        let mutex = lock(&self.0).entry(name.into()).or_default().clone();
        mutex.lock_owned().await
    }
}
