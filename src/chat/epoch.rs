//! How a stop or a halt voids the work that is under way, without having to find that work.
//!
//! An *epoch* is a stored number. Each halt raises the fleet's, and each stop raises its chat's.
//! Work carries a snapshot of the epochs under which it began, and is void once they have risen.
//!
//! A stop is stored [urgently](Store::commit_urgently). Until it is, the epochs that it raises
//! cannot be read, so no work that depends on them starts or goes on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Person;
use super::written::{LatestCommandTime, WrittenAt};
use crate::base::time::Timestamp;
use crate::config::{Actor, BotId, ChatId};
use crate::store::{Collection, Commit, Key, Result, Signals, Store, Transaction, skip_unreadable};

const FLEET_EPOCH: Key<FleetEpoch> = Key::fixed(Epochs::HALT_TOPIC);
/// By chat.
const CHAT_EPOCHS: Collection<ChatEpoch> = Collection::new("epoch:");

/// Who halted the fleet, and when.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Halt {
    pub by: Person,
    pub at: Timestamp,
}

#[derive(Default, Serialize, Deserialize)]
struct FleetEpoch {
    epoch: u64,
    /// Set until `/resume`.
    halt: Option<Halt>,
    /// When the last `/halt` or `/resume` was written.
    #[serde(flatten)]
    written: LatestCommandTime,
}

#[derive(Default, Serialize, Deserialize)]
struct ChatEpoch {
    epoch: u64,
    /// The epoch that the last stop of the whole chat began.
    #[serde(rename = "all")]
    last_full_stop: u64,
    /// For each bot that was stopped alone since then, the epoch that its last stop began.
    #[serde(rename = "bots")]
    last_bot_stops: BTreeMap<BotId, u64>,
    /// When the last stop of the whole chat was written.
    #[serde(flatten)]
    written: LatestCommandTime,
    /// For each bot that was stopped alone, when its last stop was written.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    written_for: BTreeMap<BotId, LatestCommandTime>,
}

/// The epochs under which some work began. The work is void once they have risen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EpochSnapshot {
    fleet: u64,
    chat: u64,
    /// Whose work it is. If that is a bot, a stop of that bot alone voids the work too.
    #[serde(rename = "bot")]
    actor: Actor,
}

/// The epochs that apply in one chat.
pub struct Epochs {
    fleet: FleetEpoch,
    chat: ChatEpoch,
    chat_key: Key<ChatEpoch>,
}

impl Epochs {
    /// The topic under which a halt is stored and signalled. It is the key of the fleet's epoch.
    pub const HALT_TOPIC: &str = "epoch:fleet";

    /// The topic under which a stop in `chat` is stored and signalled. It is the key of the chat's
    /// epoch.
    pub fn stop_topic(chat: &ChatId) -> String {
        CHAT_EPOCHS.key(chat).as_str().to_owned()
    }

    /// The transaction will not commit after a stop or a halt that comes later than this read.
    pub async fn read(transaction: &mut Transaction<'_>, chat: &ChatId) -> Result<Self> {
        let chat_key = CHAT_EPOCHS.key(chat);
        let topics = [Self::HALT_TOPIC, chat_key.as_str()];
        transaction.store().wait_for_urgent(&topics).await?;

        let fleet = transaction.read(&FLEET_EPOCH).await?.unwrap_or_default();
        let chat = transaction.read(&chat_key).await?.unwrap_or_default();
        Ok(Self {
            fleet,
            chat,
            chat_key,
        })
    }

    /// Reads the epochs for a stop or a halt, which must work even if one cannot be decoded. Such
    /// an epoch is replaced with the present time, a number that no work can carry.
    pub async fn read_or_replace_damaged(
        transaction: &mut Transaction<'_>,
        chat: &ChatId,
    ) -> Result<Self> {
        let chat_key = CHAT_EPOCHS.key(chat);
        let unused_epoch = Timestamp::now().0.unsigned_abs();
        let fleet = match skip_unreadable(transaction.read(&FLEET_EPOCH).await)? {
            Some(stored) => stored.unwrap_or_default(),
            None => FleetEpoch {
                epoch: unused_epoch,
                ..FleetEpoch::default()
            },
        };
        let chat = match skip_unreadable(transaction.read(&chat_key).await)? {
            Some(stored) => stored.unwrap_or_default(),
            None => ChatEpoch {
                epoch: unused_epoch,
                last_full_stop: unused_epoch,
                ..ChatEpoch::default()
            },
        };
        Ok(Self {
            fleet,
            chat,
            chat_key,
        })
    }

