//! The board's jobs. A task has one queue, so its old worker has ended before its next one begins.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::desk::GATEWAY;
use super::task::{Dispatch, Pause, Status, Task, What};
use super::{Desk, Fault, cards};
use crate::agent::{self, Assignment, Mandate};
use crate::base::{lock, random};
use crate::chat::{Card, Chats, Epochs, StopSignals, Tone};
use crate::config::{BotId, Config, Current};
use crate::git;
use crate::harness::approval::{self, State};
use crate::model::ledger::{self, Meter};
use crate::room::{Crew, pausing, seats};
use crate::store::{self, Commit, Job, Lease, Result, Store, settle};
use crate::workflow::{Block, Event, Step, Why};

/// The start of the names of its queues.
pub const QUEUE: &str = "task:";
const MOST_CRASHES: u8 = 2;
const NOTE_STEP_EVERY: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Errand {
    Work {
        task: u64,
        dispatch: String,
    },
    /// The approval on which it is parked may have an outcome.
    Answered(u64),
    Tidy(u64),
    /// Looks whether the gateway that must do its step is up.
    Watch(u64),
    /// A halt has ended, or a setting has changed, so more may start.
    Schedule,
}

impl Errand {
    pub(super) fn queue(&self) -> String {
        match self {
            Self::Work { task, .. } | Self::Answered(task) | Self::Tidy(task) => format!("{QUEUE}{task}"),
            Self::Watch(task) => format!("{QUEUE}{task}:watch"),
            Self::Schedule => QUEUE.into(),
        }
    }

    pub fn enqueue(self, commit: &mut Commit) {
        commit.enqueue(&self.queue(), &self);
    }

    /// For one that needs the task's files.
    pub(super) fn enqueue_for(self, task: &Task, commit: &mut Commit) {
        commit.enqueue_placed(&task.placement(), &self.queue(), &self);
    }

    pub(super) fn answered(task: u64) -> (String, serde_json::Value) {
        (Self::Answered(task).queue(), serde_json::json!(Self::Answered(task)))
    }
}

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

pub struct Workers {
    pub(super) crew: Arc<Crew>,
    pub(super) chats: Arc<Chats>,
    pub(super) config: Current,
    shutdown: CancellationToken,
    /// Tells this process from the one before.
    process: String,
    /// For the checkouts that tasks share. There are a few for each project.
    locks: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

/// One step of one task, being done.
pub(super) struct Worker<'a> {
    pub all: &'a Workers,
    pub task: &'a Task,
    pub mandate: &'a Mandate,
    pub config: &'a Config,
}

impl Workers {
    pub fn new(crew: Arc<Crew>, config: Current, chats: Arc<Chats>, shutdown: CancellationToken) -> Self {
        Self { crew, chats, config, shutdown, process: random::id(), locks: Mutex::default() }
    }

    pub(super) fn store(&self) -> &Store {
        &self.crew.services.store
    }

    pub(super) async fn take_turns_at(&self, name: &str) -> OwnedMutexGuard<()> {
        let shared = lock(&self.locks).entry(name.into()).or_default().clone();
        shared.lock_owned().await
    }

    pub async fn perform(&self, job: Job) -> Result<()> {
        let (config, lease) = (&self.config.get(), &job.lease);
        match job.payload()? {
            Errand::Work { task, dispatch } => {
                self.work(task, &dispatch, lease).instrument(tracing::info_span!("task", task)).await
            }
            Errand::Answered(task) => settle(|| self.take_answer(config, task, lease)).await,
            Errand::Tidy(task) => self.tidy(config, task, lease).await,
            Errand::Watch(task) => settle(|| super::absence::look(self.store(), config, task, lease)).await,
            Errand::Schedule => {
                settle(|| async {
                    let mut transaction = self.store().begin();
                    transaction.finish(lease);
                    Desk::open(&mut transaction, config).await?.close().await?;
                    transaction.commit().await
                })
                .await
            }
        }
    }

    /// Lets the tasks go on that wait for the day's budget.
    pub async fn new_day(&self) -> Result<()> {
        let attempt = || async {
            let (mut transaction, config) = (self.store().begin(), self.config.get());
            let mut desk = Desk::open(&mut transaction, &config).await?;
            desk.go_on(None).await?;
            desk.close().await?;
            transaction.commit().await
        };
        settle(attempt).await
    }

    async fn take_answer(&self, config: &Config, id: u64, lease: &Lease) -> Result<()> {
        let mut transaction = self.store().begin();
        transaction.finish(lease);
        let mut desk = Desk::open(&mut transaction, config).await?;
        let task = desk.task(id).await?;
        if let Status::Asking { approval, .. } = &task.status {
            let is_its_own = matches!(task.run.step(), Step::Ask(_));
            match approval::state(self.store(), approval).await? {
                State::Pending => {}
                State::Allowed(lead) if is_its_own => {
                    desk.apply(id, Event::Answered { allowed: true, by: lead.id.to_string() }).await?
                }
                State::Denied(lead) if is_its_own => {
                    desk.apply(id, Event::Answered { allowed: false, by: lead.id.to_string() }).await?
                }
                State::Allowed(_) => desk.put(Task { status: Status::Ready, ..task }),
                State::Denied(_) => {
                    desk.apply(id, Event::Blocked(Why::Denied.because(task.step.unwrap_or_default()))).await?
                }
                State::TimedOut | State::Cancelled => {
                    desk.apply(id, Event::Blocked(Why::Unanswered.because(""))).await?
                }
            }
        }
        desk.close().await?;
        transaction.commit().await
    }

