//! One bot's memory of one conversation: a log of messages, of which a turn reads a bounded window.

mod expiry;

use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};

use serde_json::value::RawValue;

use super::tool::ToolResult;
use crate::base::random;
use crate::base::time::Timestamp;
use crate::config::{BotId, Spend};
use crate::model::{Message, ToolCall};
use crate::store::{Commit, Result, Store, Transaction};

const HISTORIES: &str = "history:";
const PROMPTS: &str = "prompt:";
const TRIM_EVERY: u64 = 128;
const DROPPED: &str = "[A turn of yours was dropped because the provider refused it. Its tool \
                       calls had run, and may have had effects.]";
const NEVER_RAN: &str = "The turn was stopped, and this call was cancelled before it ran.";
const CUT_SHORT: &str = "The turn was stopped, and this call was cancelled while it ran. It may \
                         have done part of its work.";

#[derive(Clone, Default, Serialize, Deserialize)]
struct Head {
    length: u64,
    /// Messages up to this number are out of the window.
    forgotten: u64,
    /// How far the bot has read in the conversation's transcript.
    cursor: u64,
    /// The last turn that stored anything, where in the window it began, and what it had spent.
    turn: String,
    opening: usize,
    spent: Spend,
    /// The first call without a result has been started, and may have had its effect.
    acting: bool,
    /// Names the [`Prompt`] of the last turn.
    prompt: String,
    at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    session: Option<Session>,
}

/// A coding agent's own record of the same conversation.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Session {
    pub runtime: String,
    pub id: String,
    /// What it last said that this has cost.
    pub cost: u64,
}

/// What a model gets before the messages. It is stored once however many histories have it.
#[derive(Serialize, Deserialize)]
pub struct Prompt {
    pub model: String,
    pub system: String,
    pub tools: Box<RawValue>,
}

/// For a list of histories.
pub struct Summary {
    /// The conversation and the bot.
    pub name: String,
    pub at: Option<Timestamp>,
    pub messages: u64,
}

#[derive(Default)]
pub struct History {
    /// `None` for a sub-agent's, which is not stored.
    key: Option<String>,
    head: Head,
    /// The window. Those beyond `head.length` are not stored yet.
    messages: Vec<Message>,
    keep: u64,
    new_prompt: Option<Prompt>,
}

fn key(conversation: &str, bot: &BotId) -> String {
    format!("{HISTORIES}{conversation}:{bot}")
}

impl History {
    /// `keep` is how many messages the store retains.
    pub async fn load(store: &Store, conversation: &str, bot: &BotId, keep: u64) -> Result<Self> {
        let key = key(conversation, bot);
        let mut head: Head = store.get(&key).await?.unwrap_or_default();
        let entries = store.entries(&key, head.forgotten, head.length).await?;
        head.forgotten = head.length - entries.len() as u64;
        Ok(Self {
            key: Some(key),
            head,
            messages: entries.into_iter().map(|(_, message)| message).collect(),
            keep,
            new_prompt: None,
        })
    }

    /// All the stored histories, by name.
    pub async fn list(store: &Store) -> Result<Vec<Summary>> {
        let summary = |(key, head): (String, Head)| Summary {
            name: key.replacen(HISTORIES, "", 1),
            at: head.at,
            messages: head.length - head.forgotten,
        };
        store.each(HISTORIES).map_ok(summary).try_collect().await
    }

    pub async fn prompt(&self, store: &Store) -> Result<Option<Prompt>> {
        store.get(&format!("{PROMPTS}{}", self.head.prompt)).await
    }

    pub(super) fn use_prompt(&mut self, prompt: Prompt) {
        let name =
            random::fingerprint(&[&prompt.model, &prompt.system, prompt.tools.get()].concat());
        if self.head.prompt != name {
            (self.head.prompt, self.new_prompt) = (name, Some(prompt));
        }
    }

    /// Gives a bot a fresh start, having read the transcript up to `cursor`.
    pub async fn forget(
        transaction: &mut Transaction<'_>,
        conversation: &str,
        bot: &BotId,
        cursor: u64,
    ) -> Result<()> {
        let key = key(conversation, bot);
        let length = transaction
            .read::<Head>(&key)
            .await?
            .unwrap_or_default()
            .length;
        transaction.put(
            &key,
            &Head {
                length,
                forgotten: length,
                cursor,
                ..Head::default()
            },
        );
        Ok(())
    }

    pub(super) fn session(&self) -> Option<&Session> {
        self.head.session.as_ref()
    }

    pub(super) fn set_session(&mut self, session: Option<Session>) {
        self.head.session = session;
    }

