//! Remembers what a message has done to tasks, for when it is recalled or edited.
//!
//! An *origin* names the message, by its chat and the id of its trigger.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::random;
use crate::base::time::{DAY, Timestamp};
use crate::config::TaskId;
use crate::store::{Collection, Result, Transaction};

const EFFECTS: Collection<Vec<(TaskId, TaskEffect)>> = Collection::new("message-tasks:");
/// As long as the message itself is remembered.
const RETENTION: Duration = DAY.saturating_mul(2);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskEffect {
    Started,
    /// A bot started the task in a turn that answered other messages too.
    MayHaveStarted,
    /// Holds the fingerprint of the comment's text.
    Commented(String),
}

impl TaskEffect {
    pub fn commented(text: &str) -> Self {
        Self::Commented(random::fingerprint(text))
    }
}

pub async fn add(
    transaction: &mut Transaction<'_>,
    origin: &str,
    id: TaskId,
    effect: TaskEffect,
) -> Result<()> {
    let mut effects = read(transaction, origin).await?;
    effects.push((id, effect));
    save(transaction, origin, effects);
    Ok(())
}

pub async fn read(
    transaction: &mut Transaction<'_>,
    origin: &str,
) -> Result<Vec<(TaskId, TaskEffect)>> {
    let effects = transaction.read(&EFFECTS.key(origin)).await?;
    Ok(effects.unwrap_or_default())
}

pub fn save(transaction: &mut Transaction<'_>, origin: &str, effects: Vec<(TaskId, TaskEffect)>) {
    transaction.put_until(&EFFECTS.key(origin), &effects, Timestamp::now() + RETENTION);
}