    async fn work(&self, id: u64, dispatch: &str, lease: &Lease) -> Result<()> {
        let config = self.config.get();
        // Taken first, so that no stop after the beginning is missed.
        let signals = self.store().signals();
        let Some((task, mandate)) = settle(|| self.begin(&config, id, dispatch, lease)).await? else { return Ok(()) };
        let worker = Worker { all: self, task: &task, mandate: &mandate, config: &config };
        let mut stops = StopSignals::over(signals, &task.place.chat).and(Task::warrant(id));
        let stopped = async {
            loop {
                stops.next().await;
                if !mandate.holds(&mut self.store().begin()).await? {
                    return Ok::<_, store::Error>(Ended::Quietly);
                }
            }
        };
        let stepping = async {
            match AssertUnwindSafe(Box::pin(worker.step())).catch_unwind().await {
                Ok(Ok(ended)) => Ok(ended),
                Ok(Err(Trouble::Block(block))) => Ok(Ended::With(Event::Blocked(block))),
                Ok(Err(Trouble::Store(store::Error::Unreadable { .. }))) | Err(_) => {
                    Ok(Ended::With(Event::Blocked(Why::Internal.because(""))))
                }
                Ok(Err(Trouble::Store(error))) => Err(error),
            }
        };
        let ended = tokio::select! {
            biased;
            ended = stepping => Some(ended?),
            ended = stopped => Some(ended?),
            () = self.shutdown.cancelled() => None,
            failed = worker.show_progress() => return failed,
        };
        match ended {
            Some(ended) => settle(|| worker.conclude(&ended)).await,
            // The job stays in the store, and is taken up at the next start as no crash.
            None => {
                mandate.pay(self.store()).await?;
                worker
                    .change(|task| {
                        if let Status::Running(dispatch) = &mut task.status {
                            dispatch.process = None
                        }
                    })
                    .await
                    .map(drop)
            }
        }
    }

    /// Marks the step as begun. Returns `None`, having ended the job, if it is not to be done.
    async fn begin(
        &self,
        config: &Arc<Config>,
        id: u64,
        dispatch: &str,
        lease: &Lease,
    ) -> Result<Option<(Task, Mandate)>> {
        let mut transaction = self.store().begin();
        transaction.hold(lease);
        let mut desk = Desk::open(&mut transaction, config).await?;
        let (mut task, mut begun) = (desk.task(id).await?, None);
        if let Some(current) = task.dispatch().filter(|current| current.id == dispatch).cloned() {
            let has_crashed = current.process.as_ref().is_some_and(|process| *process != self.process);
            task.crashes += u8::from(has_crashed);
            if !Epochs::read(desk.transaction, &task.place.chat).await?.allow(&current.stamp) {
                task.crashes -= u8::from(has_crashed);
                desk.put(Task { status: Status::Ready, ..task });
            } else if task.crashes >= MOST_CRASHES {
                desk.apply(id, Event::Blocked(Why::Crashed.because(""))).await?;
            } else {
                if has_crashed {
                    desk.record(&mut task, What::Note("Taken up again after a crash.".into()));
                    desk.tell(
                        &task,
                        Card::task(
                            Tone::Warning,
                            cards::text("task_news", &task).with("kind", "restarted"),
                            String::new(),
                        ),
                    );
                }
                let card =
                    ledger::Card { task: id, family: task.family, forgiven: desk.task(task.family).await?.forgiven };
                let mandate = mandate(&task, &current, card, lease, config);
                task.status = Status::Running(Dispatch { process: Some(self.process.clone()), ..current });
                if task.project.is_none() {
                    seats::take(self.store(), desk.transaction, &task.seat());
                }
                desk.put(task.clone());
                begun = Some((task, mandate));
            }
        }
        desk.close().await?;
        if begun.is_none() {
            transaction.finish(lease);
        }
        transaction.commit().await.map(|()| begun)
    }
}

fn mandate(task: &Task, dispatch: &Dispatch, card: ledger::Card, lease: &Lease, config: &Arc<Config>) -> Mandate {
    let bot = dispatch.bot.clone().unwrap_or_else(|| BotId::new(GATEWAY));
    let turn = format!("task-{}-{}", task.slug, dispatch.moves);
    let mut mandate =
        Mandate::new(turn, bot.clone(), task.place.clone(), dispatch.stamp.clone(), lease.clone(), config.clone());
    mandate.meter = Meter::for_card(bot, card);
    let (warrant, wake) = (Task::warrant(task.id), Errand::answered(task.id));
    mandate.assignment = Some(Assignment { task: task.id, warrant, dispatch: dispatch.id.clone(), wake });
    mandate
}

