//! A stage that a coding agent does. It runs its own loop; the gateway prompts it, judges its calls
//! and keeps the clock.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::history::{self, Session};
use super::tool::{ToolEffect, ToolResult};
use super::{
    Agent, Failure, History, Interruption, MAX_REFUSALS, Notice, Reply, RunError, RunResult,
    SUBMIT_REMINDER, Speech, permits,
};
use crate::agent::coding_agent::{
    AttentionReason, CodingAgentError, CodingAgentEvent, CodingAgentLaunch, HostRefusals,
    PermissionDecision, PermissionRequest, Prompt,
};
use crate::base::secret::redact;
use crate::base::text::{truncate_end, truncate_middle};
use crate::base::{lock, random};
use crate::config::{Network, Runtime, RuntimeKind, Spend, TaskId};
use crate::host::workspace;
use crate::model::{AssistantMessage, Message, ToolCall};
use crate::store::{self};

const MAX_PROMPTS: usize = 30;
const MAX_CALLS: usize = 2000;
const MAX_NOTICES: usize = 5;
const CHARGE_EVERY: Duration = Duration::from_secs(5);
const LONGEST_ANSWER: usize = 4000;
const ENGINE: &str = "# How you work here\nYou do this stage with your own tools, in the current \
                      folder. Where the instructions name `terminal`, `read_file`, `write_file` \
                      or `patch`, use yours. The gateway's tools come from `botfleet`, and only \
                      they end the stage. Do not commit, since the gateway does. Nobody can \
                      answer a question or approve a plan, except through task_block.";
const INTERRUPTED: &str = "Your work on this stage was interrupted. The folder is as you left it: \
                           look at what is done, repeat no command blindly, and go on.";
const NEW_HOSTS: &str =
    "A lead has allowed hosts that the sandbox refused to one of your commands, so run that again.";
const NO_CHOICES: &str =
    "Nobody has seen your question. Decide it yourself, or ask it with task_block.";
const PROMPTED: &str = "(The agent was prompted)";
const GO_ON: &str = "Go on with the stage.";

struct Hosting<'a> {
    agent: &'a Agent<'a>,
    runtime: &'a Runtime,
    history: &'a mut History,
    /// The names of the gateway's tools that it may call.
    offered: Vec<String>,
    /// What it has yet to be told.
    news: Vec<String>,
    /// A call that a lead allowed while the agent was not running. It may make it once.
    granted: Option<(String, String)>,
    worked: Duration,
    charged: Duration,
    prompts: usize,
    calls: usize,
    refusals: usize,
    notices: usize,
    was_reminded: bool,
    has_called: bool,
    refused_hosts: HostRefusals,
    told_of_hosts: Vec<String>,
}

/// Ends the hosting of a coding agent, from however deep within it.
enum Exit {
    Replied(Reply),
    Error(RunError),
}

impl<E: Into<RunError>> From<E> for Exit {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

/// `Ok` means that the stage goes on.
type Flow<T> = Result<T, Exit>;

fn failed<T>(failure: Failure) -> Flow<T> {
    Err(failure.into())
}

impl Agent<'_> {
    pub(super) async fn host(
        &self,
        runtime: &Arc<Runtime>,
        history: &mut History,
    ) -> RunResult<Reply> {
        let Err(exit) = self.host_until_exit(runtime, history).await;
        match exit {
            Exit::Replied(reply) => Ok(reply),
            Exit::Error(error) => Err(error),
        }
    }

