//! Picks up what an interrupted run of a coding agent has left in the history: messages that the
//! agent may not have received, and a call that has no result.

use super::{Exit, ExternalLoop, Flow, INTERRUPTED, PROMPT_MARKER};
use crate::agent::permission_tools::PermissionCall;
use crate::agent::tool::ToolEffect;
use crate::agent::{Interruption, Reply, RunError};
use crate::model::{Message, ToolCall};

impl ExternalLoop<'_> {
    /// Runs before the agent is started. With a new history, there is nothing to pick up.
    pub(super) async fn resume(&mut self) -> Flow<()> {
        self.mark_amendments_read();

        let messages = self.history.messages();
        let has_run_before = messages
            .iter()
            .any(|message| matches!(message, Message::Assistant(_)));
        if has_run_before {
            self.pending_notes.push(INTERRUPTED.into());
            self.pending_notes.extend(unacknowledged_inputs(messages));
        }

        if let Some(call) = self.history.open_calls().first().cloned() {
            self.finish_open_call(call).await?;
            self.history.cancel_open_calls();
        }
        Ok(())
    }

    /// Takes `call` through the gate again, and notes the outcome for the agent.
    async fn finish_open_call(&mut self, call: ToolCall) -> Flow<()> {
        let agent = self.agent;
        let answered = match Box::pin(agent.answer_next_calls(self.history)).await {
            Ok(answered) => answered,
            // The approval that the call waited for was cancelled.
            Err(RunError::Interrupted(Interruption::Stopped)) => return Ok(()),
            Err(error) => return Err(error.into()),
        };
        let has_succeeded = answered.len() == 1 && !answered[0].has_failed;
        let is_permission_call = !self.offered_tools.contains(&call.name);

        if has_succeeded && is_permission_call {
            let granted_call = PermissionCall {
                tool: call.name,
                arguments: call.arguments,
            };
            let subject = granted_call.subject();
            let note = format!("A lead has allowed this, and it has not been done yet:\n{subject}");
            self.pending_notes.push(note);
            self.granted_call = Some(granted_call);
            return Ok(());
        }
        if has_succeeded && agent.effect_of(&call) == Some(ToolEffect::Concludes) {
            return Err(Exit::Replied(Reply::Submitted));
        }
        let note = format!(
            "Your call of {} ended so: {}",
            call.name,
            self.last_result()
        );
        self.pending_notes.push(note);
        Ok(())
    }
}

/// The inputs, other than the stage's brief, that came after the last thing that the agent said or
/// called. A prompt may fail on its way, so only what the agent has reacted to counts as received.
fn unacknowledged_inputs(messages: &[Message]) -> Vec<String> {
    let mut inputs = Vec::new();
    for message in messages.iter().skip(1) {
        match message {
            Message::User { text, .. } => inputs.push(text.clone()),
            Message::Assistant(assistant) if assistant.text != PROMPT_MARKER => inputs.clear(),
            _ => {}
        }
    }
    inputs
}
