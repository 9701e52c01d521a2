//! One turn of one bot: ask the model, run its tools, and ask again until it has spoken.

mod asking;
mod calls;
pub mod coding_agent;
mod compaction;
mod consent;
mod history;
mod hosting;
mod mandate;
pub mod mcp;
pub mod models;
mod network;
mod permits;
pub mod policy;
pub mod prompt;
mod sight;
mod speech;
pub mod tool;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;

pub use self::history::History;
pub use self::mandate::{Assignment, Mandate};
pub use self::speech::PASS;
use self::tool::{Nature, Post, Tool};
use crate::agent::coding_agent::Fault;
use crate::agent::policy::Audit;
use crate::base::http::Clients;
use crate::base::lock;
use crate::config::{Credentials, Env, Model, PersonId, Profile, Room, Runtime};
use crate::host::fetch::Web;
use crate::host::fetch::dial::Dialer;
use crate::host::sandbox::Sandbox;
use crate::host::workspace::Workspace;
use crate::model::ledger::Standing;
use crate::model::{self, Caller, Completion, Kind, Message, ToolCall};
use crate::store::{self, Store, Transaction, settle};

const MAX_STEPS: usize = 100;
const MAX_REPEATS: usize = 3;
const MAX_REFUSALS: usize = 3;
const LONGEST_RESULT: usize = 30_000;
/// Words beside a tool call that are shorter than this only announce it.
const SHORTEST_REMARK: usize = 200;
const REMINDER: &str =
    "A person addressed you and is waiting, so you cannot pass. Answer them, however briefly.";
const SUBMIT_REMINDER: &str = "Words alone do not end this stage, and nobody reads them. Finish \
                               the work and call this stage's tool, or call task_block if you \
                               cannot go on.";

/// The outside world, as all agents share it.
pub struct Services {
    pub store: Store,
    pub caller: Caller,
    pub audit: Audit,
    pub sandbox: Arc<Sandbox>,
    pub web: Web,
    pub dialer: Dialer,
}

impl Services {
    pub fn new(store: Store, clients: Arc<Clients>, home: &Path, env: &Env) -> Self {
        let sandbox = Arc::new(Sandbox::new(home, env.clone()));
        Self {
            store,
            caller: Caller(clients),
            audit: Audit::new(home),
            sandbox,
            web: Web::new(env),
            dialer: Dialer::new(env),
        }
    }
}

#[derive(Clone)]
pub struct Agent<'a> {
    pub services: &'a Services,
    pub mandate: &'a Mandate,
    pub profile: Arc<Profile>,
    pub model: Arc<Model>,
    /// If there is one, it does the turn in the model's place.
    pub runtime: Option<Arc<Runtime>>,
    pub room: Room,
    pub leads: Vec<PersonId>,
    /// The bot's name, and for a sub-agent the way down to it.
    pub name: String,
    /// 0 for the bot itself.
    pub depth: u8,
    pub system: String,
    pub tools: Vec<Arc<dyn Tool>>,
    pub workspace: Workspace,
    /// Where its commands keep downloaded packages.
    pub cache: PathBuf,
    /// What its commands can read besides.
    pub visible: Vec<PathBuf>,
    pub credentials: Credentials,
    /// Its folder is thrown away, so it needs no checkpoints.
    pub is_disposable: bool,
    pub post: Post,
    pub duty: Duty,
    pub steering: Option<&'a dyn Steering>,
}

/// What a turn must end in. Failing it earns one reminder.
#[derive(Clone, Copy, PartialEq)]
pub enum Duty {
    None,
    Answer,
    Submit,
}

/// What people add while a turn runs.
pub trait Steering: Sync {
    /// Anything after `cursor`, with the new cursor.
    fn since<'t>(
        &'t self,
        agent: &'t Agent<'t>,
        cursor: u64,
    ) -> BoxFuture<'t, store::Result<Option<(Message, u64)>>>;
}

pub struct Speech {
    pub text: String,
    /// The model that stood in for the bot's own.
    pub fallback: Option<String>,
    pub cut_off: bool,
}

pub enum Failure {
    Model(model::Error),
    TooManySteps,
    /// It kept making the same failing call to this tool.
    Stuck(String),
    /// Its submission was refused again and again, last for this.
    Refused(String),
    /// A reload has removed the bot.
    NoProfile,
    /// A reload has removed the model that was chosen for it.
    NoModel(String),
    /// The coding agent of this name failed.
    Runtime(String, Fault),
    Internal,
}

