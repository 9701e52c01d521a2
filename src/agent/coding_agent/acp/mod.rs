//! The Agent Client Protocol, version 1, as a client.

mod mode;
mod model;
mod news;
mod pipes;
mod stall;

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AuthenticateRequest, CancelNotification, ContentBlock, EnvVariable, ImageContent,
    Implementation, InitializeRequest, LoadSessionRequest, McpServer, McpServerStdio,
    NewSessionRequest, PermissionOptionKind, PromptRequest, RequestPermissionOutcome,
    RequestPermissionRequest, RequestPermissionResponse, ResumeSessionRequest,
    SelectedPermissionOutcome, SessionConfigOption, SessionId, SessionModeState,
    SessionNotification, StopReason,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{
    Agent, Client, Error, ErrorCode, JsonRpcRequest, UntypedMessage, on_receive_notification,
    on_receive_request,
};
use base64::Engine;
use tokio::sync::mpsc;

use self::news::News;
use self::stall::{Pulse, Silence};
use super::asking::Asking;
use super::process::{SIGNED_OUT, Started, last_lines};
use super::{
    Attention, Event, Fault, Host, Launch, MAX_WAITING_EVENTS, Permit, Prompt, START_TIMEOUT, Wish,
    mailbox,
};
use crate::agent::mcp::offer::{self, Offer};
use crate::base::lock;
use crate::base::text::head;
use crate::host::sandbox::own_binary;

const SERVER: &str = "botfleet";
/// Cursor sends these as requests, and goes on whatever the answer.
const MERE_NEWS: [&str; 3] = [
    "cursor/update_todos",
    "cursor/task",
    "cursor/generate_image",
];
const STALL_CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// No wishes stand for a call of the gateway's own tools, which is judged when it arrives.
type Asked = (
    Vec<Wish>,
    RequestPermissionRequest,
    Responder<RequestPermissionResponse>,
);

struct Talk<'a> {
    launch: &'a Launch<'a>,
    host: &'a Host,
    agent: ConnectionTo<Agent>,
    news: &'a Mutex<News>,
    asking: &'a Asking,
    pulse: &'a Pulse,
}

struct Opened {
    session: SessionId,
    options: Vec<SessionConfigOption>,
    modes: Option<SessionModeState>,
    remembers: bool,
    sees_images: bool,
}

/// `Err(None)` if the connection is gone, which the process then explains.
type Talked<T> = Result<T, Option<Fault>>;