    /// Fails if the fleet's epoch cannot be read, which `read_or_replace_damaged` would hide.
    pub async fn check_readable(store: &Store) -> Result<()> {
        store.get(&FLEET_EPOCH).await?;
        Ok(())
    }

    pub fn fleet_epoch(&self) -> u64 {
        self.fleet.epoch
    }

    pub fn current_halt(&self) -> Option<&Halt> {
        self.fleet.halt.as_ref()
    }

    /// The snapshot for work that `bot` begins now.
    pub fn snapshot(&self, bot: &BotId) -> EpochSnapshot {
        self.snapshot_for(Actor::Bot(bot.clone()))
    }

    /// The snapshot for work that a bot or the gateway itself begins now.
    pub fn snapshot_for(&self, actor: Actor) -> EpochSnapshot {
        EpochSnapshot {
            fleet: self.fleet.epoch,
            chat: self.chat.epoch,
            actor,
        }
    }

    /// Whether no halt, and no stop that covers the work, has come since `snapshot` was taken.
    pub fn is_current(&self, snapshot: &EpochSnapshot) -> bool {
        let mut last_stop = self.chat.last_full_stop;
        if let Actor::Bot(bot) = &snapshot.actor
            && let Some(own_stop) = self.chat.last_bot_stops.get(bot)
        {
            last_stop = *own_stop;
        }
        snapshot.fleet == self.fleet.epoch && snapshot.chat >= last_stop
    }

    /// Whether a halt, a resume or a stop of the whole chat was written after a message that was
    /// `written` then. Platforms deliver late and out of order.
    pub fn is_superseded(&self, written: WrittenAt) -> bool {
        self.fleet.written.is_after(written) || self.chat.written.is_after(written)
    }

    /// Whether a stop of `bot` alone was written after a message that was `written` then.
    pub fn is_superseded_for(&self, bot: &BotId, written: WrittenAt) -> bool {
        self.chat
            .written_for
            .get(bot)
            .is_some_and(|latest| latest.is_after(written))
    }

    /// Voids the work of `bots` in this chat, or all its work if there are none.
    pub fn stop(&mut self, commit: &mut Commit, bots: &[BotId], written: WrittenAt) {
        let chat = &mut self.chat;
        chat.epoch += 1;
        if bots.is_empty() {
            chat.last_full_stop = chat.epoch;
            chat.written.record(written);
            chat.last_bot_stops.clear();
        }
        for bot in bots {
            chat.last_bot_stops.insert(bot.clone(), chat.epoch);
            let latest = chat.written_for.entry(bot.clone()).or_default();
            latest.record(written);
        }
        commit.put(&self.chat_key, chat);
        commit.signal(self.chat_key.as_str());
    }

    /// Voids all work in the fleet. If the fleet is halted already, this only records the time, so
    /// that an earlier `/resume` which arrives late does not count.
    pub fn halt(&mut self, commit: &mut Commit, halt: Halt, written: WrittenAt) {
        if self.fleet.halt.is_none() {
            self.fleet.epoch += 1;
            self.fleet.halt = Some(halt);
            commit.signal(Self::HALT_TOPIC);
        }
        self.fleet.written.record(written);
        commit.put(&FLEET_EPOCH, &self.fleet);
    }

    /// Ends a halt. The work that it voided stays void.
    pub fn resume(&mut self, commit: &mut Commit, written: WrittenAt) {
        self.fleet.halt = None;
        self.fleet.written.record(written);
        commit.put(&FLEET_EPOCH, &self.fleet);
    }
}

impl EpochSnapshot {
    /// The same epochs, for the work of `bot`.
    pub fn for_bot(&self, bot: &BotId) -> Self {
        Self {
            actor: Actor::Bot(bot.clone()),
            ..*self
        }
    }

    pub async fn is_void(&self, store: &Store, chat: &ChatId) -> Result<bool> {
        let epochs = Epochs::read(&mut store.begin(), chat).await?;
        Ok(!epochs.is_current(self))
    }
}

