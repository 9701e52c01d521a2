//! Locks for what the tasks of one project share on this machine, such as a checkout.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedRwLockWriteGuard, RwLock};

use crate::base::lock;

/// A lock for each name. None is ever removed, since a project needs only a few.
#[derive(Default)]
pub struct NamedLocks(Mutex<HashMap<String, Arc<RwLock<()>>>>);

impl NamedLocks {
    pub fn get(&self, name: &str) -> Arc<RwLock<()>> {
        lock(&self.0).entry(name.into()).or_default().clone()
    }

    /// Waits to hold the lock alone.
    pub async fn lock(&self, name: &str) -> OwnedRwLockWriteGuard<()> {
        self.get(name).write_owned().await
    }
}
