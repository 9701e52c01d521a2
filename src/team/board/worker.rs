//! One step of one task: doing it, showing its progress, and storing how it ended.

use std::time::Duration;

use tokio::time::sleep;

use super::task::{Pause, Status, Task, What};
use super::{Desk, Fault, Workers, policy};
use crate::agent::policy::approval::{self, State};
use crate::agent::{self, Mandate};
use crate::base::lock;
use crate::config::Config;
use crate::host::git;
use crate::store::{self, Result, settle};
use crate::team::room::{Until, pausing};
use crate::team::workflow::{Block, Event, Step, Why};

const NOTE_STEP_EVERY: Duration = Duration::from_secs(10);

/// How a step ended.
pub(super) enum Ended {
    With(Event),
    Parked(String),
    Paused(agent::Pause),
    /// It has stored its own outcome, or was stopped.
    Quietly,
}

/// Why a step could not be done.
pub(super) enum Trouble {
    Block(Block),
    /// It waits for this approval.
    Parked(String),
    Store(store::Error),
}

pub(super) type Stepped<T> = std::result::Result<T, Trouble>;

impl From<Block> for Trouble {
    fn from(block: Block) -> Self {
        Self::Block(block)
    }
}

impl From<store::Error> for Trouble {
    fn from(error: store::Error) -> Self {
        Self::Store(error)
    }
}

impl From<git::Error> for Trouble {
    fn from(error: git::Error) -> Self {
        let why = match error {
            git::Error::NotARepository(_) => Why::NotARepository,
            git::Error::Empty => Why::EmptyRepository,
            git::Error::Detached | git::Error::NoBranch(_) => Why::NoBranch,
            git::Error::Dirty(_) => Why::UncommittedWork,
            git::Error::Failed(_) => Why::Git,
        };
        Self::Block(why.because(error.to_string()))
    }
}

/// One step of one task, being done.
pub(super) struct Worker<'a> {
    pub all: &'a Workers,
    pub task: &'a Task,
    pub mandate: &'a Mandate,
    pub config: &'a Config,
}

impl Worker<'_> {
    pub async fn step(&self) -> Stepped<Ended> {
        #[cfg(test)]
        if let Some(script) = super::fake::SCRIPT.get() {
            return self.follow(script).await;
        }
        git::Mirror::make_all(self.config)?;
        if let Some(merged) = Box::pin(self.forgotten_merge()).await? {
            return Ok(Ended::With(merged));
        }
        Ok(Ended::With(match self.task.run.step() {
            Step::Turn(turn) => return Box::pin(self.take_turn(turn)).await,
            Step::Debate(motion) => return Box::pin(self.debate(motion)).await,
            Step::Merge(landing) => return Box::pin(self.merge(landing)).await,
            Step::Deploy { commit, has_begun } => {
                return Box::pin(self.deploy(commit, has_begun)).await;
            }
            Step::Prepare => Event::Prepared(Box::pin(self.prepare()).await?),
            Step::Verify => Event::Verified(Box::pin(self.verify_work()).await?),
            Step::Cases(cases) => Event::CasesRan(Box::pin(self.run_cases(&cases)).await?),
            Step::Ask(_) | Step::Spawn(_) | Step::Record(_) | Step::Rest => {
                tracing::error!(
                    stage = self.task.run.stage().name,
                    "a worker was given a step that is the board's"
                );
                Event::Blocked(Why::Internal.because(""))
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
            if !self.mandate.holds(&mut transaction).await? {
                return Ok(false);
            }
            let mut desk = Desk::open(&mut transaction, self.config).await?;
            let mut task = desk.task(self.task.id).await?;
            change(&mut task);
            desk.put(task);
            if let Some(event) = &event {
                desk.apply(self.task.id, event.clone()).await?;
            }
            desk.close().await?;
            transaction.commit().await.map(|()| true)
        };
        settle(attempt).await
    }

    pub async fn change(&self, change: impl Fn(&mut Task) + Sync) -> Result<bool> {
        self.store_midway(change, None).await
    }

    /// For an event that must be stored before what it announces is done.
    pub async fn announce(&self, event: Event) -> Result<bool> {
        self.store_midway(|_| {}, Some(event)).await
    }

    /// Keeps the step in the task for whoever asks, and edits the card ever less often. Ends only
    /// in an error.
    pub async fn show_progress(&self) -> Result<()> {
        let mut noted = None;
        for tick in 1u32.. {
            sleep(NOTE_STEP_EVERY).await;
            let (step, is_shown) = (
                lock(&self.mandate.progress).step.clone(),
                tick.is_power_of_two() || tick.is_multiple_of(32),
            );
            if step != noted || is_shown && tick > 4 {
                let note = |task: &mut Task| {
                    task.step.clone_from(&step);
                    if is_shown {
                        task.shown.clear();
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

    pub async fn conclude(&self, ended: &Ended) -> Result<()> {
        let (mandate, id) = (self.mandate, self.task.id);
        let mut transaction = self.all.store().begin();
        transaction.finish(&mandate.lease);
        let (holds, charges) = (
            mandate.holds(&mut transaction).await?,
            mandate.wind_up(&mut transaction).await?,
        );
        let mut desk = Desk::open(&mut transaction, self.config).await?;
        let mut task = desk.task(id).await?;
        let is_ours = task
            .dispatch()
            .zip(mandate.assignment.as_ref())
            .is_some_and(|(current, ours)| current.id == ours.dispatch);
        match ended {
            // It was asked just before the task was cancelled.
            Ended::Parked(approval)
                if task.run.moves != self.task.run.moves || task.state().has_ended() =>
            {
                approval::close(desk.transaction, approval, State::Cancelled).await?;
            }
            _ if !is_ours => {}
            Ended::With(event) if holds => {
                task.refreshes += u8::from(matches!(event, Event::Refreshed));
                policy::refresh_merge(&mut desk, &self.all.config.get(), task).await?;
                if let Err(refusal) = Fault::split(desk.apply(id, event.clone()).await)? {
                    desk.apply(
                        id,
                        Event::Blocked(Why::Internal.because(refusal.to_string())),
                    )
                    .await?;
                }
            }
            Ended::Parked(approval) => {
                task.step.clone_from(&lock(&mandate.progress).step);
                desk.put(Task {
                    status: Status::Asking {
                        approval: approval.clone(),
                        moves: task.run.moves,
                    },
                    ..task
                });
            }
            Ended::Paused(pause) if holds => {
                task.pause = Some(match pause {
                    _ if pausing::until(pause) == Until::Tomorrow => Pause::DailyBudget,
                    agent::Pause::Budget(_) => Pause::TaskBudget,
                    agent::Pause::Quota(_) => Pause::Quota,
                });
                pausing::set_alarm(desk.transaction, self.config, pause);
                desk.tell(&task, pausing::notice(pause, mandate));
                desk.record(&mut task, What::Note("Paused for money.".into()));
                desk.put(task);
            }
            // A halt: the step is done again after it.
            Ended::With(_) | Ended::Paused(_) | Ended::Quietly => desk.put(Task {
                status: Status::Ready,
                ..task
            }),
        }
        desk.close().await?;
        transaction.commit().await.map(|()| charges.stored())
    }
}