    async fn host_until_exit(
        &self,
        runtime: &Arc<Runtime>,
        history: &mut History,
    ) -> Flow<Infallible> {
        if self.network().await? == Network::Off {
            let problem =
                "it needs the network, which `network = false` in fleet.toml does not allow".into();
            return failed(Failure::CodingAgent(
                runtime.name.clone(),
                CodingAgentError::Failed(problem),
            ));
        }
        let offered: Vec<_> = self
            .instructions
            .tools
            .iter()
            .filter(|tool| !permits::REPLACED.contains(&&*tool.spec().name))
            .cloned()
            .collect();
        let specs: Vec<_> = offered.iter().map(|tool| tool.spec()).collect();
        let mut agent = self.clone();
        agent.instructions.system_prompt += &format!("\n\n{ENGINE}");
        agent.instructions.tools = offered.clone();
        agent
            .instructions
            .tools
            .extend(permits::for_rights_of(&self.instructions.tools));
        if let Ok(tools) = serde_json::value::to_raw_value(&specs) {
            history.use_prompt(history::Prompt {
                model: runtime.name.clone(),
                system: agent.instructions.system_prompt.clone(),
                tools,
            });
        }
        let (
            news,
            granted,
            worked,
            charged,
            prompts,
            calls,
            refusals,
            notices,
            was_reminded,
            has_called,
        ) = Default::default();
        let offered = offered
            .iter()
            .map(|tool| tool.spec().name.clone())
            .collect();
        let mut hosting = Hosting {
            agent: &agent,
            runtime,
            history,
            offered,
            news,
            granted,
            worked,
            charged,
            prompts,
            calls,
            refusals,
            notices,
            was_reminded,
            has_called,
            refused_hosts: HostRefusals::default(),
            told_of_hosts: Vec::new(),
        };
        hosting.take_up().await?;
        loop {
            let session = hosting
                .history
                .session()
                .filter(|session| session.runtime == runtime.name);
            let launch = CodingAgentLaunch {
                runtime,
                sandbox: &self.services.sandbox,
                harness: &self.context.config.harness,
                workspace: &self.environment.workspace,
                readable: [
                    self.environment.workspace.readable(),
                    &self.environment.extra_readable,
                ]
                .concat(),
                cache: self.environment.package_cache.clone(),
                private_folder: self.private_folder(runtime),
                credentials: self.environment.credentials.clone(),
                session: session.map(|session| session.id.clone()),
                tmux_socket: self.tmux_socket(),
                tools: specs.clone(),
                network: self.network().await?,
                refusals: hosting.refused_hosts.clone(),
            };
            let network = launch.network.clone();
            launch.run(|events| hosting.attend(events, network)).await?;
        }
    }

    /// Beside the workspace, so that it goes with the task's files. Each bot has its own, so that a
    /// reviewer neither reads the author's session nor obeys settings that the author has left.
    fn private_folder(&self, runtime: &Runtime) -> PathBuf {
        let owner =
            workspace::sha256_hex(format!("{}\n{}", self.context.bot, runtime.name).as_bytes());
        self.environment
            .workspace
            .root()
            .with_file_name(format!("agent-{owner:.12}"))
    }

    fn tmux_socket(&self) -> PathBuf {
        let task = self
            .context
            .assignment
            .as_ref()
            .map_or(TaskId::default(), |assignment| assignment.task);
        self.context.config.home.join(format!("data/tmux/{task}"))
    }
}

