//! Counts how often a bot that keeps to its role has refused other work.
//!
//! The gateway does the counting, not the bot. After enough refusals a lead may override them for
//! one task.

use serde::{Deserialize, Serialize};

use crate::base::time::{DAY, Timestamp};
use crate::config::{BotId, ChatId};
use crate::store::{Collection, Key, Result, Transaction};

pub const REFUSALS_BEFORE_OVERRIDE: u8 = 2;

const ROLE_REFUSALS: Collection<RoleRefusals> = Collection::new("boundary:");

/// One bot's refusals in one chat. They are forgotten after a day, or once the override has been
/// used for a task.
#[derive(Default, Serialize, Deserialize)]
pub struct RoleRefusals {
    pub refusals: u8,
    /// However often a bot refuses one request, it counts once.
    #[serde(rename = "request")]
    last_request: String,
    /// The lead who has overridden the refusals, and their reason.
    pub overridden: Option<(String, String)>,
}

impl RoleRefusals {
    pub(super) fn key(chat: &ChatId, bot: &BotId) -> Key<Self> {
        ROLE_REFUSALS.key(format_args!("{chat}:{bot}"))
    }

    pub async fn read(
        transaction: &mut Transaction<'_>,
        chat: &ChatId,
        bot: &BotId,
    ) -> Result<Self> {
        let stored = transaction.read(&Self::key(chat, bot)).await?;
        Ok(stored.unwrap_or_default())
    }

    /// Counts a refusal of `request`, unless that was the last one refused. Returns whether it
    /// counted.
    pub fn count_refusal(&mut self, request: &str) -> bool {
        if self.last_request == request {
            return false;
        }
        self.last_request = request.into();
        self.refusals = self.refusals.saturating_add(1);
        true
    }

    pub fn write(&self, transaction: &mut Transaction<'_>, chat: &ChatId, bot: &BotId) {
        transaction.put_until(&Self::key(chat, bot), self, Timestamp::now() + DAY);
    }
}
