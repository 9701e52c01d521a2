//! Gets one usable answer from a model. A request that the provider refuses is sent again with less
//! in it, and an answer that cannot be used is asked for again.

use super::compaction::Window;
use super::model_call::Output;
use super::{Agent, History, RunResult, near_miss, reply_text, vision};
use crate::base::lock;
use crate::config::Model;
use crate::model::{self, Completion, Message, ModelErrorKind, Request, markup};

/// How often in a row a model is told that its answer cannot be used.
const MAX_CORRECTIONS: usize = 2;
const CALL_WAS_CUT: &str = "[Your last tool call was cut off by the limit on output, so it did not \
                            run. Do it in several smaller calls: write a long file in parts.]";
const CALL_WAS_TEXT: &str = "[You wrote a tool call as text, so it did not run and nobody saw \
                             it. Make the call through the tool interface, or answer in words.]";
const KEEPS_WRITING_CALLS: &str =
    "it keeps writing its tool calls as text. Turn on the server's tool-call parser";

/// What is tried after a refusal, from the least loss to the greatest.
const REMEDIES: [Remedy; 7] = [
    Remedy::LeaveOutImages,
    Remedy::LeaveOutRefusedTurns,
    Remedy::AskAgain,
    Remedy::Halve,
    Remedy::Halve,
    Remedy::Halve,
    Remedy::SummariseThePast,
];

#[derive(Clone, Copy, PartialEq)]
enum Remedy {
    LeaveOutImages,
    LeaveOutRefusedTurns,
    /// Relays give a 400 for passing faults too.
    AskAgain,
    Halve,
    SummariseThePast,
}

type Answer = Result<Completion, model::Error>;

