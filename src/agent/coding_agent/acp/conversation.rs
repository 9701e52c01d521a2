//! The gateway's side of an ACP session: it sends prompts, answers requests for permission, and
//! watches for a stall.

use std::convert::Infallible;
use std::sync::Mutex;
use std::time::Duration;

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    CancelNotification, ContentBlock, ImageContent, McpServer, PermissionOptionKind, PromptRequest,
    RequestPermissionOutcome, RequestPermissionResponse, SelectedPermissionOutcome, StopReason,
};
use agent_client_protocol::{Agent, Error, JsonRpcRequest};
use base64::Engine;
use tokio::sync::mpsc;

use super::stall::{StallDetector, StallStatus};
use super::updates::UpdateTracker;
use super::{ConversationResult, PendingPermission};
use crate::agent::coding_agent::ask_mode::AskMode;
use crate::agent::coding_agent::process::last_lines;
use crate::agent::coding_agent::{
    AttentionReason, CodingAgentError, CodingAgentEvent, CodingAgentLaunch, EventSender,
    PermissionDecision, PermissionRequest, Prompt, START_TIMEOUT, file_protocol,
};
use crate::base::lock;

const STALL_CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// A connection to a running agent.
pub struct Conversation<'a> {
    pub launch: &'a CodingAgentLaunch<'a>,
    pub events: &'a EventSender,
    pub agent: ConnectionTo<Agent>,
    pub updates: &'a Mutex<UpdateTracker>,
    pub ask_mode: &'a AskMode,
    pub stall_detector: &'a StallDetector,
}

impl Conversation<'_> {
    /// Opens a session, and then runs one turn after another until something fails.
    pub(super) async fn run(
        &self,
        mcp_servers: Vec<McpServer>,
        permissions: &mut mpsc::Receiver<PendingPermission>,
    ) -> ConversationResult<Infallible> {
        let started = tokio::time::timeout(START_TIMEOUT, self.start_session(mcp_servers)).await;
        let Ok(session) = started else {
            let seconds = START_TIMEOUT.as_secs();
            let problem = format!("it did not answer over ACP within {seconds} seconds");
            return Err(CodingAgentError::Failed(problem).into());
        };
        let session = session?;
        // Loading a session replays all that was said in it, which is not a reply.
        lock(self.updates).end_turn();

        let mut has_history = session.is_resumed;
        let mut reply = String::new();
        let mut prompt_suffix = file_protocol::fallback_instructions();
        loop {
            let mut prompt = self.events.request_prompt(reply, has_history).await;
            prompt.text += &prompt_suffix;
            self.launch.write_tools_file().await?;
            lock(self.updates).unreported_session = if has_history {
                None
            } else {
                Some(session.id.to_string())
            };
            has_history = true;

            let content = content_blocks(prompt, session.accepts_images).await;
            let request = PromptRequest::new(session.id.clone(), content);
            let stop_reason = self.run_turn(request, permissions).await?;
            reply = lock(self.updates).end_turn();
            if stop_reason == StopReason::Refusal {
                return Err(
                    CodingAgentError::Failed(format!("it refused the work.\n{reply}")).into(),
                );
            }

            prompt_suffix = match self.launch.read_call_file().await? {
                Some(call) => self.events.forward_call(call).await,
                None => String::new(),
            };
        }
    }

    /// Sends a request to the agent, and waits for its response.
    pub(super) async fn send<R: JsonRpcRequest>(&self, request: R) -> Result<R::Response, Error> {
        self.agent.send_request(request).block_task().await
    }

    async fn run_turn(
        &self,
        prompt: PromptRequest,
        permissions: &mut mpsc::Receiver<PendingPermission>,
    ) -> ConversationResult<StopReason> {
        let mut turn = Box::pin(self.agent.send_request(prompt).block_task());
        let mut is_cancelled = false;
        self.stall_detector.record_activity();
        loop {
            tokio::select! {
                response = &mut turn => return Ok(response?.stop_reason),
                Some(pending) = permissions.recv() => {
                    let _pause = self.stall_detector.pause();
                    let is_allowed = self.answer_permission(pending, is_cancelled).await?;
                    is_cancelled = !is_allowed;
                }
                () = tokio::time::sleep(STALL_CHECK_INTERVAL) => self.check_for_stall().await?,
            }
        }
    }

    async fn check_for_stall(&self) -> Result<(), CodingAgentError> {
        let is_tool_running = lock(self.updates).is_tool_running();
        let status = self.stall_detector.check(
            self.launch.runtime.stall_timeout,
            self.launch.harness.approval_timeout,
            is_tool_running,
        );
        match status {
            StallStatus::Unchanged => Ok(()),
            StallStatus::Stalled => {
                let event = CodingAgentEvent::NeedsAttention(
                    AttentionReason::Stalled,
                    self.latest_output(),
                );
                self.events.send(event).await;
                Ok(())
            }
            StallStatus::TimedOut(silence) => Err(CodingAgentError::Failed(format!(
                "it stalled, and was silent for {} seconds.\n{}",
                silence.as_secs(),
                self.latest_output()
            ))),
        }
    }

    fn latest_output(&self) -> String {
        last_lines(&lock(self.updates).latest_output())
    }

    /// Returns whether the request was allowed. If it was not, the turn is cancelled, and every
    /// later request in that turn is denied too.
    async fn answer_permission(
        &self,
        pending: PendingPermission,
        is_cancelled: bool,
    ) -> ConversationResult<bool> {
        let PendingPermission {
            actions,
            request,
            responder,
        } = pending;
        let decision = if is_cancelled {
            PermissionDecision::Deny
        } else {
            self.decide(actions).await
        };

        let is_allowed = decision == PermissionDecision::Allow;
        let outcome = if is_allowed {
            // After "always allow" the agent would stop asking, so that is never chosen.
            let allow_once = request
                .options
                .iter()
                .find(|option| option.kind == PermissionOptionKind::AllowOnce)
                .ok_or_else(|| {
                    CodingAgentError::Failed("it offered no way to allow a call just once".into())
                })?;
            let selected = SelectedPermissionOutcome::new(allow_once.option_id.clone());
            RequestPermissionOutcome::Selected(selected)
        } else {
            self.agent
                .send_notification(CancelNotification::new(request.session_id))?;
            RequestPermissionOutcome::Cancelled
        };
        responder.respond(RequestPermissionResponse::new(outcome))?;
        Ok(is_allowed)
    }

    async fn decide(&self, actions: Vec<PermissionRequest>) -> PermissionDecision {
        if actions.is_empty() {
            return PermissionDecision::Allow;
        }
        self.events
            .request(|responder| CodingAgentEvent::PermissionRequested(actions, responder))
            .await
    }
}

/// An image that is left out is not lost, since the prompt's text names its file.
async fn content_blocks(prompt: Prompt, accepts_images: bool) -> Vec<ContentBlock> {
    let mut blocks = vec![prompt.text.into()];
    if !accepts_images {
        return blocks;
    }
    for image in prompt.images {
        if let Ok(bytes) = tokio::fs::read(&image.file).await {
            let data = base64::engine::general_purpose::STANDARD.encode(bytes);
            let content = ImageContent::new(data, image.media_type);
            blocks.push(ContentBlock::Image(content));
        }
    }
    blocks
}
