//! One bot's memory of one conversation.
//!
//! The store holds a log of messages that is only ever appended to, and a document about it, the
//! head. The model sees the window: the messages from some point of the log to its end. Compaction
//! appends a shorter version of the window, and moves the window's start there.

mod expiry;

use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::tool::ToolResult;
use crate::base::random;
use crate::base::time::Timestamp;
use crate::config::{BotId, Spend};
use crate::model::{Message, ToolCall};
use crate::store::{Collection, Commit, Result, Store, Transaction};

const HISTORY_PREFIX: &str = "history:";
const PROMPT_PREFIX: &str = "prompt:";
/// A history's head and its log are both named by [`history_name`].
const HEADS: Collection<Head> = Collection::new(HISTORY_PREFIX);
const LOGS: Collection<Message> = Collection::new(HISTORY_PREFIX);
/// Prompts, by the fingerprint of their content.
const PROMPTS: Collection<PromptRecord> = Collection::new(PROMPT_PREFIX);

/// A log is trimmed each time it has grown by this many messages.
const MESSAGES_PER_TRIM: u64 = 128;
const TURN_DROPPED: &str = "[A turn of yours was dropped because the provider refused it. Its \
                            tool calls had run, and may have had effects.]";
const CANCELLED_BEFORE_RUNNING: &str =
    "The turn was stopped, and this call was cancelled before it ran.";
const CANCELLED_WHILE_RUNNING: &str = "The turn was stopped, and this call was cancelled while it \
                                       ran. It may have done part of its work.";

/// All that is stored of a history, apart from its messages.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Head {
    /// How many messages have ever been appended to the log.
    length: u64,
    /// How many of them come before the window.
    #[serde(rename = "forgotten")]
    window_start: u64,
    /// How far the bot has read in the conversation's transcript, or in a task's amendments.
    cursor: u64,
    /// The last run that stored anything.
    #[serde(rename = "turn")]
    run_id: String,
    /// Where in the window the last turn began.
    #[serde(rename = "opening")]
    turn_start: usize,
    /// What the last run had spent.
    spent: Spend,
    /// The first call without a result has been started, and may have had its effect.
    #[serde(rename = "acting")]
    has_started_call: bool,
    /// Names the [`PromptRecord`] of the last run.
    #[serde(rename = "prompt")]
    prompt_id: String,
    #[serde(rename = "at")]
    saved_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    session: Option<CodingAgentSession>,
    /// A turn was dropped, and the provider has accepted no request since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    was_refused: bool,
    /// Where in the window the turns begin that the provider has refused for no known reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    first_refused_turn: Option<usize>,
}

/// A coding agent's own record of the same conversation.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct CodingAgentSession {
    pub runtime: String,
    pub id: String,
    /// What the session has cost, in millionths, as the agent last reported.
    pub cost: u64,
}

/// What a model gets before the messages, kept for the console to show. It is stored once however
/// many histories have it.
#[derive(Serialize, Deserialize)]
pub struct PromptRecord {
    pub model: String,
    pub system: String,
    pub tools: Box<RawValue>,
}

/// One line in a list of histories.
pub struct HistorySummary {
    /// The conversation and the bot, joined by a colon.
    pub name: String,
    pub saved_at: Option<Timestamp>,
    /// How many messages the window holds.
    pub messages: u64,
}

/// A history's window in memory. The default is an empty one that is never stored, such as a
/// sub-agent's.
#[derive(Default)]
pub struct History {
    /// `None` if the history is not stored.
    name: Option<String>,
    head: Head,
    /// The window. Messages beyond `head.length` are not stored yet.
    messages: Vec<Message>,
    /// How many messages trimming leaves in the log. It never touches the window.
    retained_messages: u64,
    unsaved_prompt: Option<PromptRecord>,
}

fn history_name(conversation: &str, bot: &BotId) -> String {
    format!("{conversation}:{bot}")
}

fn name_in_key(key: &str) -> &str {
    key.strip_prefix(HISTORY_PREFIX).unwrap_or(key)
}

impl History {
    pub async fn load(
        store: &Store,
        conversation: &str,
        bot: &BotId,
        retained_messages: u64,
    ) -> Result<Self> {
        let name = history_name(conversation, bot);
        let mut head = store.get(&HEADS.key(&name)).await?.unwrap_or_default();
        let log = LOGS.key(&name);
        let entries = store.entries(&log, head.window_start, head.length).await?;
        head.window_start = head.length - entries.len() as u64;
        Ok(Self {
            name: Some(name),
            head,
            messages: entries.into_iter().map(|(_, message)| message).collect(),
            retained_messages,
            unsaved_prompt: None,
        })
    }

    /// All the stored histories, ordered by name.
    pub async fn list(store: &Store) -> Result<Vec<HistorySummary>> {
        let summarize = |(key, head): (String, Head)| HistorySummary {
            name: name_in_key(&key).to_owned(),
            saved_at: head.saved_at,
            messages: head.length - head.window_start,
        };
        store.each(&HEADS).map_ok(summarize).try_collect().await
    }

