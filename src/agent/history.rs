//! One bot's memory of one conversation: a log of messages, of which a turn reads a bounded tail.

use serde::{Deserialize, Serialize};

use crate::config::BotId;
use crate::model::{Message, ToolCall};
use crate::store::{Commit, Result, Store, Transaction};

const MOST_MESSAGES: usize = 400;
const TRIM_EVERY: u64 = 128;
const CANCELLED: &str = "Cancelled: the turn was stopped before this call ran.";

#[derive(Clone, Default, Serialize, Deserialize)]
struct Head {
    length: u64,
    /// Messages up to this number are out of the window.
    forgotten: u64,
    /// How far the bot has read in the conversation's transcript.
    cursor: u64,
    /// The last turn that stored anything.
    turn: String,
}

pub struct History {
    key: String,
    head: Head,
    /// The window. Those beyond `head.length` are not stored yet.
    messages: Vec<Message>,
    keep: u64,
}

fn key(conversation: &str, bot: &BotId) -> String {
    format!("history:{conversation}:{bot}")
}

impl History {
    /// `keep` is how many messages the store retains.
    pub async fn load(store: &Store, conversation: &str, bot: &BotId, keep: u64) -> Result<Self> {
        let key = key(conversation, bot);
        let mut head: Head = store.get(&key).await?.unwrap_or_default();
        let entries = store.entries(&key, head.forgotten, head.length).await?;
        head.forgotten = head.length - entries.len() as u64;
        Ok(Self { key, head, messages: entries.into_iter().map(|(_, message)| message).collect(), keep })
    }

    /// Gives a bot a fresh start, having read the transcript up to `cursor`.
    pub async fn forget(transaction: &mut Transaction<'_>, conversation: &str, bot: &BotId, cursor: u64) -> Result<()> {
        let key = key(conversation, bot);
        let head: Head = transaction.read(&key).await?.unwrap_or_default();
        transaction.put(&key, &Head { forgotten: head.length, cursor, ..head });
        Ok(())
    }

    pub fn cursor(&self) -> u64 {
        self.head.cursor
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Whether `turn` stored its beginning before a restart.
    pub fn has_begun(&self, turn: &str) -> bool {
        self.head.turn == turn
    }

    /// Opens a turn. Calls that a stopped turn left open are closed first, or no provider would take the history.
    pub fn begin(&mut self, turn: &str, news: String, cursor: u64) {
        while let Some(call) = self.open_call() {
            self.messages.push(Message::ToolResult { call: call.id.clone(), text: CANCELLED.into(), failed: true });
        }
        self.messages.push(Message::user(news));
        (self.head.turn, self.head.cursor) = (turn.into(), cursor.max(self.head.cursor));
    }

    pub fn push(&mut self, message: Message) {
        self.messages.push(message);
    }

    /// Leaves what is not stored yet out of the history, while still counting the news as read.
    pub fn drop_unsaved(&mut self) {
        self.messages.truncate(self.saved());
    }

    /// The first call of the last answer that has no result.
    pub fn open_call(&self) -> Option<&ToolCall> {
        let results =
            self.messages.iter().rev().take_while(|message| matches!(message, Message::ToolResult { .. })).count();
        match self.messages.iter().rev().nth(results)? {
            Message::Assistant(said) => said.calls.get(results),
            _ => None,
        }
    }

    pub fn estimate_tokens(&self) -> usize {
        self.messages.iter().map(Message::estimate_tokens).sum()
    }

    /// If the window is over `tokens`, drops its oldest turns down to half of that. Going far at once keeps the
    /// prompt's prefix the same for many turns, so that the provider can cache it. Returns whether it shrank.
    pub fn fit(&mut self, tokens: usize) -> bool {
        let mut size = self.estimate_tokens();
        if size <= tokens && self.messages.len() <= MOST_MESSAGES {
            return false;
        }
        let mut cut = 0;
        for (index, message) in self.messages.iter().enumerate().take(self.saved() + 1) {
            if let Message::User { .. } = message {
                cut = index;
                if size <= tokens / 2 && self.messages.len() - index <= MOST_MESSAGES / 2 {
                    break;
                }
            }
            size -= message.estimate_tokens();
        }
        self.messages.drain(..cut);
        self.head.forgotten += cut as u64;
        cut > 0
    }

    fn saved(&self) -> usize {
        (self.head.length - self.head.forgotten) as usize
    }

    /// Writes what is new, and then `more`. After the commit, push `more` and call [`Self::mark_saved`].
    pub fn save(&self, commit: &mut Commit, more: Option<&Message>) {
        let mut head = self.head.clone();
        for message in self.messages.iter().skip(self.saved()).chain(more) {
            commit.append(&self.key, message);
            head.length += 1;
            if head.length.is_multiple_of(TRIM_EVERY) {
                commit.trim(&self.key, head.length.saturating_sub(self.keep).min(head.forgotten) + 1);
            }
        }
        commit.put(&self.key, &head);
    }

    pub fn mark_saved(&mut self) {
        self.head.length = self.head.forgotten + self.messages.len() as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Assistant;

    fn empty() -> History {
        History { key: String::new(), head: Head::default(), messages: Vec::new(), keep: 1000 }
    }

    fn calling(ids: &[&str]) -> Message {
        let calls = ids.iter().map(|id| ToolCall { id: (*id).into(), ..ToolCall::default() }).collect();
        Message::Assistant(Assistant { calls, ..Assistant::default() })
    }

    fn result(call: &str, text: &str) -> Message {
        Message::ToolResult { call: call.into(), text: text.into(), failed: text == CANCELLED }
    }

    #[test]
    fn the_next_turn_closes_the_calls_that_a_stop_left_open() {
        let mut history = empty();
        history.messages = vec![calling(&["a", "b", "c"]), result("a", "done")];
        history.begin("next", "news".into(), 1);
        assert_eq!(history.messages[2..], [result("b", CANCELLED), result("c", CANCELLED), Message::user("news")]);
    }

    #[test]
    fn the_window_moves_seldom_and_by_whole_turns() {
        let (mut history, mut moves) = (empty(), 0);
        for turn in 0..100 {
            history.begin(&turn.to_string(), "word ".repeat(50), turn);
            moves += usize::from(history.fit(2000));
            assert!(history.estimate_tokens() <= 2000 && matches!(history.messages[0], Message::User { .. }));
            history.messages.extend([calling(&["a"]), result("a", "done"), calling(&[])]);
            history.mark_saved();
        }
        assert_eq!((moves, history.head.length), (8, 400));
    }

    #[tokio::test]
    async fn the_store_keeps_a_bounded_log_and_gives_back_the_window() {
        let folder = tempfile::tempdir().unwrap();
        let (store, _worker) = Store::sqlite(&folder.path().join("db"), "one").unwrap();
        let load = async || History::load(&store, "chat", &BotId::new("bot"), 100).await.unwrap();
        let mut history = load().await;
        for _ in 0..4 {
            (0..TRIM_EVERY).for_each(|_| history.begin("turn", "news".into(), 7));
            history.fit(0);
            let mut commit = Commit::default();
            history.save(&mut commit, None);
            store.commit(commit).await.unwrap();
            history.mark_saved();
        }
        let loaded = load().await;
        assert_eq!((loaded.messages(), loaded.cursor(), loaded.has_begun("turn")), (history.messages(), 7, true));
        assert_eq!(store.entries::<Message>(&history.key, 0, 999).await.unwrap().len(), 128);
    }
}
