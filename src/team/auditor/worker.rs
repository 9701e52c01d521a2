//! The auditor's jobs. An audit is one turn, which a stop or a halt ends, money pauses and a
//! restart takes up again.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::docket::{self, Audit, Pause};
use super::report::Report;
use super::submission::Taken;
use super::{Errand, Home, applying, brief, tools, trigger};
use crate::agent::{self, Agent, Duty, Failure, History, Mandate, Outcome};
use crate::base::secret::redact;
use crate::base::text::head;
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Chats, StopSignals, Text};
use crate::config::{Config, Current};
use crate::model::Message;
use crate::store::{Job, Lease, Result, Store, settle};
use crate::team::board::{self, Task};
use crate::team::room::{Crew, Until, pausing, room_at};

const MODEL: &str = "strong";
const MAX_CRASHES: u8 = 2;
const LONGEST_DETAIL: usize = 600;

pub struct Auditor {
    pub crew: Arc<Crew>,
    pub chats: Arc<Chats>,
    pub config: Current,
    pub home: Arc<dyn Home>,
    pub shutdown: CancellationToken,
}

enum Ended {
    Done(Box<Report>),
    Paused(agent::Pause),
    /// With the `why` of the text `audit_failed`, and a detail.
    Failed(&'static str, String),
    Stopped,
    /// The gateway is ending. The job stays in the store.
    Shelved,
}

impl From<Failure> for Ended {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Model(error) => {
                Self::Failed("model", format!("models.{}: {}", error.model, error.detail))
            }
            Failure::NoModel(name) => {
                Self::Failed("model", format!("fleet.toml has no [models.{name}]"))
            }
            Failure::Refused(last) => Self::Failed("refused", last),
            Failure::TooManySteps | Failure::Stuck(_) => {
                Self::Failed("no_submission", String::new())
            }
            _ => Self::Failed("internal", String::new()),
        }
    }
}

fn failure_notice(audit: &Audit, why: &str, detail: &str) -> Delivery {
    let text = Text::new("audit_failed")
        .with("id", audit.task)
        .with("why", why);
    let card = Card::warning(text.with("detail", head(&redact(detail), LONGEST_DETAIL)));
    Delivery::new(
        &audit.place,
        card.button("audit_again", &format!("/audit {}", audit.task)),
    )
}

impl Auditor {
    fn store(&self) -> &Store {
        &self.crew.services.store
    }

    pub async fn perform(&self, job: Job) -> Result<()> {
        let (config, lease) = (&self.config.get(), &job.lease);
        if job.queue() == board::ENDED {
            let ended: u64 = job.payload()?;
            let attempt = || async {
                let mut transaction = self.store().begin();
                transaction.finish(lease);
                trigger::consider(&mut transaction, config, ended).await?;
                transaction.commit().await
            };
            return settle(attempt).await;
        }
        match job.payload()? {
            Errand::Audit { id, .. } => Box::pin(self.audit(config, &id, lease)).await,
            Errand::Apply { proposal, asked_in } => {
                // Two proposals may be for the same file.
                static WRITING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
                let _alone = WRITING.lock().await;
                Box::pin(applying::perform(
                    self.store(),
                    config,
                    &*self.home,
                    proposal,
                    &asked_in,
                    lease,
                ))
                .await
            }
        }
    }

    /// Lets the audits go on that wait for the day's budget.
    pub async fn budget_renewed(&self) -> Result<()> {
        let attempt = || async {
            let mut transaction = self.store().begin();
            docket::budget_renewed(&mut transaction).await?;
            transaction.commit().await
        };
        settle(attempt).await
    }

    async fn audit(&self, config: &Arc<Config>, id: &str, lease: &Lease) -> Result<()> {
        // Taken first, so that no stop after the beginning is missed.
        let signals = self.store().signals();
        let Some((audit, mandate)) = settle(|| self.begin(config, id, lease)).await? else {
            return Ok(());
        };
        let mut stops = StopSignals::over(signals, &audit.place.chat);
        let stopped =
            stops.until(|| async { Ok(!mandate.holds(&mut self.store().begin()).await?) });
        let ended = tokio::select! {
            biased;
            stop = stopped => stop.map(|()| Ended::Stopped)?,
            ended = Box::pin(self.examine(&audit, &mandate)) => ended?,
            () = self.shutdown.cancelled() => Ended::Shelved,
        };
        settle(|| self.conclude(&audit, &mandate, &ended)).await
    }

