//! The job of a debate that belongs to no task. Each has one queue, so two sittings of it never
//! overlap.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::docket::{Docket, Wait};
use super::record::{Debate, Record};
use super::sitting::{Held, hold};
use crate::agent::{Failure, Mandate};
use crate::chat::{Card, Chats, Epochs, StopSignals, Text, outbox};
use crate::config::Current;
use crate::store::{Commit, Error, Job, Lease, Result, Store, settle};
use crate::team::room::{Crew, Until, pausing};

/// The start of the names of its queues.
pub const QUEUE: &str = "debate:";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Errand {
    Sit(u64),
    /// A halt has ended.
    Resume,
}

impl Errand {
    pub fn resume(commit: &mut Commit) {
        commit.enqueue(QUEUE, &Self::Resume);
    }

    pub(super) fn sit(commit: &mut Commit, record: &Record) {
        commit.enqueue_placed(
            &record.placement,
            &format!("{QUEUE}{}", record.number),
            &Self::Sit(record.number),
        );
    }
}

/// The error is the text that says why it could not be held at all.
type Sat = std::result::Result<Held, Text>;

pub struct Sittings {
    pub crew: Arc<Crew>,
    pub chats: Arc<Chats>,
    pub config: Current,
    pub shutdown: CancellationToken,
}

impl Sittings {
    fn store(&self) -> &Store {
        &self.crew.services.store
    }

    pub async fn perform(&self, job: Job) -> Result<()> {
        match job.payload()? {
            Errand::Sit(debate) => {
                self.sit(debate, &job.lease)
                    .instrument(tracing::info_span!("debate", debate))
                    .await
            }
            Errand::Resume => self.wake(Wait::Resume, Some(&job.lease)).await,
        }
    }

    /// Lets the debates go on that wait for the day's budget.
    pub async fn budget_renewed(&self) -> Result<()> {
        self.wake(Wait::Tomorrow, None).await
    }

    async fn wake(&self, wait: Wait, job: Option<&Lease>) -> Result<()> {
        let attempt = || async {
            let mut transaction = self.store().begin();
            job.inspect(|lease| transaction.finish(lease));
            Docket::wake(&mut transaction, &[wait], None).await?;
            transaction.commit().await
        };
        settle(attempt).await
    }

    async fn sit(&self, number: u64, lease: &Lease) -> Result<()> {
        // Taken first, so that no stop after the beginning is missed.
        let signals = self.store().signals();
        let Some((debate, mandate)) = settle(|| self.begin(number, lease)).await? else {
            return Ok(());
        };
        let mut stops = StopSignals::over(signals, &mandate.place.chat);
        let stopped = stops.until(|| async {
            let reading = &mut self.store().begin();
            Ok(!mandate.holds(reading).await?
                || Docket::read(reading).await?.entry(number).is_none())
        });
        let sitting = async {
            match AssertUnwindSafe(Box::pin(self.hold(&debate, &mandate)))
                .catch_unwind()
                .await
            {
                Ok(Err(error @ Error::Unreadable { .. })) => {
                    tracing::error!(%error, "the debate cannot go on");
                    Ok(Err(Text::new("internal_failure")))
                }
                Err(_panic) => Ok(Err(Text::new("internal_failure"))),
                Ok(sat) => sat,
            }
        };
        let sat = tokio::select! {
            biased;
            sat = sitting => Some(sat?),
            stop = stopped => {
                stop?;
                Some(Ok(Held::Stopped))
            }
            () = self.shutdown.cancelled() => None,
        };
        match sat {
            Some(sat) => settle(|| self.conclude(&debate, &mandate, &sat)).await,
            // The job stays in the store, and the next start takes it up.
            None => mandate.pay(self.store()).await,
        }
    }

