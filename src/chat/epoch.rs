//! Stopping, as stored numbers. Work is stamped with the epochs under which it began, and is void once they rise.
//!
//! A stop is stored [urgently](Store::urgently). Until it is, the epochs that it raises cannot be read, so no work
//! that depends on them starts or goes on.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Person;
use crate::base::time::Timestamp;
use crate::config::{BotId, ChatId};
use crate::store::{Commit, Result, Signals, Store, Transaction, unless_unreadable};

const FLEET: &str = "epoch:fleet";
/// How far the clocks of several gateways may differ.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(2);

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
    written: Option<Timestamp>,
}

#[derive(Default, Serialize, Deserialize)]
struct Chat {
    epoch: u64,
    /// The epoch that the last stop of the whole chat began.
    all: u64,
    /// The same for stops of single bots since then.
    bots: BTreeMap<BotId, u64>,
    /// When the last stop of the whole chat was written.
    written: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stamp {
    fleet: u64,
    chat: u64,
    bot: BotId,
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

/// `written`, unless it lies in the future. It then came from a wrong clock, and would overtake every message.
fn unless_in_the_future(written: Option<Timestamp>) -> Option<Timestamp> {
    written.filter(|written| *written <= Timestamp::now() + MAX_CLOCK_SKEW)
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
        transaction.store().wait_for_urgent(&[FLEET, &chat_key]).await?;
        let fleet = transaction.read(FLEET).await?.unwrap_or_default();
        Ok(Self { fleet, chat: transaction.read(&chat_key).await?.unwrap_or_default(), chat_key })
    }

    /// For a stop or a halt, which replaces an epoch that cannot be decoded with one that no work can carry.
    pub async fn read_to_stop(transaction: &mut Transaction<'_>, chat: &ChatId) -> Result<Self> {
        let chat_key = key_of(chat);
        let epoch = Timestamp::now().0.unsigned_abs();
        let fleet = match unless_unreadable(transaction.read(FLEET).await)? {
            Some(stored) => stored.unwrap_or_default(),
            None => Fleet { epoch, ..Fleet::default() },
        };
        let chat = match unless_unreadable(transaction.read(&chat_key).await)? {
            Some(stored) => stored.unwrap_or_default(),
            None => Chat { epoch, all: epoch, ..Chat::default() },
        };
        Ok(Self { fleet, chat, chat_key })
    }

    pub fn fleet_epoch(&self) -> u64 {
        self.fleet.epoch
    }

    pub fn halted(&self) -> Option<&Halt> {
        self.fleet.halt.as_ref()
    }

    pub fn stamp(&self, bot: &BotId) -> Stamp {
        Stamp { fleet: self.fleet.epoch, chat: self.chat.epoch, bot: bot.clone() }
    }

    pub fn allow(&self, stamp: &Stamp) -> bool {
        let last_stop = self.chat.bots.get(&stamp.bot).unwrap_or(&self.chat.all);
        stamp.fleet == self.fleet.epoch && stamp.chat >= *last_stop
    }

    /// Whether something that was `written` then has been overtaken by a halt, a resume or a stop of this chat.
    /// Platforms deliver late and out of order, and Telegram counts only whole seconds.
    pub fn overtook(&self, written: Timestamp) -> bool {
        let latest = unless_in_the_future(self.fleet.written).max(unless_in_the_future(self.chat.written));
        latest.is_some_and(|later| later.since(written).as_millis() > 1000)
    }

    /// Voids the work of `bots` in this chat, or of all if there are none. `written` is by the platform's clock.
    pub fn stop(&mut self, commit: &mut Commit, bots: &[BotId], written: Option<Timestamp>) {
        let chat = &mut self.chat;
        chat.epoch += 1;
        if bots.is_empty() {
            let written = written.map(|written| written.min(Timestamp::now()));
            chat.all = chat.epoch;
            chat.written = written.max(unless_in_the_future(chat.written));
            chat.bots.clear();
        }
        chat.bots.extend(bots.iter().map(|bot| (bot.clone(), chat.epoch)));
        commit.put(&self.chat_key, chat);
        commit.signal(&self.chat_key);
    }

    pub fn halt(&mut self, commit: &mut Commit, halt: Halt) {
        // A halt that arrives late must not let through what an earlier one has overtaken.
        let written = Some(halt.at.min(Timestamp::now())).max(unless_in_the_future(self.fleet.written));
        self.fleet = Fleet { epoch: self.fleet.epoch + 1, written, halt: Some(halt) };
        commit.put(FLEET, &self.fleet);
        commit.signal(FLEET);
    }

    pub fn resume(&mut self, commit: &mut Commit, written: Timestamp) {
        self.fleet.halt = None;
        self.fleet.written = Some(written.min(Timestamp::now()));
        commit.put(FLEET, &self.fleet);
    }
}

impl Stamp {
    pub fn for_bot(&self, bot: &BotId) -> Self {
        Self { bot: bot.clone(), ..*self }
    }

