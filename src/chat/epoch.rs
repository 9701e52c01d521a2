//! Stopping, as stored numbers. Work is stamped with the epochs under which it began, and is void once they rise.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Person;
use crate::base::time::Timestamp;
use crate::config::{BotId, ChatId};
use crate::store::{Commit, Result, Signals, Store, Transaction};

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

impl Epochs {
    /// The transaction will not commit after a stop or halt that comes later than this read.
    pub async fn read(transaction: &mut Transaction<'_>, chat: &ChatId) -> Result<Self> {
        let chat_key = key_of(chat);
        let fleet = transaction.read(FLEET).await?.unwrap_or_default();
        Ok(Self { fleet, chat: transaction.read(&chat_key).await?.unwrap_or_default(), chat_key })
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
        self.fleet.written.max(self.chat.written).is_some_and(|later| later.since(written).as_millis() > 1000)
    }

    /// Voids the work of `bots` in this chat, or of all if there are none. `written` is by the platform's clock.
    pub fn stop(&mut self, commit: &mut Commit, bots: &[BotId], written: Option<Timestamp>) {
        let chat = &mut self.chat;
        chat.epoch += 1;
        if bots.is_empty() {
            (chat.all, chat.written) = (chat.epoch, written.max(chat.written));
            chat.bots.clear();
        }
        chat.bots.extend(bots.iter().map(|bot| (bot.clone(), chat.epoch)));
        commit.put(&self.chat_key, chat);
        commit.signal(&self.chat_key);
    }

    pub fn halt(&mut self, commit: &mut Commit, halt: Halt) {
        self.fleet = Fleet { epoch: self.fleet.epoch + 1, written: Some(halt.at), halt: Some(halt) };
        commit.put(FLEET, &self.fleet);
        commit.signal(FLEET);
    }

    pub fn resume(&mut self, commit: &mut Commit, written: Timestamp) {
        (self.fleet.halt, self.fleet.written) = (None, Some(written));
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

    /// Returns at the first signal after which `is_stopped` says so.
    pub async fn until<F: Future<Output = Result<bool>>>(&mut self, mut is_stopped: impl FnMut() -> F) -> Result<()> {
        loop {
            self.next().await;
            if is_stopped().await? {
                return Ok(());
            }
        }
    }

    /// Waits for a halt or a stop in the chat, or for the news that one may have been missed.
    pub async fn next(&mut self) {
        self.signals.any_of(&self.topics).await;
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
}
