//! A bot that keeps to its role declines other work twice, and the third time needs a lead. The
//! gateway counts.

use serde::{Deserialize, Serialize};

use crate::base::time::{DAY, Timestamp};
use crate::config::{BotId, ChatId};
use crate::store::{Result, Transaction};

/// After this many, a lead may override.
pub const REFUSALS: u8 = 2;

/// Forgotten after a day, or with the task that the override is used for.
#[derive(Default, Serialize, Deserialize)]
pub struct Boundary {
    pub refusals: u8,
    /// The request that was last refused. However often a bot tries, one request counts once.
    request: String,
    /// By whom and why.
    pub overridden: Option<(String, String)>,
}

impl Boundary {
    pub(super) fn key(chat: &ChatId, bot: &BotId) -> String {
        format!("boundary:{chat}:{bot}")
    }

    pub async fn read(
        transaction: &mut Transaction<'_>,
        chat: &ChatId,
        bot: &BotId,
    ) -> Result<Self> {
        Ok(transaction
            .read(&Self::key(chat, bot))
            .await?
            .unwrap_or_default())
    }

    /// Returns whether `request` is a new one.
    pub fn count(&mut self, request: &str) -> bool {
        let is_new = std::mem::replace(&mut self.request, request.into()) != request;
        self.refusals = self.refusals.saturating_add(is_new.into());
        is_new
    }

    pub fn write(&self, transaction: &mut Transaction<'_>, chat: &ChatId, bot: &BotId) {
        transaction.put_until(&Self::key(chat, bot), self, Timestamp::now() + DAY);
    }
}