    pub async fn is_void(&self, store: &Store, chat: &ChatId) -> Result<bool> {
        Ok(!Epochs::read(&mut store.begin(), chat).await?.allow(self))
    }
}

/// Tells running work when to look whether it was stopped. This only hastens its end: every commit checks anyway.
pub struct StopSignals {
    signals: Signals,
    topics: Vec<String>,
}

impl StopSignals {
    pub fn new(store: &Store, chat: &ChatId) -> Self {
        Self::over(store.signals(), chat)
    }

    pub fn over(signals: Signals, chat: &ChatId) -> Self {
        Self { signals, topics: vec![FLEET.into(), key_of(chat)] }
    }

    /// For work that something else can stop as well.
    pub fn and(mut self, topic: String) -> Self {
        self.topics.push(topic);
        self
    }

    /// Returns at the first signal after which `is_stopped` says so. Fails if a stop cannot be stored: the caller
    /// drops its work then too, and its job is tried again until the store can say what became of it.
    pub async fn until<F: Future<Output = Result<bool>>>(&mut self, mut is_stopped: impl FnMut() -> F) -> Result<()> {
        loop {
            self.signals.next_or_overdue(&self.topics).await?;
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
        let mut epochs = Epochs { fleet: Fleet::default(), chat: Chat::default(), chat_key: String::new() };
        let (commit, bots) = (&mut Commit::default(), ["a", "b"].map(BotId::new));
        let mut stamps = Vec::new();
        let mut stamp_and_list = |epochs: &Epochs| {
            stamps.extend(bots.iter().map(|bot| epochs.stamp(bot)));
            stamps.iter().map(|stamp| if epochs.allow(stamp) { '+' } else { '-' }).collect::<String>()
        };
        assert_eq!(stamp_and_list(&epochs), "++");
        epochs.stop(commit, &bots[..1], None);
        assert_eq!(stamp_and_list(&epochs), "-+++");
        epochs.stop(commit, &[], None);
        assert_eq!(stamp_and_list(&epochs), "----++");
        epochs.halt(commit, Halt { by: Person::new(PersonId::new(Platform::Telegram, 1)), at: Timestamp(0) });
        epochs.resume(commit, Timestamp(5000));
        assert_eq!([3000, 4500].map(|written| epochs.overtook(Timestamp(written))), [true, false]);
        assert_eq!(stamp_and_list(&epochs), "------++");
    }

    #[test]
    fn a_stop_by_a_clock_that_was_ahead_overtakes_nothing() {
        let now = Timestamp::now();
        let tomorrow = Some(now + crate::base::time::DAY);
        let fleet = Fleet { written: tomorrow, ..Fleet::default() };
        let chat = Chat { written: tomorrow, ..Chat::default() };
        let mut epochs = Epochs { fleet, chat, chat_key: String::new() };
        assert!(!epochs.overtook(now));

        epochs.stop(&mut Commit::default(), &[], tomorrow);
        assert!(!epochs.overtook(Timestamp::now()));
        assert!(epochs.overtook(now - Duration::from_secs(10)), "the next stop has lost its own time");
    }
}