/// The work is kept, and goes on when there is money again.
pub enum Pause {
    Budget(Standing),
    Quota(model::Error),
}

pub enum Outcome {
    Spoke(Speech),
    Passed,
    /// A tool took its submission.
    Concluded,
    /// It waits for this approval, and holds no worker meanwhile.
    Parked(String),
    Paused(Pause),
    Failed(Failure),
    Stopped,
}

impl Outcome {
    /// Read again, what the provider found forbidden or too long would fail every later turn too.
    pub fn is_indigestible(&self) -> bool {
        matches!(self, Self::Failed(Failure::Model(error)) if matches!(error.kind, Kind::Filtered | Kind::Overflow))
    }

    /// After any other failure the news stays unread, so that "try again" finds the question.
    pub fn keeps_history(&self) -> bool {
        matches!(self, Self::Spoke(_) | Self::Passed | Self::Paused(_)) || self.is_indigestible()
    }
}

/// Why a step did not come to its end.
pub enum Interruption {
    Ended(Outcome),
    Store(store::Error),
}

impl From<store::Error> for Interruption {
    fn from(error: store::Error) -> Self {
        Self::Store(error)
    }
}

impl From<model::Error> for Interruption {
    fn from(error: model::Error) -> Self {
        Self::Ended(if error.kind == Kind::Quota {
            Outcome::Paused(Pause::Quota(error))
        } else {
            Outcome::Failed(Failure::Model(error))
        })
    }
}

impl Interruption {
    const STOPPED: Self = Self::Ended(Outcome::Stopped);

    pub fn outcome(self) -> store::Result<Outcome> {
        match self {
            Self::Ended(outcome) => Ok(outcome),
            Self::Store(error) => Err(error),
        }
    }
}

type Step<T> = Result<T, Interruption>;

/// Each thing that the present turn has written, with the calls beside it.
fn said(history: &History) -> impl Iterator<Item = (String, &[ToolCall])> {
    history
        .messages()
        .iter()
        .skip(history.opening())
        .filter_map(|message| match message {
            Message::Assistant(said) => Some((speech::of_whole(&said.text)?, &said.calls[..])),
            _ => None,
        })
}

