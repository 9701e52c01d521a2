//! What a lead has allowed for a whole task: any write to one file, or else exactly one call.

use std::time::Duration;

use super::rules::ToolAction;
use crate::base::random;
use crate::base::time::{DAY, Timestamp};
use crate::chat::Person;
use crate::config::TaskId;
use crate::store::{Collection, Commit, Key, Result, Store};

/// The lead who gave each grant.
const GRANTS: Collection<Person> = Collection::new("grant:");
pub const LIFETIME: Duration = DAY.saturating_mul(30);

pub fn key(task: TaskId, tool: &str, action: &ToolAction, detail: &str) -> Key<Person> {
    match action {
        ToolAction::Write { path, .. } => key_of(task, path),
        _ => key_of(task, &format!("{tool} {detail}")),
    }
}

fn key_of(task: TaskId, subject: &str) -> Key<Person> {
    GRANTS.key(format!("{task}:{}", random::fingerprint(subject)))
}

/// A command that was granted because it changes a protected file settles that file too.
pub async fn extend_to_file(store: &Store, task: TaskId, path: &str, lead: &Person) -> Result<()> {
    let mut commit = Commit::default();
    commit.put_until(&key_of(task, path), lead, Timestamp::now() + LIFETIME);
    store.commit(commit).await
}

pub async fn covers_file(store: &Store, task: TaskId, path: &str) -> Result<bool> {
    Ok(store.get(&key_of(task, path)).await?.is_some())
}
