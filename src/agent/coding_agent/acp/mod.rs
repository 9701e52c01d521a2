//! Drives an agent over the Agent Client Protocol (ACP), version 1.
//!
//! This file starts the agent and handles the messages that it sends. [`Conversation`] opens a
//! session and sends the prompts.

mod conversation;
mod mode;
mod model;
mod permissions;
mod pipes;
mod session;
mod stall;
mod updates;

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    EnvVariable, McpServer, McpServerStdio, PermissionOptionKind, RequestPermissionRequest,
    RequestPermissionResponse, SessionNotification, SessionUpdate,
};
use agent_client_protocol::{
    Client, Error, ErrorCode, UntypedMessage, on_receive_notification, on_receive_request,
};
use tokio::sync::mpsc;

use self::conversation::Conversation;
use self::stall::StallDetector;
use self::updates::UpdateTracker;
use super::process::{SIGNED_OUT, SpawnedAgent};
use super::{
    CodingAgentError, CodingAgentLaunch, EventSender, MAX_QUEUED_EVENTS, PermissionRequest,
};
use crate::agent::mcp::tool_server::{self, ToolHandler, ToolServer};
use crate::base::lock;
use crate::base::text::truncate_end;
use crate::host::sandbox::own_binary;

/// How the gateway introduces itself, as an ACP client and as an MCP server.
const GATEWAY_NAME: &str = "botfleet";
/// Cursor sends these notifications as requests, and continues whatever the answer is.
const IGNORED_REQUESTS: [&str; 3] = [
    "cursor/update_todos",
    "cursor/task",
    "cursor/generate_image",
];
const MAX_QUOTED_METHOD_CHARS: usize = 80;

/// A request for permission that waits for its answer.
struct PendingPermission {
    /// Empty for a call of one of the gateway's tools, which is checked when it arrives.
    actions: Vec<PermissionRequest>,
    request: RequestPermissionRequest,
    responder: Responder<RequestPermissionResponse>,
}

/// Why a conversation ended.
enum ConversationError {
    /// The connection is gone. The process's exit code and output say why.
    Disconnected,
    Agent(CodingAgentError),
}

type ConversationResult<T> = Result<T, ConversationError>;

impl From<CodingAgentError> for ConversationError {
    fn from(error: CodingAgentError) -> Self {
        Self::Agent(error)
    }
}

impl From<Error> for ConversationError {
    fn from(error: Error) -> Self {
        if is_disconnection(&error) {
            return Self::Disconnected;
        }

        let data = error.data.as_ref().map(ToString::to_string);
        let message = format!("{} {}", error.message, data.unwrap_or_default());
        if error.code == ErrorCode::AUTH_REQUIRED || SIGNED_OUT.is_match(&message) {
            CodingAgentError::SignedOut(message).into()
        } else {
            CodingAgentError::Failed(format!("it failed: {message}")).into()
        }
    }
}

fn is_disconnection(error: &Error) -> bool {
    agent_client_protocol::is_incoming_transport_closed(error)
        || agent_client_protocol::is_connection_terminated(error)
}

