//! The Agent Client Protocol, version 1, as a client.

mod model;
mod news;
mod pipes;

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AuthenticateRequest, CancelNotification, ContentBlock, EnvVariable, ImageContent, Implementation,
    InitializeRequest, LoadSessionRequest, McpServer, McpServerStdio, NewSessionRequest, PermissionOptionKind,
    PromptRequest, RequestPermissionOutcome, RequestPermissionRequest, RequestPermissionResponse, ResumeSessionRequest,
    SelectedPermissionOutcome, SessionConfigOption, SessionId, SessionNotification, StopReason,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{
    Agent, Client, Error, ErrorCode, UntypedMessage, on_receive_notification, on_receive_request,
};
use base64::Engine;
use tokio::sync::mpsc;

use self::news::News;
use super::process::{SIGNED_OUT, Started};
use super::{Event, Fault, Host, Launch, MOST_WAITING_EVENTS, Permit, Prompt, START_TIMEOUT, Wish};
use crate::base::lock;
use crate::base::text::head;
use crate::mcp::offer::{self, Offer};
use crate::sandbox::own_binary;

const SERVER: &str = "botfleet";
/// Cursor sends these as requests, and goes on whatever the answer.
const MERE_NEWS: [&str; 3] = ["cursor/update_todos", "cursor/task", "cursor/generate_image"];

/// No wishes stand for a call of the gateway's own tools, which is judged when it arrives.
type Asked = (Vec<Wish>, RequestPermissionRequest, Responder<RequestPermissionResponse>);

struct Talk<'a> {
    launch: &'a Launch<'a>,
    host: &'a Host,
    agent: ConnectionTo<Agent>,
    news: &'a Mutex<News>,
}

struct Opened {
    session: SessionId,
    options: Vec<SessionConfigOption>,
    remembers: bool,
    sees_images: bool,
}

/// `Err(None)` if the connection is gone, which the process then explains.
type Talked<T> = Result<T, Option<Fault>>;