impl Hosting<'_> {
    /// Settles what the last run left open, before the agent is started.
    async fn take_up(&mut self) -> Flow<()> {
        let agent = self.agent;
        lock(&agent.context.progress).heard = self.history.cursor();
        // A prompt may fail on its way, so only what the agent has reacted to counts as heard.
        let is_its_own = |message: &&Message| matches!(message, Message::Assistant(said) if said.text != PROMPTED);
        if self
            .history
            .messages()
            .iter()
            .any(|message| matches!(message, Message::Assistant(_)))
        {
            let unheard = self
                .history
                .messages()
                .iter()
                .skip(1)
                .rev()
                .take_while(|message| !is_its_own(message));
            let unheard: Vec<_> = unheard
                .filter_map(|it| {
                    if let Message::User { text, .. } = it {
                        Some(text.clone())
                    } else {
                        None
                    }
                })
                .collect();
            self.news.extend(
                [INTERRUPTED.into()]
                    .into_iter()
                    .chain(unheard.into_iter().rev()),
            );
        }
        if let Some(call) = self.history.open_calls().first().cloned() {
            let is_a_permit = !self.offered.contains(&call.name);
            match Box::pin(agent.answer_next_calls(self.history)).await {
                Ok(answered) if is_a_permit && matches!(answered[..], [(_, false)]) => {
                    let subject = permits::subject_of(&call.arguments);
                    self.news.push(format!(
                        "A lead has allowed this, and it has not been done yet:\n{subject}"
                    ));
                    self.granted = Some((call.name, call.arguments));
                }
                Ok(answered)
                    if agent.effect_of(&call) == Some(ToolEffect::Concludes)
                        && matches!(answered[..], [(_, false)]) =>
                {
                    return Err(Exit::Replied(Reply::Submitted));
                }
                Ok(_) => self.news.push(format!(
                    "Your call of {} ended so: {}",
                    call.name,
                    self.last_result()
                )),
                // Its question was withdrawn.
                Err(RunError::Interrupted(Interruption::Stopped)) => {}
                Err(other) => return Err(other.into()),
            }
            self.history.cancel_open_calls();
        }
        agent.check_budget().await?;
        let is_disposable = agent.environment.is_disposable;
        let ready = agent.on_files(move |files| match is_disposable {
            true => files.ensure_exists(),
            false => files.checkpoint("before a coding agent's run").map(drop),
        });
        ready
            .await
            .or_else(|problem| self.fail(CodingAgentError::Failed(problem)))
    }

    fn fail<T>(&self, fault: CodingAgentError) -> Flow<T> {
        failed(Failure::CodingAgent(self.runtime.name.clone(), fault))
    }

    /// The stage ends by an interruption. This returns only if the agent is to be started again, on
    /// a wider `network`.
    async fn attend(
        &mut self,
        mut events: mpsc::Receiver<CodingAgentEvent>,
        network: Network,
    ) -> Flow<()> {
        loop {
            let (began, left) = (
                Instant::now(),
                self.runtime.timeout.saturating_sub(self.worked),
            );
            let event = timeout_at(began + left.min(CHARGE_EVERY), events.recv())
                .await
                .ok()
                .flatten();
            self.worked += began.elapsed();
            if self.worked >= self.runtime.timeout {
                self.charge_for_time();
                return self.fail(CodingAgentError::TimedOut(self.runtime.timeout));
            }
            if self.worked >= self.charged + CHARGE_EVERY
                || matches!(
                    event,
                    Some(
                        CodingAgentEvent::PermissionRequested(..) | CodingAgentEvent::Ready { .. }
                    )
                )
            {
                self.charge_for_time();
                self.agent.check_budget().await?;
                self.agent.save(self.history).await?;
            }
            // A receiver is gone only if the agent is, and its fault comes next.
            match event {
                None => {}
                Some(CodingAgentEvent::Ready {
                    last_reply: said,
                    has_history: remembers,
                    prompt,
                }) => drop(prompt.send(self.next_prompt(said, remembers).await?)),
                Some(CodingAgentEvent::PermissionRequested(wishes, permit)) => {
                    drop(permit.send(self.weigh(wishes).await?))
                }
                Some(CodingAgentEvent::ToolCall(name, arguments, answer)) => {
                    drop(answer.send(self.serve(name, arguments).await?))
                }
                Some(CodingAgentEvent::SessionStarted(id)) => {
                    self.history.set_session(Some(Session {
                        runtime: self.runtime.name.clone(),
                        id: truncate_end(&id, 256),
                        cost: 0,
                    }));
                    self.agent.save(self.history).await?;
                }
                Some(CodingAgentEvent::Step(step)) => {
                    lock(&self.agent.context.progress).step = redact(&step)
                        .lines()
                        .next()
                        .map(|line| truncate_end(line, 80));
                }
                Some(CodingAgentEvent::HostsRefused(hosts)) => {
                    let note = self.agent.note_refused_hosts(&hosts, true).await?;
                    Box::pin(self.agent.ask_about_hosts(self.history.position())).await?;
                    if self.agent.network().await? != network {
                        self.news.push(format!("{INTERRUPTED} {NEW_HOSTS}"));
                        return Ok(());
                    }
                    // News costs the agent its next call, so it is not told the same twice.
                    if !self.told_of_hosts.contains(&note) {
                        self.told_of_hosts.push(note.clone());
                        self.news.push(note);
                    }
                }
                Some(CodingAgentEvent::Cost(total)) => {
                    self.charge_cost(Spend::to_millionths(total))
                }
                Some(CodingAgentEvent::NeedsAttention(attention, pane)) => {
                    self.call_a_person(attention, &pane).await?
                }
                Some(CodingAgentEvent::Failed(fault)) => {
                    // It may be the stored session that breaks it, and would again.
                    if self.prompts == 0 && matches!(fault, CodingAgentError::Failed(_)) {
                        self.history.set_session(None);
                        self.agent.save(self.history).await?;
                    }
                    return self.fail(fault);
                }
            }
        }
    }

    fn charge_for_time(&mut self) {
        let minutes =
            (self.worked - std::mem::replace(&mut self.charged, self.worked)).as_secs_f64() / 60.0;
        let tokens = (minutes * self.runtime.tokens_per_minute as f64).round() as u64;
        self.agent
            .context
            .meter
            .charge(&self.runtime.name, Spend { tokens, cost: 0 });
    }

    fn charge_cost(&mut self, total: u64) {
        let Some(session) = self.history.session().cloned() else {
            return;
        };
        // Some agents count from nothing again in a resumed session.
        let cost = total.checked_sub(session.cost).unwrap_or(total);
        self.agent
            .context
            .meter
            .charge(&self.runtime.name, Spend { tokens: 0, cost });
        self.history.set_session(Some(Session {
            cost: total,
            ..session
        }));
    }

    /// Takes in what people have added to the work order.
    async fn listen(&mut self) -> store::Result<()> {
        let Some(steering) = self.agent.steering else {
            return Ok(());
        };
        if let Some((news, cursor)) = steering.since(self.history.cursor()).await? {
            if let Message::User { text, .. } = &news {
                self.news.push(text.clone());
            }
            self.history.hear(news, cursor);
            self.refusals = 0;
        }
        Ok(())
    }

    /// Whatever asks for them is about to hand them to the agent.
    fn take_news(&mut self) -> Vec<String> {
        lock(&self.agent.context.progress).heard = self.history.cursor();
        std::mem::take(&mut self.news)
    }

    async fn next_prompt(&mut self, said: String, remembers: bool) -> Flow<Prompt> {
        let said = truncate_middle(redact(&said).trim(), LONGEST_ANSWER);
        if self.prompts > 0 && !said.is_empty() {
            self.record(said.clone(), Vec::new());
        }
        self.listen().await?;
        let has_just_stopped =
            self.prompts > 0 && self.news.is_empty() && !std::mem::take(&mut self.has_called);
        if has_just_stopped && std::mem::replace(&mut self.was_reminded, true) {
            // Some agents report an unreachable model as if they had said it.
            let text = said + &self.refused_hosts.failure_hint(self.runtime);
            return Err(Exit::Replied(Reply::Spoke(Speech {
                text,
                fallback: None,
                cut_off: false,
            })));
        }
        self.prompts += 1;
        if self.prompts > MAX_PROMPTS {
            return failed(Failure::TooManySteps);
        }
        let (mut parts, mut images, mut news) = (Vec::new(), Vec::new(), self.take_news());
        if !remembers {
            parts.push(self.agent.instructions.system_prompt.clone());
            for message in self.history.messages() {
                if let Message::User {
                    text,
                    images: shown,
                } = message
                {
                    news.retain(|it| it != text);
                    parts.push(text.clone());
                    images.extend(shown.iter().cloned());
                }
            }
            if self.prompts > 1 {
                parts.push(format!("{INTERRUPTED} Your last words were:\n{said}"));
            }
        }
        parts.append(&mut news);
        parts.extend(
            has_just_stopped
                .then(|| SUBMIT_REMINDER.into())
                .or(parts.is_empty().then(|| GO_ON.into())),
        );
        self.record(PROMPTED.into(), Vec::new());
        self.agent.save(self.history).await?;
        Ok(Prompt {
            text: parts.join("\n\n"),
            images,
        })
    }

    fn record(&mut self, text: String, calls: Vec<ToolCall>) {
        self.history.push(Message::Assistant(AssistantMessage {
            text,
            calls,
            model: self.runtime.name.clone(),
            ..AssistantMessage::default()
        }));
    }

    fn last_result(&self) -> String {
        if let Some(Message::ToolResult { text, .. }) = self.history.messages().last() {
            text.clone()
        } else {
            String::new()
        }
    }

    async fn through_the_gate(&mut self, name: String, arguments: &str) -> Flow<ToolResult> {
        self.calls += 1;
        if self.calls > MAX_CALLS {
            return failed(Failure::TooManySteps);
        }
        let mut call = ToolCall::new(format!("call_{}", random::id()), name, arguments.into());
        call.mask_secrets();
        self.record(String::new(), vec![call]);
        let answered = Box::pin(self.agent.answer_next_calls(self.history)).await?;
        Ok(if answered.iter().any(|(_, failed)| *failed) {
            Err(self.last_result())
        } else {
            Ok(self.last_result())
        })
    }

    async fn weigh(&mut self, wishes: Vec<PermissionRequest>) -> Flow<PermissionDecision> {
        self.listen().await?;
        if !self.news.is_empty() {
            self.news.push(
                "Your last call was put off so that you could read this. Make it again if it \
                 still fits."
                    .into(),
            );
            return Ok(PermissionDecision::Deny);
        }
        for wish in wishes {
            let Some(call) = permits::call_for(wish, self.agent.environment.workspace.root())
            else {
                self.news.push(NO_CHOICES.into());
                return Ok(PermissionDecision::Deny);
            };
            if self.granted.take_if(|granted| *granted == call).is_some() {
                continue;
            }
            if let Err(problem) = self.through_the_gate(call.0, &call.1).await? {
                let subject = truncate_end(&redact(&permits::subject_of(&call.1)), 200);
                self.news.push(format!(
                    "The gateway did not let you do this: {subject}\n{problem}"
                ));
                return Ok(PermissionDecision::Deny);
            }
        }
        Ok(PermissionDecision::Allow)
    }

    async fn serve(&mut self, name: String, arguments: String) -> Flow<ToolResult> {
        self.has_called = true;
        let Some(tool) = self
            .agent
            .instructions
            .tools
            .iter()
            .find(|tool| tool.spec().name == name && self.offered.contains(&name))
        else {
            return Ok(Err(format!(
                "There is no such tool. The gateway's are: {}.",
                self.offered.join(", ")
            )));
        };
        let answer = self.through_the_gate(name, &arguments).await?;
        if tool.effect() == ToolEffect::Concludes {
            self.refusals += 1;
            match &answer {
                Ok(_) => {
                    self.charge_for_time();
                    return Err(Exit::Replied(Reply::Submitted));
                }
                Err(problem) if self.refusals == MAX_REFUSALS => {
                    return failed(Failure::Refused(problem.clone()));
                }
                Err(_) => {}
            }
        }
        self.listen().await?;
        let news = self.take_news();
        let with_news = |text| {
            [text]
                .into_iter()
                .chain(news.iter().cloned())
                .collect::<Vec<_>>()
                .join("\n\n")
        };
        Ok(answer.map(with_news).map_err(with_news))
    }

    async fn call_a_person(&mut self, attention: AttentionReason, screen: &str) -> Flow<()> {
        self.notices += 1;
        if self.notices > MAX_NOTICES {
            return Ok(());
        }
        let agent = self.agent;
        let runtime = self.runtime;

        let mut attach_command = None;
        if runtime.kind == RuntimeKind::Tmux {
            let socket = agent.tmux_socket().display().to_string();
            let socket = shlex::try_quote(&socket).unwrap_or_default();
            attach_command = Some(format!("tmux -S {socket} attach"));
        }
        let attach_command = attach_command.as_deref();

        let notify = agent.transact(|mut transaction| async move {
            let notice = Notice::CodingAgentWaits {
                runtime: &runtime.name,
                attention,
                attach_command,
                screen,
            };
            agent
                .services
                .notifier
                .notify(&mut transaction, agent, notice);
            transaction.commit().await
        });
        Ok(notify.await?)
    }
}