pub(super) async fn run(
    launch: &CodingAgentLaunch<'_>,
    events: &EventSender,
) -> Result<Infallible, CodingAgentError> {
    let stall_detector = Arc::new(StallDetector::new());
    let handler = tool_handler(events.clone(), stall_detector.clone());
    let tool_server = ToolServer::start(&launch.tools, handler).await?;
    let mcp_servers = vec![relay_to(&tool_server)?];

    let ask_mode = launch.ask_mode().await?;
    let arguments = launch.runtime.arguments.clone();
    let SpawnedAgent {
        stdin,
        stdout,
        process,
    } = launch
        .spawn(arguments, ask_mode.env.clone(), Some(tool_server.port))
        .await?;

    let (error_sender, mut errors) = mpsc::channel(1);
    let (permission_sender, mut permissions) = mpsc::channel(MAX_QUEUED_EVENTS);
    let updates = Mutex::new(UpdateTracker::new(launch.refusals.clone()));
    let handlers = Handlers {
        launch,
        events,
        updates: &updates,
        stall_detector: &stall_detector,
        permissions: permission_sender,
        errors: error_sender.clone(),
    };
    let client = Client
        .v1()
        .on_receive_notification(
            async |notification: SessionNotification, _| {
                handlers.on_update(notification.update);
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async |request: RequestPermissionRequest, responder, _| {
                handlers.on_permission_request(request, responder);
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: UntypedMessage, responder: Responder, _| {
                handlers.on_unknown_request(request.method());
                responder.respond_with_error(Error::method_not_found())
            },
            on_receive_request!(),
        );

    let transport = pipes::transport(stdin, stdout, error_sender);
    let connection = client.connect_with(transport, async |agent| {
        let conversation = Conversation {
            launch,
            events,
            agent,
            updates: &updates,
            ask_mode: &ask_mode,
            stall_detector: &stall_detector,
        };
        Ok(conversation.run(mcp_servers, &mut permissions).await)
    });

    // An error from a handler or from the transport is the cause of whatever the conversation saw.
    let error = tokio::select! {
        biased;
        error = errors.recv() => error,
        result = connection => match result {
            Ok(Err(ConversationError::Agent(error))) => Some(errors.try_recv().unwrap_or(error)),
            _ => errors.try_recv().ok(),
        },
    };
    match error {
        Some(error) => Err(error),
        None => Err(process.into_error("").await),
    }
}

/// Turns the agent's MCP calls into events.
fn tool_handler(events: EventSender, stall_detector: Arc<StallDetector>) -> ToolHandler {
    Arc::new(move |name, arguments| {
        let events = events.clone();
        let stall_detector = stall_detector.clone();
        Box::pin(async move {
            let _pause = stall_detector.pause();
            events.call_tool(name, arguments).await
        })
    })
}

/// The MCP server that the agent is told to start: this binary, as a relay to `tool_server`.
fn relay_to(tool_server: &ToolServer) -> Result<McpServer, CodingAgentError> {
    let ticket = EnvVariable::new(tool_server::TICKET_VARIABLE, &tool_server.ticket);
    let relay = McpServerStdio::new(GATEWAY_NAME, own_binary()?)
        .args(vec![tool_server::RELAY_SUBCOMMAND.into()])
        .env(vec![ticket]);
    Ok(McpServer::Stdio(relay))
}

/// Handles the messages that the agent sends. No handler waits, since that would hold up the
/// connection.
struct Handlers<'a> {
    launch: &'a CodingAgentLaunch<'a>,
    events: &'a EventSender,
    updates: &'a Mutex<UpdateTracker>,
    stall_detector: &'a StallDetector,
    permissions: mpsc::Sender<PendingPermission>,
    errors: mpsc::Sender<CodingAgentError>,
}

impl Handlers<'_> {
    fn on_update(&self, update: SessionUpdate) {
        self.stall_detector.record_activity();
        match lock(self.updates).apply(update) {
            Ok(events) => {
                for event in events {
                    self.events.try_send(event);
                }
            }
            Err(error) => self.fail(error),
        }
    }

    fn on_permission_request(
        &self,
        request: RequestPermissionRequest,
        responder: Responder<RequestPermissionResponse>,
    ) {
        // Several ways to say yes are the answers to a question.
        let allow_options = request
            .options
            .iter()
            .filter(|option| option.kind == PermissionOptionKind::AllowOnce);
        let mut actions = if allow_options.count() > 1 {
            vec![PermissionRequest::Choice]
        } else {
            let gateway_tools: Vec<_> = self.launch.tools.iter().map(|tool| &*tool.name).collect();
            lock(self.updates).requested_actions(request.tool_call.clone(), &gateway_tools)
        };
        actions.retain(|action| match action {
            PermissionRequest::Write(path) => !self.launch.is_call_file(path),
            _ => true,
        });

        let queued = self.permissions.try_send(PendingPermission {
            actions,
            request,
            responder,
        });
        if queued.is_err() {
            self.fail(CodingAgentError::Failed(
                "it asked for too many permissions at once".into(),
            ));
        }
    }

    fn on_unknown_request(&self, method: &str) {
        if !IGNORED_REQUESTS.contains(&method.trim_start_matches('_')) {
            let name = truncate_end(method, MAX_QUOTED_METHOD_CHARS);
            self.fail(CodingAgentError::Failed(format!(
                "it sent `{name}`, a request that botfleet cannot answer"
            )));
        }
    }

    fn fail(&self, error: CodingAgentError) {
        // The channel holds one error, and only the first is reported.
        let _ = self.errors.try_send(error);
    }
}