impl Agent<'_> {
    /// The characters that one tool result may have. A character is at most a token.
    pub fn longest_result(&self) -> usize {
        LONGEST_RESULT.min(self.model.context / 4)
    }

    /// Works on the agent's files, off the runtime's threads.
    pub async fn on_files<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Workspace) -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let workspace = self.workspace.clone();
        tokio::task::spawn_blocking(move || work(&workspace))
            .await
            .unwrap_or_else(|_| Err("An internal error occurred.".into()))
    }

    /// Goes on from wherever the history stands, so it also resumes a turn after a crash.
    pub async fn run(&self, history: &mut History) -> store::Result<Outcome> {
        if let Some(runtime) = &self.runtime {
            return Box::pin(self.host(runtime, history))
                .await
                .or_else(Interruption::outcome);
        }
        if let Ok(tools) = serde_json::value::to_raw_value(
            &self
                .tools
                .iter()
                .map(|tool| tool.spec())
                .collect::<Vec<_>>(),
        ) {
            history.use_prompt(history::Prompt {
                model: self.model.model.clone(),
                system: self.system.clone(),
                tools,
            });
        }
        self.converse(history).await.or_else(Interruption::outcome)
    }

    async fn converse(&self, history: &mut History) -> Step<Outcome> {
        let (mut reminded, mut fallback, mut refusals) = (false, None, 0);
        let mut failing: Option<(ToolCall, usize)> = None;
        for _ in 0..MAX_STEPS {
            if self.depth == 0
                && std::mem::replace(&mut lock(&self.mandate.progress).heard, history.cursor())
                    != history.cursor()
            {
                // What was refused before the work order changed is not held against it.
                (refusals, failing) = (0, None);
            }
            while !history.open_calls().is_empty() {
                for (call, failed) in Box::pin(self.answer_next_calls(history)).await? {
                    if self.nature_of(&call) == Some(Nature::Concludes) {
                        refusals += 1;
                        match history.messages().last() {
                            _ if !failed => return Ok(Outcome::Concluded),
                            Some(Message::ToolResult { text, .. }) if refusals == MAX_REFUSALS => {
                                return Ok(Outcome::Failed(Failure::Refused(text.clone())));
                            }
                            _ => {}
                        }
                    }
                    let same = failing.take().filter(|(last, _)| {
                        last.name == call.name && last.arguments == call.arguments
                    });
                    let repeats = same.map_or(1, |(_, repeats)| repeats + 1);
                    if failed && repeats == MAX_REPEATS {
                        return Ok(Outcome::Failed(Failure::Stuck(call.name)));
                    }
                    failing = failed.then_some((call, repeats));
                }
            }

            let Completion {
                mut message,
                cut_off,
            } = self.ask(history).await?;
            fallback =
                fallback.or((message.model != self.model.name).then(|| message.model.clone()));
            if !message.calls.is_empty() {
                history.push(Message::Assistant(message));
                continue;
            }
            let is_blank = message.text.trim().is_empty();
            if speech::of_whole(&message.text).is_none() {
                // Providers refuse an empty message in a history.
                message.text = speech::PASS.into();
            }
            history.push(Message::Assistant(message));
            match self.spoken(history) {
                _ if self.duty == Duty::Submit && !std::mem::replace(&mut reminded, true) => {
                    history.push(Message::user(SUBMIT_REMINDER))
                }
                Some(text) => {
                    return Ok(Outcome::Spoke(Speech {
                        text,
                        fallback,
                        cut_off,
                    }));
                }
                None if cut_off => return Err(model::Error::cut_off(&self.model).into()),
                None if self.duty == Duty::Answer && !std::mem::replace(&mut reminded, true) => {
                    history.push(Message::user(REMINDER))
                }
                None => {
                    // Some models answer beside a call, and then add nothing. Only a pass takes
                    // such words back.
                    let aside = said(history).last().filter(|_| is_blank);
                    let speech = aside.map(|(text, _)| Speech {
                        text,
                        fallback,
                        cut_off,
                    });
                    return Ok(speech.map_or(Outcome::Passed, Outcome::Spoke));
                }
            }
        }
        Ok(Outcome::Failed(Failure::TooManySteps))
    }

    /// The reply: the turn's last words, after whatever of substance it wrote beside its tool
    /// calls.
    fn spoken(&self, history: &History) -> Option<String> {
        let speaks = |call: &ToolCall| self.nature_of(call) == Some(Nature::Speaks);
        let kept = said(history).filter(|(text, calls)| {
            calls.is_empty() || calls.iter().any(speaks) || text.chars().count() >= SHORTEST_REMARK
        });
        let mut parts: Vec<_> = kept.map(|(text, _)| text).collect();
        parts.dedup();
        (!parts.is_empty()).then(|| parts.join("\n\n"))
    }

    fn tool_for(&self, call: &ToolCall) -> Option<&Arc<dyn Tool>> {
        self.tools.iter().find(|tool| tool.spec().name == call.name)
    }

    fn nature_of(&self, call: &ToolCall) -> Option<Nature> {
        self.tool_for(call).map(|tool| tool.nature())
    }

    /// A transaction that commits only while the turn may still act, or `None` if it may not.
    async fn transaction(&self) -> store::Result<Option<Transaction<'_>>> {
        let mut transaction = self.services.store.begin();
        Ok(self
            .mandate
            .holds(&mut transaction)
            .await?
            .then_some(transaction))
    }

    /// Has `change` fill and commit such a transaction, again after each conflict.
    async fn settle<'t, T, F>(&'t self, change: impl Fn(Transaction<'t>) -> F) -> Step<T>
    where
        F: Future<Output = store::Result<T>>,
    {
        let attempt = || async {
            let Some(transaction) = self.transaction().await? else {
                return Ok(None);
            };
            change(transaction).await.map(Some)
        };
        settle(attempt).await?.ok_or(Interruption::STOPPED)
    }

    /// Commits with the history, `more` after it, and the charges so far.
    async fn commit(
        &self,
        mut transaction: Transaction<'_>,
        history: &History,
        more: Option<&Message>,
    ) -> store::Result<()> {
        history.save(&mut transaction, more, self.mandate.meter.total());
        let entered = self
            .mandate
            .meter
            .enter(&mut transaction, &self.mandate.config);
        transaction.commit().await.map(|()| entered.stored())
    }

    async fn save(&self, history: &mut History) -> Step<()> {
        self.settle(|transaction| self.commit(transaction, history, None))
            .await?;
        history.mark_saved();
        Ok(())
    }
}