    pub fn cursor(&self) -> u64 {
        self.head.cursor
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Where in the window the last turn began.
    pub fn opening(&self) -> usize {
        self.head.opening.min(self.messages.len())
    }

    /// How many messages there have ever been, which names this moment of the conversation.
    pub fn position(&self) -> u64 {
        self.head.forgotten + self.messages.len() as u64
    }

    /// What `turn` had spent, if it stored its beginning before a restart.
    pub fn spent_by(&self, turn: &str) -> Option<Spend> {
        (self.head.turn == turn).then_some(self.head.spent)
    }

    pub fn begin(&mut self, turn: &str, news: Message, cursor: u64) {
        self.cancel_open_calls();
        (self.head.turn, self.head.opening) = (turn.into(), self.messages.len());
        self.hear(news, cursor);
    }

    pub fn hear(&mut self, news: Message, cursor: u64) {
        self.head.cursor = cursor.max(self.head.cursor);
        self.messages.push(news);
    }

    /// Like [`Self::begin`], for a turn that carries on the last one, whose request is still the
    /// task.
    pub fn go_on(&mut self, turn: &str, news: Message, cursor: u64) {
        let opening = self.opening();
        self.begin(turn, news, cursor);
        self.head.opening = opening;
    }

    /// Closes the calls that a stopped turn left open, without which no provider would take the
    /// history.
    pub fn cancel_open_calls(&mut self) {
        while let Some(call) = self.open_calls().first() {
            let result = result_of(
                call,
                &Err(if self.head.acting {
                    CUT_SHORT
                } else {
                    NEVER_RAN
                }
                .into()),
            );
            self.push(result);
        }
    }

    pub fn push(&mut self, message: Message) {
        self.head.acting = false;
        self.messages.push(message);
    }

    /// The calls of the last answer that have no result.
    pub fn open_calls(&self) -> &[ToolCall] {
        let results = self
            .messages
            .iter()
            .rev()
            .take_while(|message| matches!(message, Message::ToolResult { .. }))
            .count();
        match self.messages.iter().rev().nth(results) {
            Some(Message::Assistant(said)) => said.calls.get(results..).unwrap_or_default(),
            _ => &[],
        }
    }

    pub fn is_acting(&self) -> bool {
        self.head.acting
    }

    pub fn start_acting(&mut self) {
        self.head.acting = true;
    }

    pub fn estimate_tokens(&self) -> usize {
        self.messages.iter().map(Message::estimate_tokens).sum()
    }

    /// Replaces the window. The log only ever grows, so whatever differs from a stored message
    /// starts it afresh.
    pub fn rewrite(&mut self, messages: Vec<Message>, opening: usize) {
        if !messages.starts_with(&self.messages[..self.saved()]) {
            self.head.forgotten = self.head.length;
        }
        (self.messages, self.head.opening) = (messages, opening);
    }

    /// Takes the last turn out of the window, while still counting its news as read.
    pub fn abandon_turn(&mut self) {
        self.head.acting = false;
        let (kept, dropped) = self.messages.split_at(self.opening());
        let has_acted = dropped
            .iter()
            .any(|message| matches!(message, Message::ToolResult { .. }));
        let note = has_acted.then(|| Message::user(DROPPED));
        self.rewrite(kept.iter().cloned().chain(note).collect(), self.opening());
    }

    fn saved(&self) -> usize {
        (self.head.length - self.head.forgotten) as usize
    }

    /// Writes what is new, and then `more`. After the commit, push `more` and call
    /// [`Self::mark_saved`].
    pub fn save(&self, commit: &mut Commit, more: Option<&Message>, spent: Spend) {
        let Some(key) = &self.key else { return };
        self.new_prompt
            .iter()
            .for_each(|prompt| commit.put(&format!("{PROMPTS}{}", self.head.prompt), prompt));
        let mut head = Head {
            spent,
            at: Some(Timestamp::now()),
            acting: self.head.acting && more.is_none(),
            ..self.head.clone()
        };
        for message in self.messages.iter().skip(self.saved()).chain(more) {
            commit.append(key, message);
            head.length += 1;
            if head.length.is_multiple_of(TRIM_EVERY) {
                commit.trim_log(
                    key,
                    head.length.saturating_sub(self.keep).min(head.forgotten) + 1,
                );
            }
        }
        commit.put(key, &head);
    }

    pub fn mark_saved(&mut self) {
        (self.head.length, self.new_prompt) = (self.position(), None);
    }
}

pub fn result_of(call: &ToolCall, answer: &ToolResult) -> Message {
    let text = answer
        .clone()
        .unwrap_or_else(|problem| format!("Error: {problem}"));
    Message::ToolResult {
        call: call.id.clone(),
        text,
        failed: answer.is_err(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::AssistantMessage;

    #[test]
    fn the_next_turn_closes_the_calls_that_a_stop_left_open() {
        let calls = ["a", "b", "c"].map(|id| ToolCall {
            id: id.into(),
            ..ToolCall::default()
        });
        let mut history = History::default();
        history.push(Message::Assistant(AssistantMessage {
            calls: calls.to_vec(),
            ..AssistantMessage::default()
        }));
        history.push(result_of(&calls[0], &Ok("done".into())));
        history.start_acting();
        history.begin("next", Message::user("news"), 1);
        let expected = [
            result_of(&calls[1], &Err(CUT_SHORT.into())),
            result_of(&calls[2], &Err(NEVER_RAN.into())),
            Message::user("news"),
        ];
        assert_eq!(
            (&history.messages[2..], history.opening()),
            (&expected[..], 4)
        );
    }

    #[tokio::test]
    async fn the_store_keeps_a_bounded_log_and_gives_back_the_window() {
        let folder = tempfile::tempdir().unwrap();
        let (store, _worker) = Store::sqlite(&folder.path().join("db"), "one").unwrap();
        let load = async || {
            History::load(&store, "chat", &BotId::new("bot"), 100)
                .await
                .unwrap()
        };
        let (mut history, spent) = (load().await, Spend { tokens: 5, cost: 0 });
        for round in 0..4 {
            history.rewrite(vec![Message::user(format!("summary {round}"))], 0);
            (1..TRIM_EVERY).for_each(|_| history.begin("turn", Message::user("news"), 7));
            let mut commit = Commit::default();
            history.save(&mut commit, None, spent);
            store.commit(commit).await.unwrap();
            history.mark_saved();
        }
        let loaded = load().await;
        assert_eq!(
            (loaded.messages(), loaded.cursor(), loaded.spent_by("turn")),
            (history.messages(), 7, Some(spent))
        );
        assert_eq!(
            store
                .entries::<Message>(&key("chat", &BotId::new("bot")), 0, 999)
                .await
                .unwrap()
                .len(),
            128
        );
    }
}
