//! Does one step of one task, and shows its progress.

use std::time::Duration;

use tokio::time::sleep;

use super::task::{LogEvent, Task};
use super::{BoardRunner, BoardTransaction, cards};
use crate::agent::coding_agent::CodingAgentError;
use crate::agent::{Failure, RunContext, RunError, RunResult};
use crate::base::lock;
use crate::base::secret::redact;
use crate::chat::{Card, Tone};
use crate::config::Config;
use crate::host::git;
use crate::store::{self, Result, retry_on_conflict};
use crate::team::workflow::{Block, BlockReason, Event, Step};

const NOTE_STEP_EVERY: Duration = Duration::from_secs(10);

/// What a step came to.
pub(super) enum StepOutcome {
    /// The workflow is yet to be told of this.
    Event(Event),
    /// The step has stored its own outcome, or has found that it must be done again.
    NothingToApply,
}

/// Why a step could not be done.
pub(super) enum StepError {
    Block(Block),
    Run(RunError),
}

pub(super) type StepResult<T> = std::result::Result<T, StepError>;

impl From<Block> for StepError {
    fn from(block: Block) -> Self {
        Self::Block(block)
    }
}

impl<E: Into<RunError>> From<E> for StepError {
    fn from(error: E) -> Self {
        Self::Run(error.into())
    }
}

impl From<git::Error> for StepError {
    fn from(error: git::Error) -> Self {
        let why = match error {
            git::Error::NotARepository(_) => BlockReason::NotARepository,
            git::Error::Empty => BlockReason::EmptyRepository,
            git::Error::Detached | git::Error::NoBranch(_) => BlockReason::NoBranch,
            git::Error::Dirty(_) => BlockReason::UncommittedWork,
            git::Error::Failed(_) => BlockReason::Git,
        };
        Self::Block(why.because(error.to_string()))
    }
}

/// One step of one task, being done.
pub(super) struct Worker<'a> {
    pub all: &'a BoardRunner,
    pub task: &'a Task,
    pub context: &'a RunContext,
    pub config: &'a Config,
}