impl Worker<'_> {
    async fn step(&self) -> Stepped<Ended> {
        #[cfg(test)]
        if let Some(script) = super::pretend::SCRIPT.get() {
            return self.follow(script).await;
        }
        Ok(Ended::With(match self.task.run.step() {
            Step::Turn(turn) => return Box::pin(self.take_turn(turn)).await,
            Step::Debate(motion) => return Box::pin(self.debate(motion)).await,
            Step::Merge(landing) => return Box::pin(self.merge(landing)).await,
            Step::Deploy { commit, has_begun } => return Box::pin(self.deploy(commit, has_begun)).await,
            Step::Prepare => Event::Prepared(Box::pin(self.prepare()).await?),
            Step::Verify => Event::Verified(Box::pin(self.verify_work()).await?),
            Step::Cases(cases) => Event::CasesRan(Box::pin(self.run_cases(&cases)).await?),
            Step::Ask(_) | Step::Spawn(_) | Step::Record(_) | Step::Rest => Event::Blocked(Why::Internal.because("")),
        }))
    }

    /// Stores a change to the task in the middle of the step. Returns false if the step has been stopped.
    async fn change(&self, change: impl Fn(&mut Task) + Sync) -> Result<bool> {
        let attempt = || async {
            let mut transaction = self.all.store().begin();
            if !self.mandate.holds(&mut transaction).await? {
                return Ok(false);
            }
            let mut desk = Desk::open(&mut transaction, self.config).await?;
            let mut task = desk.task(self.task.id).await?;
            change(&mut task);
            desk.put(task);
            desk.close().await?;
            transaction.commit().await.map(|()| true)
        };
        settle(attempt).await
    }

    /// Like [`Self::change`], for an event that must be stored before what it announces is done.
    pub async fn announce(&self, event: Event) -> Result<bool> {
        let attempt = || async {
            let mut transaction = self.all.store().begin();
            if !self.mandate.holds(&mut transaction).await? {
                return Ok(false);
            }
            let mut desk = Desk::open(&mut transaction, self.config).await?;
            desk.apply(self.task.id, event.clone()).await?;
            desk.close().await?;
            transaction.commit().await.map(|()| true)
        };
        settle(attempt).await
    }

    /// Keeps the step in the task for whoever asks, and edits the card ever less often. Ends only in an error.
    async fn show_progress(&self) -> Result<()> {
        let mut noted = None;
        for tick in 1u32.. {
            sleep(NOTE_STEP_EVERY).await;
            let (step, is_shown) =
                (lock(&self.mandate.progress).step.clone(), tick.is_power_of_two() || tick.is_multiple_of(32));
            if step != noted || is_shown && tick > 4 {
                let note = |task: &mut Task| {
                    task.step.clone_from(&step);
                    if is_shown {
                        task.shown = tick.to_string();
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

    async fn conclude(&self, ended: &Ended) -> Result<()> {
        let (mandate, id) = (self.mandate, self.task.id);
        let mut transaction = self.all.store().begin();
        transaction.finish(&mandate.lease);
        let (holds, charges) = (mandate.holds(&mut transaction).await?, mandate.wind_up(&mut transaction).await?);
        let mut desk = Desk::open(&mut transaction, self.config).await?;
        let mut task = desk.task(id).await?;
        let is_ours =
            task.dispatch().zip(mandate.assignment.as_ref()).is_some_and(|(current, ours)| current.id == ours.dispatch);
        match ended {
            // It was asked just before the task was cancelled.
            Ended::Parked(approval) if task.run.moves != self.task.run.moves || task.state().has_ended() => {
                approval::close(desk.transaction, approval, State::Cancelled).await?;
            }
            _ if !is_ours => {}
            Ended::With(event) if holds => {
                task.refreshes += u8::from(matches!(event, Event::Refreshed));
                desk.put(task);
                if let Err(refusal) = Fault::split(desk.apply(id, event.clone()).await)? {
                    desk.apply(id, Event::Blocked(Why::Internal.because(refusal.to_string()))).await?;
                }
            }
            Ended::Parked(approval) => {
                task.step.clone_from(&lock(&mandate.progress).step);
                desk.put(Task { status: Status::Asking { approval: approval.clone(), moves: task.run.moves }, ..task });
            }
            Ended::Paused(pause) if holds => {
                task.pause = Some(match pause {
                    agent::Pause::Budget(standing) if standing.is_daily() => Pause::DailyBudget,
                    agent::Pause::Budget(_) => Pause::TaskBudget,
                    agent::Pause::Quota(_) => Pause::Quota,
                });
                pausing::set_alarm(desk.transaction, self.config, pause);
                desk.tell(&task, pausing::notice(pause, mandate));
                desk.record(&mut task, What::Note("Paused for money.".into()));
                desk.put(task);
            }
            // A halt: the step is done again after it.
            Ended::With(_) | Ended::Paused(_) | Ended::Quietly => desk.put(Task { status: Status::Ready, ..task }),
        }
        desk.close().await?;
        transaction.commit().await.map(|()| charges.stored())
    }
}