    /// The prompt of the last run.
    pub async fn prompt(&self, store: &Store) -> Result<Option<PromptRecord>> {
        store.get(&PROMPTS.key(&self.head.prompt_id)).await
    }

    pub(super) fn set_prompt(&mut self, prompt: PromptRecord) {
        let content = [&prompt.model, &prompt.system, prompt.tools.get()].concat();
        let prompt_id = random::fingerprint(&content);
        if self.head.prompt_id != prompt_id {
            self.head.prompt_id = prompt_id;
            self.unsaved_prompt = Some(prompt);
        }
    }

    /// Gives a bot a fresh start: an empty window, with the transcript read up to `cursor`.
    pub async fn reset(
        transaction: &mut Transaction<'_>,
        conversation: &str,
        bot: &BotId,
        cursor: u64,
    ) -> Result<()> {
        let key = HEADS.key(history_name(conversation, bot));
        let old_head = transaction.read(&key).await?.unwrap_or_default();
        let head = Head {
            length: old_head.length,
            window_start: old_head.length,
            cursor,
            ..Head::default()
        };
        transaction.put(&key, &head);
        Ok(())
    }

    pub(super) fn session(&self) -> Option<&CodingAgentSession> {
        self.head.session.as_ref()
    }

    pub(super) fn set_session(&mut self, session: Option<CodingAgentSession>) {
        self.head.session = session;
    }

    /// How far the bot has read in the conversation's transcript, or in a task's amendments.
    pub fn cursor(&self) -> u64 {
        self.head.cursor
    }

    /// The window.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Where in the window the last turn began.
    pub fn turn_start(&self) -> usize {
        self.head.turn_start.min(self.messages.len())
    }

    /// How many messages there have ever been, which names this moment of the conversation.
    pub fn position(&self) -> u64 {
        self.head.window_start + self.messages.len() as u64
    }

    /// What the run had spent, if it stored its beginning before a restart.
    pub fn spent_by(&self, run_id: &str) -> Option<Spend> {
        (self.head.run_id == run_id).then_some(self.head.spent)
    }

    /// Begins a turn whose request is `input`, which holds all that was said up to `cursor`.
    pub fn begin_turn(&mut self, run_id: &str, input: Message, cursor: u64) {
        self.cancel_open_calls();
        self.head.run_id = run_id.into();
        self.head.turn_start = self.messages.len();
        self.push_input(input, cursor);
    }

    /// Like `begin_turn`, for a run that carries on the last turn, whose request still stands.
    pub fn continue_turn(&mut self, run_id: &str, input: Message, cursor: u64) {
        let turn_start = self.turn_start();
        self.begin_turn(run_id, input, cursor);
        self.head.turn_start = turn_start;
    }

    /// Adds what others have said, up to `cursor`.
    pub fn push_input(&mut self, input: Message, cursor: u64) {
        self.head.cursor = cursor.max(self.head.cursor);
        self.messages.push(input);
    }

    pub fn push(&mut self, message: Message) {
        self.head.has_started_call = false;
        self.messages.push(message);
    }

    /// The calls of the last answer that have no result.
    pub fn open_calls(&self) -> &[ToolCall] {
        let mut results = 0;
        for message in self.messages.iter().rev() {
            match message {
                Message::ToolResult { .. } => results += 1,
                Message::Assistant(answer) => {
                    return answer.calls.get(results..).unwrap_or_default();
                }
                Message::User { .. } => break,
            }
        }
        &[]
    }

    /// Gives a result to each call that a stopped turn left open. No provider takes a history with
    /// an unanswered call.
    pub fn cancel_open_calls(&mut self) {
        while let Some(call) = self.open_calls().first() {
            let explanation = if self.head.has_started_call {
                CANCELLED_WHILE_RUNNING
            } else {
                CANCELLED_BEFORE_RUNNING
            };
            let result = result_message(call, &Err(explanation.into()));
            self.push(result);
        }
    }

    /// Whether the first open call has been started, and so may have had its effect.
    pub fn has_started_call(&self) -> bool {
        self.head.has_started_call
    }

    pub fn mark_call_started(&mut self) {
        self.head.has_started_call = true;
    }

    pub fn estimate_tokens(&self) -> usize {
        self.messages.iter().map(Message::estimate_tokens).sum()
    }

    /// Replaces the window. A stored message cannot be changed, so if one differs, the new window
    /// starts at the end of the log.
    pub fn rewrite(&mut self, messages: Vec<Message>, turn_start: usize) {
        if !messages.starts_with(&self.messages[..self.saved_count()]) {
            self.head.window_start = self.head.length;
        }
        self.messages = messages;
        self.head.first_refused_turn = None;
        self.head.turn_start = turn_start;
    }

