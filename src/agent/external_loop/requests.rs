//! Answers a coding agent's requests for permission and its calls of the gateway's tools. Both go
//! through the same gate as a model's tool calls.

use super::{Exit, ExternalLoop, Flow};
use crate::agent::coding_agent::{PermissionDecision, PermissionRequest};
use crate::agent::permission_tools::PermissionCall;
use crate::agent::tool::{ToolEffect, ToolResult};
use crate::agent::{Failure, MAX_REFUSALS, Reply};
use crate::base::random;
use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::model::ToolCall;

const MAX_CALLS: usize = 2000;
const MAX_SUBJECT_CHARS: usize = 200;
const CALL_PUT_OFF: &str =
    "Your last call was put off so that you could read this. Make it again if it still fits.";
const QUESTION_NOT_SEEN: &str =
    "Nobody has seen your question. Decide it yourself, or ask it with task_block.";

impl ExternalLoop<'_> {
    /// Allows the requests only if each passes the gate. A denial carries no words, so its reason
    /// is left as a note.
    pub(super) async fn decide_permission(
        &mut self,
        requests: Vec<PermissionRequest>,
    ) -> Flow<PermissionDecision> {
        self.read_amendments().await?;
        if !self.pending_notes.is_empty() {
            return Ok(self.deny(CALL_PUT_OFF.into()));
        }

        let folder = self.agent.environment.workspace.root();
        for request in requests {
            let Some(call) = PermissionCall::for_request(request, folder) else {
                return Ok(self.deny(QUESTION_NOT_SEEN.into()));
            };
            if self.granted_call.as_ref() == Some(&call) {
                self.granted_call = None;
                continue;
            }
            if let Err(problem) = self.call_through_gate(&call.tool, &call.arguments).await? {
                let subject = truncate_end(&redact(&call.subject()), MAX_SUBJECT_CHARS);
                let note = format!("The gateway did not let you do this: {subject}\n{problem}");
                return Ok(self.deny(note));
            }
        }
        Ok(PermissionDecision::Allow)
    }

    fn deny(&mut self, note: String) -> PermissionDecision {
        self.pending_notes.push(note);
        PermissionDecision::Deny
    }

    /// Returns the tool's result, followed by the pending notes.
    pub(super) async fn call_gateway_tool(
        &mut self,
        name: &str,
        arguments: &str,
    ) -> Flow<ToolResult> {
        self.stall.has_called_tool = true;
        let Some(effect) = self.effect_of_offered_tool(name) else {
            let offered = self.offered_tools.join(", ");
            return Ok(Err(format!(
                "There is no such tool. The gateway's are: {offered}."
            )));
        };

        let mut result = self.call_through_gate(name, arguments).await?;
        if effect == ToolEffect::Concludes {
            let Err(problem) = &result else {
                self.charge_for_time();
                return Err(Exit::Replied(Reply::Submitted));
            };
            self.counts.refused_submissions += 1;
            if self.counts.refused_submissions == MAX_REFUSALS {
                return Err(Failure::Refused(problem.clone()).into());
            }
        }

        self.read_amendments().await?;
        let (Ok(text) | Err(text)) = &mut result;
        for note in self.take_notes() {
            text.push_str("\n\n");
            text.push_str(&note);
        }
        Ok(result)
    }

    /// `None` for an unknown tool and for a stand-in, which the agent may not call directly.
    fn effect_of_offered_tool(&self, name: &str) -> Option<ToolEffect> {
        if !self.offered_tools.iter().any(|offered| offered == name) {
            return None;
        }
        self.agent.tool_named(name).map(|tool| tool.effect())
    }

    /// Adds a call to the history as if a model had made it, and has it answered.
    async fn call_through_gate(&mut self, name: &str, arguments: &str) -> Flow<ToolResult> {
        self.counts.calls += 1;
        if self.counts.calls > MAX_CALLS {
            return Err(Failure::TooManyModelCalls.into());
        }
        let id = format!("call_{}", random::id());
        let mut call = ToolCall::new(id, name.into(), arguments.into());
        call.mask_secrets();
        self.push_agent_message(String::new(), vec![call]);

        let answered = Box::pin(self.agent.answer_next_calls(self.history)).await?;
        if answered.iter().any(|answered| answered.has_failed) {
            return Ok(Err(self.last_result()));
        }
        Ok(Ok(self.last_result()))
    }
}