pub(super) async fn drive(launch: &Launch<'_>, host: &Host) -> Result<Infallible, Fault> {
    let caller = host.clone();
    let answerer: offer::Answerer = Arc::new(move |name, arguments| {
        let host = caller.clone();
        Box::pin(async move { host.ask(|answer| Event::Call(name, arguments, answer)).await })
    });
    let offer = Offer::open(&launch.tools, answerer).await?;
    let server = McpServerStdio::new(SERVER, own_binary()?).args(vec![offer::SUBCOMMAND.into()]);
    let servers = vec![McpServer::Stdio(server.env(vec![EnvVariable::new(offer::VARIABLE, &offer.ticket)]))];

    let Started { stdin, stdout, life } = launch.start(launch.runtime.arguments.clone()).await?;
    let ((alarm, mut alarms), (asks, mut asked)) = (mpsc::channel(1), mpsc::channel(MOST_WAITING_EVENTS));
    let (news, raise) = (Mutex::new(News::default()), |fault| drop(alarm.try_send(fault)));
    let offered: Vec<_> = launch.tools.iter().map(|tool| tool.name.as_str()).collect();
    let client = (Client.v1())
        .on_receive_notification(
            async |told: SessionNotification, _| {
                match lock(&news).take(told.update) {
                    Ok(events) => events.into_iter().for_each(|event| host.mention(event)),
                    Err(fault) => raise(fault),
                }
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async |request: RequestPermissionRequest, responder, _| {
                let answers = request.options.iter().filter(|option| option.kind == PermissionOptionKind::AllowOnce);
                let wishes = match answers.count() {
                    0 | 1 => lock(&news).wishes(request.tool_call.clone(), &offered),
                    _ => vec![Wish::Choice],
                };
                if asks.try_send((wishes, request, responder)).is_err() {
                    raise(Fault::Broken("it asked for too many permissions at once".into()));
                }
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: UntypedMessage, responder: Responder, _| {
                if !MERE_NEWS.contains(&request.method().trim_start_matches('_')) {
                    let name = head(request.method(), 80);
                    raise(Fault::Broken(format!("it sent `{name}`, a request that botfleet cannot answer")));
                }
                responder.respond_with_error(Error::method_not_found())
            },
            on_receive_request!(),
        );
    let talking = client.connect_with(pipes::lines(stdin, stdout, alarm.clone()), async |agent| {
        Ok(Talk { launch, host, agent, news: &news }.hold(servers, &mut asked).await)
    });
    let fault = tokio::select! {
        biased;
        fault = alarms.recv() => fault,
        talked = talking => alarms.try_recv().ok().or(talked.ok().and_then(Result::err).flatten()),
    };
    Err(match fault {
        Some(fault) => fault,
        None => life.ending("").await,
    })
}

fn explain(error: Error) -> Option<Fault> {
    if agent_client_protocol::is_incoming_transport_closed(&error)
        || agent_client_protocol::is_connection_terminated(&error)
    {
        return None;
    }
    let words = format!("{} {}", error.message, error.data.as_ref().map(ToString::to_string).unwrap_or_default());
    let is_signed_out = error.code == ErrorCode::AUTH_REQUIRED || SIGNED_OUT.is_match(&words);
    Some(if is_signed_out { Fault::SignedOut(words) } else { Fault::Broken(format!("it failed: {words}")) })
}

impl Talk<'_> {
    async fn hold(&self, servers: Vec<McpServer>, asked: &mut mpsc::Receiver<Asked>) -> Talked<Infallible> {
        let starting = async {
            let opened = self.open(servers).await?;
            self.choose_model(&opened).await.map(|()| opened)
        };
        let late = |_| Fault::Broken(format!("it did not answer over ACP within {} seconds", START_TIMEOUT.as_secs()));
        let Opened { session, mut remembers, sees_images, .. } =
            tokio::time::timeout(START_TIMEOUT, starting).await.map_err(late)??;
        // Loading a session replays all that was said in it.
        lock(self.news).said();
        let mut said = String::new();
        loop {
            let content = content(self.host.prompt(said, remembers).await, sees_images).await;
            lock(self.news).unreported = (!std::mem::replace(&mut remembers, true)).then(|| session.to_string());
            let turn = self.agent.send_request(PromptRequest::new(session.clone(), content)).block_task();
            let (mut turn, mut is_cancelled) = (Box::pin(turn), false);
            let stop = loop {
                tokio::select! {
                    ended = &mut turn => break ended.map_err(explain)?.stop_reason,
                    Some(asked) = asked.recv() => is_cancelled = !self.answer(asked, is_cancelled).await?,
                }
            };
            said = lock(self.news).said();
            if stop == StopReason::Refusal {
                return Err(Some(Fault::Broken(format!("it refused the work.\n{said}"))));
            }
        }
    }

    async fn open(&self, servers: Vec<McpServer>) -> Talked<Opened> {
        let hello = InitializeRequest::new(ProtocolVersion::V1)
            .client_info(Implementation::new(SERVER, env!("CARGO_PKG_VERSION")));
        let answer = self.agent.send_request(hello).block_task().await.map_err(explain)?;
        let (can, folder) = (answer.agent_capabilities, self.launch.workspace.root());
        let opened = |session, options: Option<_>, remembers| Opened {
            session,
            options: options.unwrap_or_default(),
            remembers,
            sees_images: can.prompt_capabilities.image,
        };
        if let Some(session) = self.launch.session.clone().map(SessionId::new) {
            let resumed = if can.session_capabilities.resume.is_some() {
                let request = ResumeSessionRequest::new(session.clone(), folder).mcp_servers(servers.clone());
                self.agent.send_request(request).block_task().await.map(|answer| answer.config_options).ok()
            } else if can.load_session {
                let request = LoadSessionRequest::new(session.clone(), folder).mcp_servers(servers.clone());
                self.agent.send_request(request).block_task().await.map(|answer| answer.config_options).ok()
            } else {
                None
            };
            // A session that names no models could be on any.
            if let Some(options) = resumed.filter(|options| options.is_some() || self.launch.runtime.model.is_none()) {
                return Ok(opened(session, options, true));
            }
        }
        let new = || self.agent.send_request(NewSessionRequest::new(folder).mcp_servers(servers.clone())).block_task();
        let answer = match (new().await, self.launch.runtime.authenticate) {
            (Err(error), Some(method)) if error.code == ErrorCode::AUTH_REQUIRED => {
                self.agent.send_request(AuthenticateRequest::new(method)).block_task().await.map_err(explain)?;
                new().await
            }
            (answer, _) => answer,
        };
        answer.map(|answer| opened(answer.session_id, answer.config_options, false)).map_err(explain)
    }

    /// Returns whether the turn goes on.
    async fn answer(&self, (wishes, request, responder): Asked, is_cancelled: bool) -> Talked<bool> {
        let is_given = !is_cancelled
            && (wishes.is_empty() || self.host.ask(|permit| Event::Wish(wishes, permit)).await == Permit::Given);
        // "Always" would be the end of its asking, so it is never chosen.
        let once = request.options.iter().find(|option| option.kind == PermissionOptionKind::AllowOnce);
        let outcome = match once {
            Some(once) if is_given => {
                RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(once.option_id.clone()))
            }
            None if is_given => return Err(Some(Fault::Broken("it offered no way to allow a call just once".into()))),
            _ => {
                self.agent.send_notification(CancelNotification::new(request.session_id)).map_err(explain)?;
                RequestPermissionOutcome::Cancelled
            }
        };
        responder.respond(RequestPermissionResponse::new(outcome)).map(|()| is_given).map_err(explain)
    }
}

async fn content(Prompt { text, images }: Prompt, sees_images: bool) -> Vec<ContentBlock> {
    let mut content = vec![text.into()];
    // The prompt also names their files.
    for image in images.into_iter().filter(|_| sees_images) {
        if let Ok(bytes) = tokio::fs::read(&image.file).await {
            let data = base64::engine::general_purpose::STANDARD.encode(bytes);
            content.push(ContentBlock::Image(ImageContent::new(data, image.media_type)));
        }
    }
    content
}
