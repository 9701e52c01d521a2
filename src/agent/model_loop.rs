//! The agent loop: ask the model, run the tools that it calls, and ask again until it has replied.

use super::calls::AnsweredCall;
use super::history::PromptRecord;
use super::tool::ToolEffect;
use super::{
    Agent, Failure, History, MAX_REFUSALS, Reply, RequiredEnding, RunResult, SUBMIT_REMINDER,
    Speech, reply_text,
};
use crate::base::lock;
use crate::config::Model;
use crate::model::{self, Completion, Message, ToolCall};

/// How often the model is asked in one run.
const MAX_MODEL_CALLS: usize = 100;
/// How often in a row the same call may fail.
const MAX_REPEATS: usize = 3;
/// Shorter words beside a tool call only announce it, and are left out of the reply.
const MIN_REMARK_CHARS: usize = 200;
const ANSWER_REMINDER: &str =
    "A person addressed you and is waiting, so you cannot pass. Answer them, however briefly.";

impl Agent<'_> {
    pub(super) async fn run_model_loop(
        &self,
        model: &Model,
        history: &mut History,
    ) -> RunResult<Reply> {
        self.record_prompt(model, history);
        let mut failed_calls = FailedCalls::default();
        let mut fallback = None;
        let mut was_reminded = false;

        // A run that was interrupted may have left calls without results.
        if self.run_open_calls(history, &mut failed_calls).await? {
            return Ok(Reply::Submitted);
        }

        for _ in 0..MAX_MODEL_CALLS {
            let Completion {
                mut message,
                cut_off,
            } = self.ask(model, history).await?;
            if fallback.is_none() && message.model != model.name {
                fallback = Some(message.model.clone());
            }

            if !message.calls.is_empty() {
                history.push(Message::Assistant(message));
                if self.run_open_calls(history, &mut failed_calls).await? {
                    return Ok(Reply::Submitted);
                }
                continue;
            }

            let is_blank = message.text.trim().is_empty();
            if reply_text::from_complete(&message.text).is_none() {
                // Providers refuse an empty message in a history.
                message.text = reply_text::PASS.into();
            }
            history.push(Message::Assistant(message));

            let mut text = self.reply_text(history);
            if !was_reminded && let Some(reminder) = self.reminder(text.is_some(), cut_off) {
                was_reminded = true;
                history.push(Message::user(reminder));
                continue;
            }
            if text.is_none() && cut_off {
                return Err(model::Error::cut_off(model).into());
            }
            if text.is_none() && is_blank {
                // Some models answer beside a call, and then add nothing. Only an explicit pass
                // takes such words back.
                text = texts_of_this_turn(history).last().map(|(text, _)| text);
            }
            let Some(text) = text else {
                return Ok(Reply::Passed);
            };
            return Ok(Reply::Spoke(Speech {
                text,
                fallback,
                cut_off,
            }));
        }
        Err(Failure::TooManyModelCalls.into())
    }

    /// Gives each open call its result. Returns whether one of them was an accepted submission.
    async fn run_open_calls(
        &self,
        history: &mut History,
        failed_calls: &mut FailedCalls,
    ) -> RunResult<bool> {
        if self.note_cursor(history) {
            // What failed before people changed the request is not held against the agent.
            *failed_calls = FailedCalls::default();
        }
        while !history.open_calls().is_empty() {
            let answered = Box::pin(self.answer_next_calls(history)).await?;
            for AnsweredCall { call, has_failed } in answered {
                if self.effect_of(&call) == Some(ToolEffect::Concludes) {
                    if !has_failed {
                        return Ok(true);
                    }
                    failed_calls.count_refusal(history)?;
                }
                failed_calls.count(call, has_failed)?;
            }
        }
        Ok(false)
    }

    /// Notes how far the model had read people's additions when it made its calls. Returns whether
    /// that is further than before.
    fn note_cursor(&self, history: &History) -> bool {
        if self.identity.is_sub_agent() {
            return false;
        }
        let mut progress = lock(&self.context.progress);
        let has_read_more = progress.amendments_read != history.cursor();
        progress.amendments_read = history.cursor();
        has_read_more
    }

    /// What to tell a model that has stopped short of its required ending.
    fn reminder(&self, has_spoken: bool, is_cut_off: bool) -> Option<&'static str> {
        match self.instructions.required_ending {
            RequiredEnding::Submission => Some(SUBMIT_REMINDER),
            RequiredEnding::Answer if !has_spoken && !is_cut_off => Some(ANSWER_REMINDER),
            RequiredEnding::Answer | RequiredEnding::Anything => None,
        }
    }

    /// The turn's last words, after whatever of substance it wrote beside its tool calls.
    fn reply_text(&self, history: &History) -> Option<String> {
        let mut parts = Vec::new();
        for (text, calls) in texts_of_this_turn(history) {
            let speaks_in_chat = calls
                .iter()
                .any(|call| self.effect_of(call) == Some(ToolEffect::Speaks));
            if calls.is_empty() || speaks_in_chat || text.chars().count() >= MIN_REMARK_CHARS {
                parts.push(text);
            }
        }
        parts.dedup();
        if parts.is_empty() {
            return None;
        }
        Some(parts.join("\n\n"))
    }

    /// Keeps the system prompt and the tools with the history, so that the console can show them.
    fn record_prompt(&self, model: &Model, history: &mut History) {
        if let Ok(tools) = serde_json::value::to_raw_value(&self.tool_specs()) {
            history.set_prompt(PromptRecord {
                model: model.model.clone(),
                system: self.instructions.system_prompt.clone(),
                tools,
            });
        }
    }
}

/// Each text that the model has written in the present turn, with the calls beside it.
fn texts_of_this_turn(history: &History) -> impl Iterator<Item = (String, &[ToolCall])> {
    let this_turn = history.messages().iter().skip(history.turn_start());
    this_turn.filter_map(|message| match message {
        Message::Assistant(answer) => {
            let text = reply_text::from_complete(&answer.text)?;
            Some((text, &answer.calls[..]))
        }
        _ => None,
    })
}

/// Counts failed tool calls, to end a run that is getting nowhere.
#[derive(Default)]
struct FailedCalls {
    refused_submissions: usize,
    /// The latest call if it failed, and how often in a row it has.
    latest: Option<(ToolCall, usize)>,
}

impl FailedCalls {
    /// The refusal is the history's last message.
    fn count_refusal(&mut self, history: &History) -> Result<(), Failure> {
        self.refused_submissions += 1;
        if self.refused_submissions == MAX_REFUSALS
            && let Some(Message::ToolResult { text, .. }) = history.messages().last()
        {
            return Err(Failure::Refused(text.clone()));
        }
        Ok(())
    }

    fn count(&mut self, call: ToolCall, has_failed: bool) -> Result<(), Failure> {
        let previous = self.latest.take();
        if !has_failed {
            return Ok(());
        }
        let mut repeats = 1;
        if let Some((previous, count)) = previous
            && previous.name == call.name
            && previous.arguments == call.arguments
        {
            repeats += count;
        }
        if repeats == MAX_REPEATS {
            return Err(Failure::Stuck(call.name));
        }
        self.latest = Some((call, repeats));
        Ok(())
    }
}
