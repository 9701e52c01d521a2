//! Stopping, as stored numbers. Work is stamped with the epochs under which it began, and is void
//! once they rise.
//!
//! A stop is stored [urgently](Store::urgently). Until it is, the epochs that it raises cannot be
//! read, so no work that depends on them starts or goes on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Person;
use super::written::{LatestCommandTime, WrittenAt};
use crate::base::time::Timestamp;
use crate::config::{Actor, BotId, ChatId};
use crate::store::{Commit, Result, Signals, Store, Transaction, skip_unreadable};

const FLEET: &str = "epoch:fleet";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Halt {
    pub by: Person,
    pub at: Timestamp,
}

#[derive(Default, Serialize, Deserialize)]
struct Fleet {
    epoch: u64,
    halt: Option<Halt>,
    /// When the last `/halt` or `/resume` was written.
    #[serde(flatten)]
    written: LatestCommandTime,
}

#[derive(Default, Serialize, Deserialize)]
struct Chat {
    epoch: u64,
    /// The epoch that the last stop of the whole chat began.
    all: u64,
    /// The same for stops of single bots since then.
    bots: BTreeMap<BotId, u64>,
    /// When the last stop of the whole chat was written.
    #[serde(flatten)]
    written: LatestCommandTime,
    /// The same for each bot that was stopped alone.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    written_for: BTreeMap<BotId, LatestCommandTime>,
}

/// The epochs under which some work began. The work is void once they have risen.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EpochSnapshot {
    fleet: u64,
    chat: u64,
    /// A stop of this bot alone voids the work too.
    #[serde(rename = "bot")]
    actor: Actor,
}

/// The epochs that apply in one chat.
pub struct Epochs {
    fleet: Fleet,
    chat: Chat,
    chat_key: String,
}

fn key_of(chat: &ChatId) -> String {
    format!("epoch:{chat}")
}

impl Epochs {
    /// The topic under which a halt is stored.
    pub const HALT_TOPIC: &str = FLEET;

    /// The topic under which a stop in `chat` is stored.
    pub fn stop_topic(chat: &ChatId) -> String {
        key_of(chat)
    }

    /// The transaction will not commit after a stop or halt that comes later than this read.
    pub async fn read(transaction: &mut Transaction<'_>, chat: &ChatId) -> Result<Self> {
        let chat_key = key_of(chat);
        transaction
            .store()
            .wait_for_urgent(&[FLEET, &chat_key])
            .await?;
        let fleet = transaction.read(FLEET).await?.unwrap_or_default();
        Ok(Self {
            fleet,
            chat: transaction.read(&chat_key).await?.unwrap_or_default(),
            chat_key,
        })
    }

    /// For a stop or a halt, which replaces an epoch that cannot be decoded with one that no work
    /// can carry.
    pub async fn read_to_stop(transaction: &mut Transaction<'_>, chat: &ChatId) -> Result<Self> {
        let chat_key = key_of(chat);
        let epoch = Timestamp::now().0.unsigned_abs();
        let fleet = match skip_unreadable(transaction.read(FLEET).await)? {
            Some(stored) => stored.unwrap_or_default(),
            None => Fleet {
                epoch,
                ..Fleet::default()
            },
        };
        let chat = match skip_unreadable(transaction.read(&chat_key).await)? {
            Some(stored) => stored.unwrap_or_default(),
            None => Chat {
                epoch,
                all: epoch,
                ..Chat::default()
            },
        };
        Ok(Self {
            fleet,
            chat,
            chat_key,
        })
    }

    /// Fails if the fleet's epoch cannot be read, which [`Self::read_to_stop`] passes over.
    pub async fn check(store: &Store) -> Result<()> {
        store.get::<Fleet>(FLEET).await.map(drop)
    }

    pub fn fleet_epoch(&self) -> u64 {
        self.fleet.epoch
    }

    pub fn halted(&self) -> Option<&Halt> {
        self.fleet.halt.as_ref()
    }

    pub fn stamp(&self, bot: &BotId) -> EpochSnapshot {
        self.stamp_for(Actor::Bot(bot.clone()))
    }

    pub fn stamp_for(&self, actor: Actor) -> EpochSnapshot {
        EpochSnapshot {
            fleet: self.fleet.epoch,
            chat: self.chat.epoch,
            actor,
        }
    }

    pub fn allow(&self, stamp: &EpochSnapshot) -> bool {
        let mut last_stop = self.chat.all;
        if let Actor::Bot(bot) = &stamp.actor
            && let Some(own_stop) = self.chat.bots.get(bot)
        {
            last_stop = *own_stop;
        }
        stamp.fleet == self.fleet.epoch && stamp.chat >= last_stop
    }

    /// Whether something that was `written` then has been overtaken by a halt, a resume or a stop
    /// of this chat. Platforms deliver late and out of order.
    pub fn overtook(&self, written: WrittenAt) -> bool {
        self.fleet.written.is_after(written) || self.chat.written.is_after(written)
    }

    /// The same for a stop of `bot` alone.
    pub fn overtook_for(&self, bot: &BotId, written: WrittenAt) -> bool {
        self.chat
            .written_for
            .get(bot)
            .is_some_and(|latest| latest.is_after(written))
    }

    /// Voids the work of `bots` in this chat, or of all if there are none.
    pub fn stop(&mut self, commit: &mut Commit, bots: &[BotId], written: WrittenAt) {
        let chat = &mut self.chat;
        chat.epoch += 1;
        if bots.is_empty() {
            chat.all = chat.epoch;
            chat.written.record(written);
            chat.bots.clear();
        }
        for bot in bots {
            chat.bots.insert(bot.clone(), chat.epoch);
            chat.written_for
                .entry(bot.clone())
                .or_default()
                .record(written);
        }
        commit.put(&self.chat_key, chat);
        commit.signal(&self.chat_key);
    }

