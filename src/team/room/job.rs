//! The jobs in a conversation's queue, as they are stored: turns and compressions.
//!
//! Each conversation and each Bot Chat has a queue of its own. So a stopped turn has ended before
//! the next one begins, and no turn runs beside a compression.

use serde::{Deserialize, Serialize};

use super::floor::Turn;
use crate::base::time::{DAY, Timestamp};
use crate::chat::{EpochSnapshot, MessageId, Person, Place};
use crate::config::{BotId, MAX_BOTS, Room};
use crate::jobs::affinity;
use crate::store::{Collection, Commit, Key, Result, Store};

/// The start of the name of each conversation's queue.
pub const QUEUE_PREFIX: &str = "turn:";
/// The compressions that have been asked for and have not ended, since queues cannot be listed.
pub(super) const PENDING_COMPRESSIONS: Collection<CompressJob> = Collection::new("compression:");
/// How far into a queue to look for a compression.
const MAX_SEARCHED_JOBS: usize = 2 * MAX_BOTS;

/// The payload of every job in such a queue.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ConversationJob {
    Turn(Box<TurnJob>),
    Compress(Box<CompressJob>),
}

/// Runs a turn that the floor has started.
#[derive(Serialize, Deserialize)]
pub(super) struct TurnJob {
    pub turn: Turn,
    pub asker: Option<Person>,
    pub place: Place,
    pub reply_to: Option<MessageId>,
    #[serde(rename = "stamp")]
    pub epoch_snapshot: EpochSnapshot,
    /// The end of the transcript when the turn was started. What is said later belongs to a later
    /// turn.
    pub last_entry: u64,
    /// The id of the process that started the turn.
    #[serde(default)]
    pub queued_by: Option<String>,
}

impl TurnJob {
    /// The name of the conversation or the Bot Chat in which the turn is taken.
    pub fn conversation(&self) -> String {
        if self.turn.pending.is_in_bot_chat() {
            bot_chat_name(&self.place, self.turn.bot())
        } else {
            self.place.conversation()
        }
    }

    pub fn enqueue(self, commit: &mut Commit, room: &Room) {
        let placement = affinity::placement_for_room(room, &self.place.chat);
        let queue = queue_of(&self.conversation());
        commit.enqueue_placed(&placement, &queue, &ConversationJob::Turn(Box::new(self)));
    }
}

/// Has a bot replace its history of one conversation with a summary.
#[derive(Serialize, Deserialize)]
pub struct CompressJob {
    /// Tells it from other compressions. A job of an earlier release has none.
    #[serde(default)]
    pub id: String,
    pub bot: BotId,
    pub place: Place,
    #[serde(rename = "stamp")]
    pub epoch_snapshot: EpochSnapshot,
}

impl CompressJob {
    pub fn enqueue(self, commit: &mut Commit) {
        commit.put_until(&self.pending_key(), &self, Timestamp::now() + DAY);
        let queue = queue_of(&self.place.conversation());
        commit.enqueue(&queue, &ConversationJob::Compress(Box::new(self)));
    }

    pub(super) async fn is_pending(store: &Store, place: &Place) -> Result<bool> {
        let queue = queue_of(&place.conversation());
        let jobs = store.queued(&queue, MAX_SEARCHED_JOBS).await?;
        Ok(jobs
            .iter()
            .any(|job| matches!(job, ConversationJob::Compress(_))))
    }

    pub(super) fn pending_key(&self) -> Key<Self> {
        PENDING_COMPRESSIONS.key(&self.id)
    }
}

/// The name under which a bot's Bot Chat counts as a conversation. All topics of a chat share it.
pub(super) fn bot_chat_name(place: &Place, bot: &BotId) -> String {
    format!("{}/@{bot}", place.chat)
}

fn queue_of(conversation: &str) -> String {
    format!("{QUEUE_PREFIX}{conversation}")
}