    /// Counts the start. Returns `None`, having ended the job, if the audit is not to be done.
    async fn begin(
        &self,
        config: &Arc<Config>,
        id: &str,
        lease: &Lease,
    ) -> Result<Option<(Audit, Mandate)>> {
        let (mut transaction, mut begun) = (self.store().begin(), None);
        transaction.hold(lease);
        if let Some(audit) = docket::find(&mut transaction, |audit| audit.id == id).await? {
            let (place, stamp) = (audit.place.clone(), audit.stamp.clone());
            match room_at(&mut transaction, config, &place).await? {
                _ if stamp.is_void(self.store(), &place.chat).await? => {}
                None => tracing::warn!(
                    task = audit.task,
                    "no audit, as its chat is no longer a room"
                ),
                Some(_) if audit.loose_starts >= MAX_CRASHES => {
                    outbox::post(&mut transaction, &failure_notice(&audit, "crashed", ""));
                }
                // The lead bot lends its account, and its name in the ledger.
                Some(room) => {
                    let bot = room.lead().clone();
                    let mandate = Mandate::new(
                        audit.turn(),
                        bot,
                        place,
                        stamp,
                        lease.clone(),
                        config.clone(),
                    );
                    begun = Some((audit, mandate));
                }
            }
        }
        let counted = begun.as_ref().map(|(audit, _)| {
            let mut counted = audit.clone();
            counted.loose_starts += 1;
            counted
        });
        docket::replace(&mut transaction, id, counted).await?;
        if begun.is_none() {
            transaction.delete(&Taken::key(id));
            transaction.finish(lease);
        }
        transaction.commit().await.map(|()| begun)
    }

    async fn examine(&self, audit: &Audit, mandate: &Mandate) -> Result<Ended> {
        let (store, config, key) = (self.store(), &mandate.config, Taken::key(&audit.id));
        let Some(task) = Task::load(store, audit.task).await? else {
            return Ok(Failure::Internal.into());
        };
        let mut history = History::load(
            store,
            &audit.conversation(),
            &mandate.bot,
            config.store.keep_entries,
        )
        .await?;
        let spent = history.spent_by(&mandate.turn);
        mandate.meter.carry_over(spent.unwrap_or_default());

        if store.get::<Taken>(&key).await?.is_none() {
            let agent = match self.agent(mandate).await? {
                Ok(agent) => agent,
                Err(failure) => return Ok(failure.into()),
            };
            if history.messages().is_empty() {
                let opening = brief::opening(
                    store,
                    config,
                    &task,
                    &audit.place,
                    agent.room_for_history() / 2,
                )
                .await?;
                history.begin(&mandate.turn, Message::user(opening), 0);
            } else if spent.is_none() {
                history.go_on(&mandate.turn, Message::user("Go on with the audit."), 0);
            }
            match agent.run(&mut history).await? {
                Outcome::Concluded => {}
                Outcome::Stopped => return Ok(Ended::Stopped),
                Outcome::Paused(pause) => return Ok(Ended::Paused(pause)),
                Outcome::Failed(failure) => return Ok(failure.into()),
                _ => return Ok(Ended::Failed("no_submission", String::new())),
            }
        }
        let model = history
            .messages()
            .iter()
            .rev()
            .find_map(|message| match message {
                Message::Assistant(said) => Some(said.model.clone()),
                _ => None,
            });
        Ok(match store.get(&key).await?.zip(model) {
            Some((taken, model)) => Ended::Done(Box::new(Report { task, taken, model })),
            None => Failure::Internal.into(),
        })
    }

    async fn agent<'a>(&'a self, mandate: &'a Mandate) -> Result<Result<Agent<'a>, Failure>> {
        let config = &mandate.config;
        Ok(self.crew.agent(mandate).await?.and_then(|chatting| {
            Ok(Agent {
                model: config
                    .models
                    .get(MODEL)
                    .ok_or_else(|| Failure::NoModel(MODEL.into()))?
                    .clone(),
                name: format!("{}/auditor", mandate.bot),
                system: brief::system(config),
                tools: tools::all(),
                duty: Duty::Submit,
                ..chatting
            })
        }))
    }

    /// `audit` is as it was before this start was counted.
    async fn conclude(&self, audit: &Audit, mandate: &Mandate, ended: &Ended) -> Result<()> {
        let (mut transaction, mut left) = (self.store().begin(), None);
        let (holds, charges) = (
            mandate.holds(&mut transaction).await?,
            mandate.wind_up(&mut transaction).await?,
        );
        match if holds { ended } else { &Ended::Stopped } {
            Ended::Done(report) => {
                report
                    .publish(&mut transaction, &self.chats, audit, mandate)
                    .await?
            }
            Ended::Failed(why, detail) => {
                outbox::post(&mut transaction, &failure_notice(audit, why, detail))
            }
            Ended::Paused(pause) => {
                left.insert(audit.clone()).pause = Some(match pausing::until(pause) {
                    Until::Tomorrow => Pause::DailyBudget,
                    Until::Told => Pause::UntilTold,
                });
                pausing::set_alarm(&mut transaction, &mandate.config, pause);
                outbox::post(
                    &mut transaction,
                    &Delivery::new(&audit.place, pausing::notice(pause, mandate)),
                );
            }
            Ended::Shelved => left = Some(audit.clone()),
            Ended::Stopped => {}
        }
        if left.is_none() {
            transaction.delete(&Taken::key(&audit.id));
        }
        docket::replace(&mut transaction, &audit.id, left).await?;
        if !holds || !matches!(ended, Ended::Shelved) {
            transaction.finish(&mandate.lease);
        }
        transaction.commit().await.map(|()| charges.stored())
    }
}
