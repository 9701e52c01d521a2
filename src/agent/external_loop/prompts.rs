//! Writes the next prompt for a coding agent that waits for one, or ends the run of an agent that
//! keeps stopping without a submission.

use super::{Exit, ExternalLoop, Flow, INTERRUPTED, PROMPT_MARKER};
use crate::agent::coding_agent::Prompt;
use crate::agent::{Failure, Reply, SUBMIT_REMINDER, Speech};
use crate::base::secret::redact;
use crate::base::text::truncate_middle;
use crate::model::Message;

const MAX_PROMPTS: usize = 30;
const MAX_REPLY_CHARS: usize = 4000;
const GO_ON: &str = "Go on with the stage.";

impl ExternalLoop<'_> {
    /// `has_history` is whether the agent remembers its earlier prompts.
    pub(super) async fn next_prompt(
        &mut self,
        last_reply: &str,
        has_history: bool,
    ) -> Flow<Prompt> {
        let last_reply = truncate_middle(redact(last_reply).trim(), MAX_REPLY_CHARS);
        if self.counts.prompts > 0 && !last_reply.is_empty() {
            self.push_agent_message(last_reply.clone(), Vec::new());
        }
        self.read_amendments().await?;

        let has_stalled = self.check_for_stall();
        if has_stalled {
            if self.stall.was_reminded {
                return Err(self.exit_with_reply(last_reply));
            }
            self.stall.was_reminded = true;
        }
        self.counts.prompts += 1;
        if self.counts.prompts > MAX_PROMPTS {
            return Err(Failure::TooManyModelCalls.into());
        }

        let mut notes = self.take_notes();
        let mut parts = Vec::new();
        let mut all_images = Vec::new();
        if !has_history {
            parts.push(self.agent.instructions.system_prompt.clone());
            for message in self.history.messages() {
                if let Message::User { text, images } = message {
                    notes.retain(|note| note != text);
                    parts.push(text.clone());
                    all_images.extend_from_slice(images);
                }
            }
            if self.counts.prompts > 1 {
                parts.push(format!("{INTERRUPTED} Your last words were:\n{last_reply}"));
            }
        }
        parts.append(&mut notes);
        if has_stalled {
            parts.push(SUBMIT_REMINDER.into());
        } else if parts.is_empty() {
            parts.push(GO_ON.into());
        }

        self.push_agent_message(PROMPT_MARKER.into(), Vec::new());
        self.agent.save(self.history).await?;
        Ok(Prompt {
            text: parts.join("\n\n"),
            images: all_images,
        })
    }

    /// Whether the agent has ended its turn with nothing new to be told, and has called no tool of
    /// the gateway since the last time that it did so.
    fn check_for_stall(&mut self) -> bool {
        if self.counts.prompts == 0 || !self.pending_notes.is_empty() {
            return false;
        }
        let has_called_tool = std::mem::take(&mut self.stall.has_called_tool);
        !has_called_tool
    }

    fn exit_with_reply(&self, last_reply: String) -> Exit {
        // Some agents report an unreachable model as if it were their reply.
        let hint = self.refused_hosts.refusals.failure_hint(self.runtime);
        Exit::Replied(Reply::Spoke(Speech {
            text: last_reply + &hint,
            fallback: None,
            cut_off: false,
        }))
    }
}