pub(super) async fn drive(launch: &Launch<'_>, host: &Host) -> Result<Infallible, Fault> {
    let pulse = Arc::new(Pulse::new());
    let caller = (host.clone(), pulse.clone());
    let answerer: offer::Answerer = Arc::new(move |name, arguments| {
        let (host, pulse) = caller.clone();
        Box::pin(async move {
            let _answering = pulse.answering();
            host.ask(|answer| Event::Call(name, arguments, answer))
                .await
        })
    });
    let offer = Offer::open(&launch.tools, answerer).await?;
    let server = McpServerStdio::new(SERVER, own_binary()?).args(vec![offer::SUBCOMMAND.into()]);
    let servers = vec![McpServer::Stdio(
        server.env(vec![EnvVariable::new(offer::VARIABLE, &offer.ticket)]),
    )];

    let asking = launch.asking().await?;
    let Started {
        stdin,
        stdout,
        life,
    } = launch
        .start(
            launch.runtime.arguments.clone(),
            asking.env.clone(),
            Some(offer.port),
        )
        .await?;
    let ((alarm, mut alarms), (asks, mut asked)) =
        (mpsc::channel(1), mpsc::channel(MAX_WAITING_EVENTS));
    let (news, raise) = (Mutex::new(News::new(launch.refused.clone())), |fault| {
        drop(alarm.try_send(fault))
    });
    let offered: Vec<_> = launch.tools.iter().map(|tool| tool.name.as_str()).collect();
    let client = (Client.v1())
        .on_receive_notification(
            async |told: SessionNotification, _| {
                pulse.beat();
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
                let answers = request
                    .options
                    .iter()
                    .filter(|option| option.kind == PermissionOptionKind::AllowOnce);
                let mut wishes = match answers.count() {
                    0 | 1 => lock(&news).wishes(request.tool_call.clone(), &offered),
                    _ => vec![Wish::Choice],
                };
                wishes
                    .retain(|wish| !matches!(wish, Wish::Write(path) if launch.is_the_call(path)));
                if asks.try_send((wishes, request, responder)).is_err() {
                    raise(Fault::Broken(
                        "it asked for too many permissions at once".into(),
                    ));
                }
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: UntypedMessage, responder: Responder, _| {
                if !MERE_NEWS.contains(&request.method().trim_start_matches('_')) {
                    let name = head(request.method(), 80);
                    raise(Fault::Broken(format!(
                        "it sent `{name}`, a request that botfleet cannot answer"
                    )));
                }
                responder.respond_with_error(Error::method_not_found())
            },
            on_receive_request!(),
        );
    let talking = client.connect_with(pipes::lines(stdin, stdout, alarm.clone()), async |agent| {
        Ok(Talk {
            launch,
            host,
            agent,
            news: &news,
            asking: &asking,
            pulse: &pulse,
        }
        .hold(servers, &mut asked)
        .await)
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
    let words = format!(
        "{} {}",
        error.message,
        error
            .data
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default()
    );
    let is_signed_out = error.code == ErrorCode::AUTH_REQUIRED || SIGNED_OUT.is_match(&words);
    Some(if is_signed_out {
        Fault::SignedOut(words)
    } else {
        Fault::Broken(format!("it failed: {words}"))
    })
}

impl Talk<'_> {
    async fn hold(
        &self,
        servers: Vec<McpServer>,
        asked: &mut mpsc::Receiver<Asked>,
    ) -> Talked<Infallible> {
        let starting = async {
            let opened = self.open(servers).await?;
            self.choose_mode(&opened).await?;
            self.choose_model(&opened).await.map(|()| opened)
        };
        let late = |_| {
            Fault::Broken(format!(
                "it did not answer over ACP within {} seconds",
                START_TIMEOUT.as_secs()
            ))
        };
        let Opened {
            session,
            mut remembers,
            sees_images,
            ..
        } = tokio::time::timeout(START_TIMEOUT, starting)
            .await
            .map_err(late)??;
        // Loading a session replays all that was said in it.
        lock(self.news).end_turn();
        let mut said = String::new();
        // What follows the next prompt.
        let mut postscript = mailbox::fallback();
        loop {
            let mut prompt = self.host.prompt(said, remembers).await;
            prompt.text += &postscript;
            self.launch.post_tools().await?;
            lock(self.news).unreported =
                (!std::mem::replace(&mut remembers, true)).then(|| session.to_string());
            let stop = self
                .turn(
                    PromptRequest::new(session.clone(), content(prompt, sees_images).await),
                    asked,
                )
                .await?;
            said = lock(self.news).end_turn();
            if stop == StopReason::Refusal {
                return Err(Some(Fault::Broken(format!("it refused the work.\n{said}"))));
            }
            postscript = match self.launch.collect().await? {
                Some(call) => self.host.deliver(call).await,
                None => String::new(),
            };
        }
    }

    async fn turn(
        &self,
        prompt: PromptRequest,
        asked: &mut mpsc::Receiver<Asked>,
    ) -> Talked<StopReason> {
        let mut turn = Box::pin(self.agent.send_request(prompt).block_task());
        let mut is_cancelled = false;
        self.pulse.beat();
        loop {
            tokio::select! {
                ended = &mut turn => return Ok(ended.map_err(explain)?.stop_reason),
                Some(asked) = asked.recv() => {
                    let _answering = self.pulse.answering();
                    is_cancelled = !self.answer(asked, is_cancelled).await?;
                }
                () = tokio::time::sleep(STALL_CHECK_INTERVAL) => self.check_pulse().await?,
            }
        }
    }

    async fn check_pulse(&self) -> Result<(), Fault> {
        let runs_a_tool = lock(self.news).runs_a_tool();
        let last_words = || last_lines(&lock(self.news).last_words());
        match self.pulse.check(
            self.launch.runtime.stall,
            self.launch.harness.approval_timeout,
            runs_a_tool,
        ) {
            Silence::Tolerable => {}
            Silence::Stalled => {
                self.host
                    .tell(Event::Attention(Attention::Stalled, last_words()))
                    .await
            }
            Silence::Hopeless(silent) => {
                let seconds = silent.as_secs();
                return Err(Fault::Broken(format!(
                    "it stalled, and was silent for {seconds} seconds.\n{}",
                    last_words()
                )));
            }
        }
        Ok(())
    }

    async fn open(&self, servers: Vec<McpServer>) -> Talked<Opened> {
        let hello = InitializeRequest::new(ProtocolVersion::V1)
            .client_info(Implementation::new(SERVER, env!("CARGO_PKG_VERSION")));
        let answer = self
            .agent
            .send_request(hello)
            .block_task()
            .await
            .map_err(explain)?;
        let (can, folder) = (answer.agent_capabilities, self.launch.workspace.root());
        let meta = &self.asking.meta;
        let opened = |session, options: Option<_>, modes, remembers| Opened {
            session,
            options: options.unwrap_or_default(),
            modes,
            remembers,
            sees_images: can.prompt_capabilities.image,
        };
        if let Some(session) = self.launch.session.clone().map(SessionId::new) {
            let resumed = if can.session_capabilities.resume.is_some() {
                let request =
                    ResumeSessionRequest::new(session.clone(), folder).mcp_servers(servers.clone());
                let answer = self.signed_in(request.meta(meta.clone())).await?;
                answer
                    .map(|answer| (answer.config_options, answer.modes))
                    .ok()
            } else if can.load_session {
                let request =
                    LoadSessionRequest::new(session.clone(), folder).mcp_servers(servers.clone());
                let answer = self.signed_in(request.meta(meta.clone())).await?;
                answer
                    .map(|answer| (answer.config_options, answer.modes))
                    .ok()
            } else {
                None
            };
            // A session that names no models could be on any.
            if let Some((options, modes)) = resumed
                && (options.is_some() || self.launch.runtime.model.is_none())
            {
                return Ok(opened(session, options, modes, true));
            }
        }
        let request = NewSessionRequest::new(folder)
            .mcp_servers(servers)
            .meta(meta.clone());
        let answer = self.signed_in(request).await?.map_err(explain)?;
        Ok(opened(
            answer.session_id,
            answer.config_options,
            answer.modes,
            false,
        ))
    }

    /// Sends `request`, and once more if the agent first has to be told to use its login or its
    /// key.
    async fn signed_in<R: JsonRpcRequest + Clone>(
        &self,
        request: R,
    ) -> Talked<Result<R::Response, Error>> {
        let answer = self.agent.send_request(request.clone()).block_task().await;
        let needs_login = answer
            .as_ref()
            .is_err_and(|error| error.code == ErrorCode::AUTH_REQUIRED);
        let method = self
            .launch
            .runtime
            .preset
            .and_then(|preset| preset.authenticate);
        let (true, Some(method)) = (needs_login, method) else {
            return Ok(answer);
        };
        if let Err(error) = self
            .agent
            .send_request(AuthenticateRequest::new(method))
            .block_task()
            .await
        {
            return Err(explain(error.clone()).map(|_| Fault::SignedOut(error.message)));
        }
        Ok(self.agent.send_request(request).block_task().await)
    }

    /// Returns whether the turn goes on.
    async fn answer(
        &self,
        (wishes, request, responder): Asked,
        is_cancelled: bool,
    ) -> Talked<bool> {
        let is_given = !is_cancelled
            && (wishes.is_empty()
                || self.host.ask(|permit| Event::Wish(wishes, permit)).await == Permit::Given);
        // "Always" would be the end of its asking, so it is never chosen.
        let once = request
            .options
            .iter()
            .find(|option| option.kind == PermissionOptionKind::AllowOnce);
        let outcome = match once {
            Some(once) if is_given => RequestPermissionOutcome::Selected(
                SelectedPermissionOutcome::new(once.option_id.clone()),
            ),
            None if is_given => {
                return Err(Some(Fault::Broken(
                    "it offered no way to allow a call just once".into(),
                )));
            }
            _ => {
                self.agent
                    .send_notification(CancelNotification::new(request.session_id))
                    .map_err(explain)?;
                RequestPermissionOutcome::Cancelled
            }
        };
        responder
            .respond(RequestPermissionResponse::new(outcome))
            .map(|()| is_given)
            .map_err(explain)
    }
}

async fn content(Prompt { text, images }: Prompt, sees_images: bool) -> Vec<ContentBlock> {
    let mut content = vec![text.into()];
    // The prompt also names their files.
    for image in images.into_iter().filter(|_| sees_images) {
        if let Ok(bytes) = tokio::fs::read(&image.file).await {
            let data = base64::engine::general_purpose::STANDARD.encode(bytes);
            content.push(ContentBlock::Image(ImageContent::new(
                data,
                image.media_type,
            )));
        }
    }
    content
}