/// Tells running work when to check whether it was stopped. This only hastens its end, since every
/// commit checks anyway.
pub struct StopSignals {
    signals: Signals,
    topics: Vec<String>,
}

impl StopSignals {
    pub fn new(signals: Signals, chat: &ChatId) -> Self {
        Self {
            signals,
            topics: vec![Epochs::HALT_TOPIC.into(), Epochs::stop_topic(chat)],
        }
    }

    /// Listens to one more topic, for work that something else can stop as well.
    pub fn with_topic(mut self, topic: String) -> Self {
        self.topics.push(topic);
        self
    }

    /// Returns at the first signal after which `is_stopped` is true.
    ///
    /// Fails if a stop cannot be stored. The caller then drops its work too, and its job is tried
    /// again until the store can say whether it was stopped.
    pub async fn wait_until_stopped<F: Future<Output = Result<bool>>>(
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

    fn new_epochs() -> Epochs {
        Epochs {
            fleet: FleetEpoch::default(),
            chat: ChatEpoch::default(),
            chat_key: CHAT_EPOCHS.key("test"),
        }
    }

    fn written_at(millis: i64) -> WrittenAt {
        WrittenAt::ByPlatform(Timestamp(millis))
    }

    #[test]
    fn only_work_from_before_a_stop_that_covers_it_is_void() {
        let mut epochs = new_epochs();
        let mut commit = Commit::default();
        let bots = ["a", "b"].map(BotId::new);

        // Begins work for both bots, and shows all work so far as `+` if current and `-` if void.
        let mut snapshots = Vec::new();
        let mut begin_and_list = |epochs: &Epochs| {
            snapshots.extend(bots.iter().map(|bot| epochs.snapshot(bot)));
            snapshots
                .iter()
                .map(|snapshot| {
                    if epochs.is_current(snapshot) {
                        '+'
                    } else {
                        '-'
                    }
                })
                .collect::<String>()
        };
        assert_eq!(begin_and_list(&epochs), "++");

        epochs.stop(&mut commit, &bots[..1], written_at(0));
        assert_eq!(begin_and_list(&epochs), "-+++");

        epochs.stop(&mut commit, &[], written_at(0));
        assert_eq!(begin_and_list(&epochs), "----++");

        let halt = Halt {
            by: Person::new(PersonId::new(Platform::Telegram, 1)),
            at: Timestamp(0),
        };
        epochs.halt(&mut commit, halt, written_at(0));
        epochs.resume(&mut commit, written_at(5000));
        assert!(epochs.is_superseded(written_at(3000)));
        assert!(!epochs.is_superseded(written_at(4500)));
        assert_eq!(begin_and_list(&epochs), "------++");
    }

    #[test]
    fn a_stop_of_a_bot_spares_the_gateways_own_work_whatever_the_bot_is_called() {
        let mut epochs = new_epochs();
        let stored = serde_json::to_value(epochs.snapshot_for(Actor::Gateway)).unwrap();
        let snapshot: EpochSnapshot = serde_json::from_value(stored).unwrap();
        let written = written_at(0);

        let namesakes = ["gateway", "auditor"].map(BotId::new);
        epochs.stop(&mut Commit::default(), &namesakes, written);
        assert!(epochs.is_current(&snapshot));

        epochs.stop(&mut Commit::default(), &[], written);
        assert!(!epochs.is_current(&snapshot));
    }

    #[test]
    fn a_stop_by_a_clock_that_was_ahead_supersedes_nothing() {
        let now = Timestamp::now();
        let tomorrow = now + crate::base::time::DAY;
        let stored = serde_json::json!({"epoch": 1, "all": 1, "bots": {}, "written": tomorrow});
        let mut epochs = new_epochs();
        epochs.fleet = serde_json::from_value(stored.clone()).unwrap();
        epochs.chat = serde_json::from_value(stored).unwrap();
        assert!(!epochs.is_superseded(WrittenAt::ByPlatform(now)));

        epochs.stop(&mut Commit::default(), &[], WrittenAt::ByGateway(tomorrow));
        assert!(!epochs.is_superseded(WrittenAt::ByPlatform(Timestamp::now())));
        let earlier = WrittenAt::ByPlatform(now - std::time::Duration::from_secs(10));
        assert!(
            epochs.is_superseded(earlier),
            "the next stop has lost its own time"
        );
    }
}
