//! The record of a message whose content is to be replaced. The live card writes it, and the outbox
//! reads it.

use serde::{Deserialize, Serialize};

use super::MessageId;
use crate::config::AccountId;

/// A message that is, or may be, in the chat, and that later content is to replace. A turn's final
/// answer replaces its live card in this way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LiveMessage {
    pub(super) account: AccountId,
    #[serde(rename = "key")]
    pub(super) idempotency_key: String,
    /// `None` if the platform's response never came.
    pub(super) message: Option<MessageId>,
}