    /// Returns `None`, having ended the job, if the debate is not to be held now.
    async fn begin(&self, number: u64, lease: &Lease) -> Result<Option<(Debate, Mandate)>> {
        let mut transaction = self.store().begin();
        let debate = Debate::load(self.store(), number).await?;
        if let Some(debate) = debate {
            // Before the docket: a stop between the two reads then shows in one or the other.
            let epochs = Epochs::read(&mut transaction, &debate.record.place.chat).await?;
            let mut docket = Docket::read(&mut transaction).await?;
            match docket
                .entry(number)
                .filter(|open| open.wait.is_none())
                .map(|open| open.forgiven)
            {
                None => {}
                Some(_) if epochs.halted().is_some() => {
                    docket.pause(number, Wait::Resume);
                    docket.save(&mut transaction);
                }
                Some(forgiven) => {
                    let (chair, place) = (debate.record.chair.clone(), debate.record.place.clone());
                    let (turn, stamp) = (format!("debate-{number}"), epochs.stamp(&chair));
                    let mandate =
                        Mandate::new(turn, chair, place, stamp, lease.clone(), self.config.get());
                    mandate.meter.carry_over(debate.spent() - forgiven);
                    return Ok(Some((debate, mandate)));
                }
            }
        }
        transaction.finish(lease);
        transaction.commit().await.map(|()| None)
    }

    async fn hold(&self, debate: &Debate, mandate: &Mandate) -> Result<Sat> {
        self.fetch_background(&debate.record, &mandate.lease)
            .await?;
        Ok(match self.crew.agent(mandate).await? {
            Ok(agent) => Ok(hold(&agent, &debate.record.motion).await?),
            Err(Failure::NoModel(model)) => Err(Text::new("no_model").with("model", model)),
            Err(_) => Err(Text::new("no_profile")),
        })
    }

    /// Here and not in the command, which must not wait for a platform.
    async fn fetch_background(&self, record: &Record, lease: &Lease) -> Result<()> {
        let Some(quote) = &record.quote else {
            return Ok(());
        };
        let mut record = Record {
            quote: None,
            ..record.clone()
        };
        record.motion.background = self
            .chats
            .quoted(&record.place, quote)
            .await?
            .map(|it| it.text)
            .unwrap_or_default();
        let mut commit = Commit::default();
        commit.hold(lease);
        record.save(&mut commit);
        self.store().commit(commit).await
    }

    async fn conclude(
        &self,
        Debate { record, .. }: &Debate,
        mandate: &Mandate,
        sat: &Sat,
    ) -> Result<()> {
        let (number, mut transaction) = (record.number, self.store().begin());
        transaction.finish(&mandate.lease);
        let (holds, charges) = (
            mandate.holds(&mut transaction).await?,
            mandate.wind_up(&mut transaction).await?,
        );
        let mut docket = Docket::read(&mut transaction).await?;
        match sat {
            Ok(Held::Verdict(verdict)) => {
                tracing::info!(confidence = verdict.confidence, "decided")
            }
            Ok(Held::NoVerdict(why)) => tracing::info!(why, "no verdict"),
            _ if docket.entry(number).is_none() => {}
            Ok(Held::Paused(pause)) if holds => {
                let wait = match pausing::until(pause) {
                    Until::Tomorrow => Wait::Tomorrow,
                    Until::Told => Wait::Continue,
                };
                docket.pause(number, wait);
                docket.save(&mut transaction);
                pausing::set_alarm(&mut transaction, &mandate.config, pause);
                outbox::post(
                    &mut transaction,
                    &record.delivery(pausing::notice(pause, mandate)),
                );
            }
            // A halt. The next job sees whether it still lasts.
            Ok(Held::Paused(_) | Held::Stopped) => Errand::sit(&mut transaction, record),
            Err(text) => {
                docket.strike(number);
                docket.save(&mut transaction);
                let card = Card::error(text.clone().with("bot", &record.chair));
                outbox::post(
                    &mut transaction,
                    &record.delivery(card.button("ask_again", &format!("/debate retry {number}"))),
                );
            }
        }
        transaction.commit().await.map(|()| charges.stored())
    }
}
