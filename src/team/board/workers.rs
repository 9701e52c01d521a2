//! Performs the board's jobs, and sees each step from its beginning to its end.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use tokio::sync::OwnedMutexGuard;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::task::{Dispatch, Status, Task, What};
use super::worker::{Ended, Trouble, Worker};
use super::{Desk, Errand, cards};
use crate::agent::policy::approval::{self, State};
use crate::agent::{Assignment, Mandate};
use crate::base::{lock, random};
use crate::chat::{Card, Chats, Epochs, StopSignals, Tone};
use crate::config::{BotId, Config, Current};
use crate::model::ledger::{self, Meter};
use crate::store::{self, Job, Lease, Result, Store, settle};
use crate::team::room::{Crew, seats};
use crate::team::workflow::{Event, GATEWAY, Step, Why};

const MAX_CRASHES: u8 = 2;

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

impl Workers {
    pub fn new(
        crew: Arc<Crew>,
        config: Current,
        chats: Arc<Chats>,
        shutdown: CancellationToken,
    ) -> Self {
        Self {
            crew,
            chats,
            config,
            shutdown,
            process: random::id(),
            locks: Mutex::default(),
        }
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
                self.work(task, &dispatch, lease)
                    .instrument(tracing::info_span!("task", task))
                    .await
            }
            Errand::Answered(task) => settle(|| self.take_answer(config, task, lease)).await,
            Errand::Tidy(task) => self.tidy(config, task, lease).await,
            Errand::Watch(task) => {
                settle(|| super::absence::look(self.store(), config, task, lease)).await
            }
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
    pub async fn budget_renewed(&self) -> Result<()> {
        let attempt = || async {
            let (mut transaction, config) = (self.store().begin(), self.config.get());
            let mut desk = Desk::open(&mut transaction, &config).await?;
            desk.budget_renewed().await?;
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
                    desk.apply(
                        id,
                        Event::Answered {
                            allowed: true,
                            by: lead.id.to_string(),
                        },
                    )
                    .await?
                }
                State::Denied(lead) if is_its_own => {
                    desk.apply(
                        id,
                        Event::Answered {
                            allowed: false,
                            by: lead.id.to_string(),
                        },
                    )
                    .await?
                }
                State::Allowed(_) => desk.put(Task {
                    status: Status::Ready,
                    ..task
                }),
                State::Denied(_) => {
                    desk.apply(
                        id,
                        Event::Blocked(Why::Denied.because(task.step.unwrap_or_default())),
                    )
                    .await?
                }
                State::TimedOut | State::Cancelled => {
                    desk.apply(id, Event::Blocked(Why::Unanswered.because("")))
                        .await?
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
        let Some((task, mandate)) = settle(|| self.begin(&config, id, dispatch, lease)).await?
        else {
            return Ok(());
        };
        let worker = Worker {
            all: self,
            task: &task,
            mandate: &mandate,
            config: &config,
        };
        let mut stops = StopSignals::over(signals, &task.place.chat).and(Task::warrant(id));
        let stopped =
            stops.until(|| async { Ok(!mandate.holds(&mut self.store().begin()).await?) });
        let stepping = async {
            match AssertUnwindSafe(Box::pin(worker.step()))
                .catch_unwind()
                .await
            {
                Ok(Ok(ended)) => Ok(ended),
                Ok(Err(Trouble::Block(block))) => Ok(Ended::With(Event::Blocked(block))),
                Ok(Err(Trouble::Parked(approval))) => Ok(Ended::Parked(approval)),
                Ok(Err(Trouble::Store(error @ store::Error::Unreadable { .. }))) => {
                    tracing::error!(%error, "the step cannot be done");
                    Ok(Ended::With(Event::Blocked(Why::Internal.because(""))))
                }
                Err(_panic) => Ok(Ended::With(Event::Blocked(Why::Internal.because("")))),
                Ok(Err(Trouble::Store(error))) => Err(error),
            }
        };
        let ended = tokio::select! {
            biased;
            ended = stepping => Some(ended?),
            stop = stopped => Some(stop.map(|()| Ended::Quietly)?),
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
        if let Some(current) = task
            .dispatch()
            .filter(|current| current.id == dispatch)
            .cloned()
        {
            let has_crashed = current
                .process
                .as_ref()
                .is_some_and(|process| *process != self.process);
            task.crashes += u8::from(has_crashed);
            if !Epochs::read(desk.transaction, &task.place.chat)
                .await?
                .allow(&current.stamp)
            {
                task.crashes -= u8::from(has_crashed);
                desk.put(Task {
                    status: Status::Ready,
                    ..task
                });
            } else if task.crashes >= MAX_CRASHES {
                desk.apply(id, Event::Blocked(Why::Crashed.because("")))
                    .await?;
            } else if current.is_stranded && !desk.has_a_free_worker() {
                desk.put(Task {
                    status: Status::Ready,
                    ..task
                });
            } else {
                if has_crashed {
                    desk.record(
                        &mut task,
                        What::Note("Taken up again after a crash.".into()),
                    );
                    desk.tell(
                        &task,
                        Card::task(
                            Tone::Warning,
                            cards::text("task_news", &task).with("kind", "restarted"),
                            String::new(),
                        ),
                    );
                }
                let budget = ledger::TaskBudget {
                    task: id,
                    family: task.family,
                    forgiven: desk.task(task.family).await?.forgiven,
                };
                let mandate = mandate(&task, &current, budget, lease, config);
                task.status = Status::Running(Dispatch {
                    process: Some(self.process.clone()),
                    is_stranded: false,
                    ..current
                });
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

fn mandate(
    task: &Task,
    dispatch: &Dispatch,
    budget: ledger::TaskBudget,
    lease: &Lease,
    config: &Arc<Config>,
) -> Mandate {
    let bot = dispatch.bot.clone().unwrap_or_else(|| BotId::new(GATEWAY));
    let turn = format!("task-{}-{}", task.slug, dispatch.moves);
    let mut mandate = Mandate::new(
        turn,
        bot.clone(),
        task.place.clone(),
        dispatch.stamp.clone(),
        lease.clone(),
        config.clone(),
    );
    mandate.meter = Meter::for_task(bot, budget);
    let (warrant, wake) = (Task::warrant(task.id), Errand::answered(task.id));
    mandate.assignment = Some(Assignment {
        task: task.id,
        warrant,
        dispatch: dispatch.id.clone(),
        wake,
    });
    mandate
}