impl Worker<'_> {
    /// Does the step. A block is an event like any other.
    pub async fn run_step(&self) -> RunResult<StepOutcome> {
        match Box::pin(self.step()).await {
            Ok(ended) => Ok(ended),
            Err(StepError::Block(block)) => Ok(StepOutcome::Event(Event::Blocked(block))),
            Err(StepError::Run(error)) => Err(error),
        }
    }

    async fn step(&self) -> StepResult<StepOutcome> {
        #[cfg(test)]
        if let Some(script) = super::fake::SCRIPT.get() {
            return self.follow(script).await;
        }
        git::Mirror::create_all(self.config)?;
        if let Some(merged) = Box::pin(self.forgotten_merge()).await? {
            return Ok(StepOutcome::Event(merged));
        }
        Ok(StepOutcome::Event(match self.task.run.step() {
            Step::Turn(turn) => return Box::pin(self.take_turn(turn)).await,
            Step::Debate(motion) => return Box::pin(self.debate(motion)).await,
            Step::Merge(landing) => return Box::pin(self.merge(landing)).await,
            Step::Deploy { commit, has_begun } => {
                return Box::pin(self.deploy(commit, has_begun)).await;
            }
            Step::Prepare => Event::Prepared(Box::pin(self.prepare()).await?),
            Step::Verify => Event::Verified(Box::pin(self.verify_work()).await?),
            Step::Cases(cases) => Event::CasesRan(Box::pin(self.run_cases(&cases)).await?),
            Step::Ask(_) | Step::Spawn(_) | Step::Record(_) | Step::Idle => {
                tracing::error!(
                    stage = self.task.run.stage().name,
                    "a worker was given a step that is the board's"
                );
                Event::Blocked(BlockReason::Internal.because(""))
            }
        }))
    }

    /// Stores a change to the task in the middle of the step, and then `event`. Returns false if
    /// the step has been stopped.
    async fn store_midway(
        &self,
        change: impl Fn(&mut Task) + Sync,
        event: Option<Event>,
    ) -> Result<bool> {
        let attempt = || async {
            let mut transaction = self.all.store().begin();
            if !self.context.may_act(&mut transaction).await? {
                return Ok(false);
            }
            let mut desk = BoardTransaction::open(&mut transaction, self.config).await?;
            let mut task = desk.task(self.task.id).await?;
            change(&mut task);
            desk.put(task);
            if let Some(event) = &event {
                desk.apply(self.task.id, event.clone()).await?;
            }
            desk.close().await?;
            transaction.commit().await.map(|()| true)
        };
        retry_on_conflict(attempt).await
    }

    pub async fn change(&self, change: impl Fn(&mut Task) + Sync) -> Result<bool> {
        self.store_midway(change, None).await
    }

    /// For an event that must be stored before what it announces is done.
    pub async fn announce(&self, event: Event) -> Result<bool> {
        self.store_midway(|_| {}, Some(event)).await
    }

    /// Tells the chat and the task's log that the step is taken up again after a crash.
    pub async fn announce_restart(&self) -> Result<()> {
        let attempt = || async {
            let mut transaction = self.all.store().begin();
            if !self.context.may_act(&mut transaction).await? {
                return Ok(());
            }
            let mut desk = BoardTransaction::open(&mut transaction, self.config).await?;
            let mut task = desk.task(self.task.id).await?;
            desk.record(
                &mut task,
                LogEvent::Note("Taken up again after a crash.".into()),
            );
            let text = cards::text("task_news", &task).with("kind", "restarted");
            desk.tell(&task, Card::task(Tone::Warning, text, String::new()));
            desk.put(task);
            desk.close().await?;
            transaction.commit().await
        };
        retry_on_conflict(attempt).await
    }

    /// Keeps the step in the task for whoever asks, and edits the card ever less often. Ends only
    /// in an error.
    pub async fn show_progress(&self) -> Result<()> {
        let mut noted = None;
        for tick in 1u32.. {
            sleep(NOTE_STEP_EVERY).await;
            let (step, is_shown) = (
                lock(&self.context.progress).step.clone(),
                tick.is_power_of_two() || tick.is_multiple_of(32),
            );
            if step != noted || is_shown && tick > 4 {
                let note = |task: &mut Task| {
                    task.current_stage.last_tool_call.clone_from(&step);
                    if is_shown {
                        task.reporting.card_hash.clear();
                    }
                };
                if let Err(error @ store::Error::LeaseLost) = self.change(note).await {
                    return Err(error);
                }
                noted = step;
            }
        }
        std::future::pending().await
    }
}

/// How a failure blocks a task.
pub(super) fn block_for(failure: &Failure) -> Block {
    match failure {
        Failure::Model(error) => {
            BlockReason::ModelFailed.because(format!("models.{}: {}", error.model, error.detail))
        }
        Failure::NoModel(name) => {
            BlockReason::ModelFailed.because(format!("fleet.toml has no [models.{name}]"))
        }
        Failure::Refused(last) => BlockReason::Refused.because(last.as_str()),
        Failure::TooManySteps => BlockReason::Stalled.because(""),
        Failure::Stuck(tool) => BlockReason::Stalled.because(tool.as_str()),
        Failure::NoProfile => BlockReason::Roles.because("the bot's profile was removed"),
        Failure::CodingAgent(name, fault) => {
            let why = match fault {
                CodingAgentError::CannotStart(_) => BlockReason::AgentMissing,
                CodingAgentError::SignedOut(_) => BlockReason::AgentSignedOut,
                CodingAgentError::WrongModel(_) => BlockReason::AgentModel,
                CodingAgentError::TimedOut(_) | CodingAgentError::Failed(_) => {
                    BlockReason::AgentFailed
                }
            };
            why.because(redact(&format!("runtimes.{name}: {fault}")))
        }
        Failure::Crashed => BlockReason::Crashed.because(""),
        Failure::Internal => BlockReason::Internal.because(""),
    }
}