impl Agent<'_> {
    /// Asks for the agent's next message.
    pub(super) async fn ask(&self, model: &Model, history: &mut History) -> RunResult<Completion> {
        let mut corrections = 0;
        loop {
            self.prepare(model, history).await?;
            let (correction, error) = match self.ask_with_less_if_refused(model, history).await? {
                Ok(completion) if self.is_written_call(&completion) => {
                    let error = model::Error::unusable(model, KEEPS_WRITING_CALLS);
                    (CALL_WAS_TEXT, error)
                }
                Ok(completion) => return Ok(self.with_known_tool_names(completion)),
                Err(error) if error.kind == ModelErrorKind::CutOff => (CALL_WAS_CUT, error),
                Err(error) => return Err(error.into()),
            };
            if corrections == MAX_CORRECTIONS {
                return Err(error.into());
            }
            corrections += 1;
            // The answer itself stays out of the history, where it would be imitated.
            history.push(Message::user(correction));
        }
    }

    /// Adds what people have said meanwhile, and makes the history fit the model.
    async fn prepare(&self, model: &Model, history: &mut History) -> RunResult<()> {
        if !self.identity.is_sub_agent()
            && let Some(amendments) = self.amendments
            && let Some((additions, cursor)) = amendments.since(history.cursor()).await?
        {
            history.push_input(additions, cursor);
        }
        Box::pin(self.replace_images_with_text(model, history)).await?;
        if self.needs_compaction(history) {
            let tokens = self.max_history_tokens() / 2;
            let window = Box::pin(self.shrink(model, Window::of(history), tokens)).await?;
            self.replace_window(history, window).await?;
        }
        Ok(())
    }

    /// Servers name an overflow in words of their own, so any bad request may be one. The history
    /// is changed only if that makes the request go through.
    async fn ask_with_less_if_refused(
        &self,
        model: &Model,
        history: &mut History,
    ) -> RunResult<Answer> {
        let answer = match self.ask_once(model, history.messages()).await? {
            Err(refusal) => Box::pin(self.ask_with_less(model, history, refusal)).await?,
            answer => answer,
        };
        if answer.is_ok() {
            history.mark_accepted();
        }
        Ok(answer)
    }

    async fn ask_with_less(
        &self,
        model: &Model,
        history: &mut History,
        mut refusal: model::Error,
    ) -> RunResult<Answer> {
        let mut window = Window::of(history);
        for remedy in REMEDIES {
            let refused = window.clone();
            let is_unexplained = refusal.is_bad_request();
            // A filter mostly objects to the latest words, unless it did so in the last turn too.
            let may_be_about_the_past = is_unexplained
                || (refusal.kind == ModelErrorKind::Filtered && history.was_refused());
            let may_be_about_images =
                refusal.kind == ModelErrorKind::Rejected && model.images != Some(true);

            match remedy {
                Remedy::LeaveOutImages if may_be_about_images => {
                    vision::strip_images(&mut window.messages);
                }
                Remedy::LeaveOutRefusedTurns if is_unexplained => {
                    window.leave_out_turns_from(history.first_refused_turn());
                }
                Remedy::AskAgain if is_unexplained => {
                    if !self.accepts_the_least(model, &window).await? {
                        break;
                    }
                }
                Remedy::Halve if is_unexplained || refusal.kind == ModelErrorKind::Overflow => {
                    let tokens = window.tokens() / 2;
                    window = self.shrink(model, window, tokens).await?;
                }
                Remedy::SummariseThePast if may_be_about_the_past => {
                    window = self.summarise_the_past(model, window).await?;
                }
                _ => continue,
            }
            // What a person asks is never cut on a mere guess.
            if is_unexplained && matches!(remedy, Remedy::Halve | Remedy::SummariseThePast) {
                window.restore_request(&refused);
            }
            if window == refused && remedy != Remedy::AskAgain {
                continue;
            }

            match self.ask_once(model, &window.messages).await? {
                Ok(completion) => {
                    self.replace_window(history, window).await?;
                    return Ok(Ok(completion));
                }
                Err(error) => refusal = error,
            }
        }
        Ok(Err(refusal))
    }

    /// If the least of a request is refused too, no summary would help, and none is paid for.
    async fn accepts_the_least(&self, model: &Model, window: &Window) -> RunResult<bool> {
        let messages = window.least();
        if messages == window.messages {
            return Ok(false);
        }
        let request = Request {
            system: &self.instructions.system_prompt,
            messages: &messages,
            tools: &self.tool_specs(),
        };
        let answer = self.complete(model, &request, Output::Hidden).await?;
        Ok(!answer.is_err_and(|error| error.is_bad_request()))
    }

    async fn ask_once(&self, model: &Model, messages: &[Message]) -> RunResult<Answer> {
        let mut output = Output::Hidden;
        if !self.identity.is_sub_agent() {
            output = Output::Shown;
            self.note_reasoning_style(messages);
        }
        let request = Request {
            system: &self.instructions.system_prompt,
            messages,
            tools: &self.tool_specs(),
        };
        self.complete(model, &request, output).await
    }

    async fn replace_window(&self, history: &mut History, window: Window) -> RunResult<()> {
        if window.messages == history.messages() {
            return Ok(());
        }
        history.rewrite(window.messages, window.turn_start);
        self.save(history).await
    }

    /// Some models send their reasoning with a closing tag only. Their previous message shows it.
    fn note_reasoning_style(&self, messages: &[Message]) {
        let mut newest_first = messages.iter().rev();
        let previous = newest_first.find(|message| matches!(message, Message::Assistant(_)));
        if let Some(Message::Assistant(previous)) = previous {
            lock(&self.context.progress).starts_in_reasoning =
                markup::read(&previous.text).has_bare_closing_tag;
        }
    }

    fn is_written_call(&self, completion: &Completion) -> bool {
        let message = &completion.message;
        let is_tool = |name: &str| self.tool_named(name).is_some();
        message.calls.is_empty() && reply_text::is_written_call(&message.text, is_tool)
    }

    fn with_known_tool_names(&self, mut completion: Completion) -> Completion {
        for call in &mut completion.message.calls {
            if self.tool_named(&call.name).is_none()
                && let Some(name) = near_miss::tool_name(&call.name, &self.tool_names())
            {
                call.name = name.into();
            }
        }
        completion
    }
}
