//! Follows the updates that an agent sends during a turn: its reply, its tool calls, its cost, and
//! any change of its model or mode.

use std::collections::VecDeque;

use agent_client_protocol::v1::schema::{
    ContentBlock, SessionConfigOption, SessionConfigValueId, SessionUpdate, ToolCall,
    ToolCallStatus, ToolCallUpdate, ToolKind,
};
use tokio::sync::watch;

use super::{model, permissions};
use crate::agent::coding_agent::{
    CodingAgentError, CodingAgentEvent, HostRefusals, PermissionRequest,
};
use crate::base::text::append_keeping_tail;

const MAX_TRACKED_CALLS: usize = 64;
/// An agent may enter this mode by itself, since it changes nothing while in it.
const PLAN_MODE: &str = "plan";
/// Only the end of a longer reply is kept.
const MAX_REPLY_BYTES: usize = 16 << 10;

/// The state that an agent's updates add up to.
#[derive(Default)]
pub struct UpdateTracker {
    /// The agent fails if it switches to another model.
    pub required_model: Option<SessionConfigValueId>,
    /// The agent fails if it switches to another mode.
    pub required_mode: Option<&'static str>,
    pub reported_model: watch::Sender<Option<SessionConfigValueId>>,
    /// The id of a new session. It is reported once the agent has begun on its brief, since only
    /// then is the session worth resuming.
    pub unreported_session: Option<String>,
    refusals: HostRefusals,
    /// What the agent has said since its last tool call.
    reply: Vec<u8>,
    /// The turn's tool calls, the most recently updated first.
    calls: VecDeque<ToolCall>,
}

impl UpdateTracker {
    pub fn new(refusals: HostRefusals) -> Self {
        Self {
            refusals,
            ..Self::default()
        }
    }

    /// Records an update, and returns the events that it causes.
    pub fn apply(
        &mut self,
        update: SessionUpdate,
    ) -> Result<Vec<CodingAgentEvent>, CodingAgentError> {
        if !self.is_command_running() {
            self.refusals.attribute_to_agent();
        }

        let mut events = Vec::new();
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => {
                self.report_session(&mut events);
                if let ContentBlock::Text(text) = &chunk.content {
                    append_keeping_tail(&mut self.reply, text.text.as_bytes(), MAX_REPLY_BYTES);
                }
            }
            SessionUpdate::ToolCall(call) => {
                self.report_session(&mut events);
                self.reply.clear();
                let title = self.update_call(call.into()).title.clone();
                events.push(CodingAgentEvent::Step(title));
            }
            SessionUpdate::ToolCallUpdate(update) => {
                self.report_session(&mut events);
                let title = self.update_call(update).title.clone();
                let hosts = self.take_refused_hosts(&self.calls[0]);
                if !hosts.is_empty() {
                    events.push(CodingAgentEvent::HostsRefused(hosts));
                }
                events.push(CodingAgentEvent::Step(title));
            }
            SessionUpdate::UsageUpdate(usage) => {
                if let Some(cost) = usage.cost {
                    events.push(CodingAgentEvent::Cost(cost.amount));
                }
            }
            SessionUpdate::ConfigOptionUpdate(update) => {
                self.check_model(&update.config_options)?
            }
            SessionUpdate::CurrentModeUpdate(update) => {
                self.check_mode(&update.current_mode_id.0)?
            }
            _ => {}
        }
        Ok(events)
    }

    fn report_session(&mut self, events: &mut Vec<CodingAgentEvent>) {
        if let Some(id) = self.unreported_session.take() {
            events.push(CodingAgentEvent::SessionStarted(id));
        }
    }

    fn check_model(&self, options: &[SessionConfigOption]) -> Result<(), CodingAgentError> {
        let current = model::current_model(options);
        self.reported_model.send_replace(current.cloned());
        if let Some(required) = &self.required_model
            && let Some(current) = current
            && current != required
        {
            return Err(CodingAgentError::WrongModel(format!(
                "it switched from `{required}` to `{current}`"
            )));
        }
        Ok(())
    }

    fn check_mode(&self, current: &str) -> Result<(), CodingAgentError> {
        if let Some(required) = self.required_mode
            && current != required
            && current != PLAN_MODE
        {
            return Err(CodingAgentError::Failed(format!(
                "it switched from the mode `{required}` to `{current}`"
            )));
        }
        Ok(())
    }

    /// The hosts that were refused to `call`, if it is a command that has failed. A command that
    /// succeeds without a host did not need it, so its refusals are discarded.
    fn take_refused_hosts(&self, call: &ToolCall) -> Vec<String> {
        if call.kind != ToolKind::Execute || is_running(call) {
            return Vec::new();
        }
        let hosts = self.refusals.take_command_hosts();
        if has_failed(call) { hosts } else { Vec::new() }
    }

    /// What the agent has said since its last tool call, or else that call's title.
    pub fn latest_output(&self) -> String {
        match self.calls.front() {
            Some(call) if self.reply.is_empty() => call.title.clone(),
            _ => String::from_utf8_lossy(&self.reply).into(),
        }
    }

    pub fn is_tool_running(&self) -> bool {
        self.calls.iter().any(is_running)
    }

    fn is_command_running(&self) -> bool {
        self.calls
            .iter()
            .any(|call| call.kind == ToolKind::Execute && is_running(call))
    }

    /// Returns the agent's reply, and forgets the turn's calls, even those that it left open.
    pub fn end_turn(&mut self) -> String {
        self.calls.clear();
        let reply = std::mem::take(&mut self.reply);
        String::from_utf8_lossy(&reply).into()
    }

    /// Merges `update` into its call, and moves that call to the front.
    fn update_call(&mut self, update: ToolCallUpdate) -> &ToolCall {
        let index = self
            .calls
            .iter()
            .position(|call| call.tool_call_id == update.tool_call_id);
        let mut call = index
            .and_then(|index| self.calls.remove(index))
            .unwrap_or_else(|| ToolCall::new(update.tool_call_id, ""));
        call.update(update.fields);

        self.calls.truncate(MAX_TRACKED_CALLS - 1);
        self.calls.push_front(call);
        &self.calls[0]
    }

    /// What a request for permission is about.
    ///
    /// The request may leave out what the call's earlier updates have said, and may shorten the
    /// rest for display. So the earlier text is preferred to the request's.
    pub fn requested_actions(
        &mut self,
        request: ToolCallUpdate,
        gateway_tools: &[&str],
    ) -> Vec<PermissionRequest> {
        let earlier_input = self
            .calls
            .iter()
            .find(|call| call.tool_call_id == request.tool_call_id)
            .and_then(permissions::input_from_text);
        let call = self.update_call(request);
        let input = call
            .raw_input
            .clone()
            .or(earlier_input)
            .or_else(|| permissions::input_from_text(call))
            .unwrap_or_default();
        permissions::classify(call, &input, gateway_tools)
    }
}

fn is_running(call: &ToolCall) -> bool {
    matches!(
        call.status,
        ToolCallStatus::Pending | ToolCallStatus::InProgress
    )
}

fn has_failed(call: &ToolCall) -> bool {
    // OpenCode reports a command as completed whatever its exit code is.
    let exit_code = call
        .raw_output
        .as_ref()
        .and_then(|output| output["metadata"]["exit"].as_i64());
    call.status == ToolCallStatus::Failed || exit_code.is_some_and(|code| code != 0)
}