    /// If the fleet is halted already, this only keeps an earlier `/resume` that is still on its
    /// way from counting.
    pub fn halt(&mut self, commit: &mut Commit, halt: Halt, written: WrittenAt) {
        if self.fleet.halt.is_none() {
            self.fleet.epoch += 1;
            self.fleet.halt = Some(halt);
            commit.signal(FLEET);
        }
        self.fleet.written.record(written);
        commit.put(FLEET, &self.fleet);
    }

    pub fn resume(&mut self, commit: &mut Commit, written: WrittenAt) {
        self.fleet.halt = None;
        self.fleet.written.record(written);
        commit.put(FLEET, &self.fleet);
    }
}

impl EpochSnapshot {
    pub fn for_bot(&self, bot: &BotId) -> Self {
        Self {
            actor: Actor::Bot(bot.clone()),
            ..*self
        }
    }

    pub async fn is_void(&self, store: &Store, chat: &ChatId) -> Result<bool> {
        Ok(!Epochs::read(&mut store.begin(), chat).await?.allow(self))
    }
}

/// Tells running work when to look whether it was stopped. This only hastens its end: every commit
/// checks anyway.
pub struct StopSignals {
    signals: Signals,
    topics: Vec<String>,
}

impl StopSignals {
    pub fn new(signals: Signals, chat: &ChatId) -> Self {
        Self {
            signals,
            topics: vec![FLEET.into(), key_of(chat)],
        }
    }

    /// For work that something else can stop as well.
    pub fn and(mut self, topic: String) -> Self {
        self.topics.push(topic);
        self
    }

    /// Returns at the first signal after which `is_stopped` says so. Fails if a stop cannot be
    /// stored: the caller drops its work then too, and its job is tried again until the store can
    /// say what became of it.
    pub async fn until<F: Future<Output = Result<bool>>>(
        &mut self,
        mut is_stopped: impl FnMut() -> F,
    ) -> Result<()> {
        loop {
            self.signals.wait_unless_overdue(&self.topics).await?;
            if is_stopped().await? {
                return Ok(());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{PersonId, Platform};

    #[test]
    fn only_work_from_before_a_stop_that_covers_it_is_void() {
        let mut epochs = Epochs {
            fleet: Fleet::default(),
            chat: Chat::default(),
            chat_key: String::new(),
        };
        let (commit, bots) = (&mut Commit::default(), ["a", "b"].map(BotId::new));
        let mut stamps = Vec::new();
        let at = |millis| WrittenAt::ByPlatform(Timestamp(millis));
        let mut stamp_and_list = |epochs: &Epochs| {
            stamps.extend(bots.iter().map(|bot| epochs.stamp(bot)));
            stamps
                .iter()
                .map(|stamp| if epochs.allow(stamp) { '+' } else { '-' })
                .collect::<String>()
        };
        assert_eq!(stamp_and_list(&epochs), "++");
        epochs.stop(commit, &bots[..1], at(0));
        assert_eq!(stamp_and_list(&epochs), "-+++");
        epochs.stop(commit, &[], at(0));
        assert_eq!(stamp_and_list(&epochs), "----++");
        epochs.halt(
            commit,
            Halt {
                by: Person::new(PersonId::new(Platform::Telegram, 1)),
                at: Timestamp(0),
            },
            at(0),
        );
        epochs.resume(commit, at(5000));
        assert_eq!(
            [3000, 4500].map(|written| epochs.overtook(at(written))),
            [true, false]
        );
        assert_eq!(stamp_and_list(&epochs), "------++");
    }

    #[test]
    fn a_stop_of_a_bot_spares_the_gateways_own_work_whatever_the_bot_is_called() {
        let mut epochs = Epochs {
            fleet: Fleet::default(),
            chat: Chat::default(),
            chat_key: String::new(),
        };
        let stored = serde_json::to_value(epochs.stamp_for(Actor::Gateway)).unwrap();
        let stamp: EpochSnapshot = serde_json::from_value(stored).unwrap();
        let written = WrittenAt::ByPlatform(Timestamp(0));

        let namesakes = ["gateway", "auditor"].map(BotId::new);
        epochs.stop(&mut Commit::default(), &namesakes, written);
        assert!(epochs.allow(&stamp));

        epochs.stop(&mut Commit::default(), &[], written);
        assert!(!epochs.allow(&stamp));
    }

    #[test]
    fn a_stop_by_a_clock_that_was_ahead_overtakes_nothing() {
        let now = Timestamp::now();
        let tomorrow = now + crate::base::time::DAY;
        let stored = serde_json::json!({"epoch": 1, "all": 1, "bots": {}, "written": tomorrow});
        let fleet = serde_json::from_value(stored.clone()).unwrap();
        let chat = serde_json::from_value(stored).unwrap();
        let mut epochs = Epochs {
            fleet,
            chat,
            chat_key: String::new(),
        };
        assert!(!epochs.overtook(WrittenAt::ByPlatform(now)));

        epochs.stop(&mut Commit::default(), &[], WrittenAt::ByGateway(tomorrow));
        assert!(!epochs.overtook(WrittenAt::ByPlatform(Timestamp::now())));
        let earlier = WrittenAt::ByPlatform(now - std::time::Duration::from_secs(10));
        assert!(
            epochs.overtook(earlier),
            "the next stop has lost its own time"
        );
    }
}
