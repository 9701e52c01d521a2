//! Remembers which tasks a message has started, for when it is recalled or edited.
//!
//! An *origin* names the message, by its chat and the id of its trigger.

use std::time::Duration;

use crate::base::time::{DAY, Timestamp};
use crate::config::TaskId;
use crate::store::{Collection, Result, Transaction};

const STARTED_TASKS: Collection<Vec<TaskId>> = Collection::new("started-tasks:");
/// As long as the message itself is remembered.
const RETENTION: Duration = DAY.saturating_mul(2);

pub async fn add(transaction: &mut Transaction<'_>, origin: &str, id: TaskId) -> Result<()> {
    let mut ids = read(transaction, origin).await?;
    ids.push(id);
    transaction.put_until(
        &STARTED_TASKS.key(origin),
        &ids,
        Timestamp::now() + RETENTION,
    );
    Ok(())
}

pub async fn read(transaction: &mut Transaction<'_>, origin: &str) -> Result<Vec<TaskId>> {
    let ids = transaction.read(&STARTED_TASKS.key(origin)).await?;
    Ok(ids.unwrap_or_default())
}

/// Reads them, and forgets them.
pub async fn take(transaction: &mut Transaction<'_>, origin: &str) -> Result<Vec<TaskId>> {
    let ids = read(transaction, origin).await?;
    transaction.delete(&STARTED_TASKS.key(origin));
    Ok(ids)
}