    /// Takes the last turn out of the window. Its input still counts as read.
    pub fn abandon_turn(&mut self) {
        self.head.was_refused = true;
        self.head.has_started_call = false;
        let turn_start = self.turn_start();
        let (kept, dropped) = self.messages.split_at(turn_start);

        let mut messages = kept.to_vec();
        let has_run_calls = dropped
            .iter()
            .any(|message| matches!(message, Message::ToolResult { .. }));
        if has_run_calls {
            messages.push(Message::user(TURN_DROPPED));
        }
        self.rewrite(messages, turn_start);
    }

    pub(super) fn was_refused(&self) -> bool {
        self.head.was_refused
    }

    pub(super) fn mark_accepted(&mut self) {
        self.head.was_refused = false;
        self.head.first_refused_turn = None;
    }

    /// Keeps the last turn, but as the first thing to do without if the next one is refused too.
    pub fn mark_turn_refused(&mut self) {
        let turn_start = self.turn_start();
        self.head.first_refused_turn.get_or_insert(turn_start);
    }

    pub(super) fn first_refused_turn(&self) -> Option<usize> {
        self.head.first_refused_turn
    }

    /// Whether a run has stored anything, which it does before its first tool call has an effect.
    pub async fn has_been_written_by(
        transaction: &mut Transaction<'_>,
        conversation: &str,
        bot: &BotId,
        run_id: &str,
    ) -> Result<bool> {
        let key = HEADS.key(history_name(conversation, bot));
        let head = transaction.read(&key).await?;
        Ok(head.is_some_and(|head| head.run_id == run_id))
    }

    /// How many of the window's messages are in the store.
    fn saved_count(&self) -> usize {
        (self.head.length - self.head.window_start) as usize
    }

    /// Writes what is not stored yet, and then `appended`. After the commit, push `appended` and
    /// call [`Self::mark_saved`].
    pub fn save(&self, commit: &mut Commit, appended: Option<&Message>, spent: Spend) {
        let Some(name) = &self.name else { return };
        if let Some(prompt) = &self.unsaved_prompt {
            commit.put(&PROMPTS.key(&self.head.prompt_id), prompt);
        }

        let mut head = Head {
            spent,
            saved_at: Some(Timestamp::now()),
            has_started_call: self.head.has_started_call && appended.is_none(),
            ..self.head.clone()
        };
        let log = LOGS.key(name);
        let unsaved = self.messages.iter().skip(self.saved_count());
        for message in unsaved.chain(appended) {
            commit.append(&log, message);
            head.length += 1;
            if head.length.is_multiple_of(MESSAGES_PER_TRIM) {
                let surplus = head.length.saturating_sub(self.retained_messages);
                let last_trimmed = surplus.min(head.window_start);
                commit.trim_log(&log, last_trimmed + 1);
            }
        }
        commit.put(&HEADS.key(name), &head);
    }

    pub fn mark_saved(&mut self) {
        self.head.length = self.position();
        self.unsaved_prompt = None;
    }
}

/// The message that answers `call` with `result`.
pub fn result_message(call: &ToolCall, result: &ToolResult) -> Message {
    let text = match result {
        Ok(text) => text.clone(),
        Err(problem) => format!("Error: {problem}"),
    };
    Message::ToolResult {
        call: call.id.clone(),
        text,
        failed: result.is_err(),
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
        history.push(result_message(&calls[0], &Ok("done".into())));
        history.mark_call_started();

        history.begin_turn("next", Message::user("news"), 1);

        let expected = [
            result_message(&calls[1], &Err(CANCELLED_WHILE_RUNNING.into())),
            result_message(&calls[2], &Err(CANCELLED_BEFORE_RUNNING.into())),
            Message::user("news"),
        ];
        assert_eq!(history.messages[2..], expected);
        assert_eq!(history.turn_start(), 4);
    }

    #[tokio::test]
    async fn the_store_keeps_a_bounded_log_and_gives_back_the_window() {
        let folder = tempfile::tempdir().unwrap();
        let (store, _job_runner) = Store::sqlite(&folder.path().join("db"), "one").unwrap();
        let bot = BotId::new("bot");
        let spent = Spend { tokens: 5, cost: 0 };

        let mut history = History::load(&store, "chat", &bot, 100).await.unwrap();
        for round in 0..4 {
            history.rewrite(vec![Message::user(format!("summary {round}"))], 0);
            for _ in 1..MESSAGES_PER_TRIM {
                history.begin_turn("turn", Message::user("news"), 7);
            }
            let mut commit = Commit::default();
            history.save(&mut commit, None, spent);
            store.commit(commit).await.unwrap();
            history.mark_saved();
        }

        let loaded = History::load(&store, "chat", &bot, 100).await.unwrap();
        assert_eq!(loaded.messages(), history.messages());
        assert_eq!(loaded.cursor(), 7);
        assert_eq!(loaded.spent_by("turn"), Some(spent));

        let log = LOGS.key(history_name("chat", &bot));
        assert_eq!(store.entries(&log, 0, 999).await.unwrap().len(), 128);
    }
}
