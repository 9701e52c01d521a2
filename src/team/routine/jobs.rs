//! What happens to routines without anyone asking: a timer fires, a run ends, the configuration is
//! loaded, or the clock is set back.

use super::commands::RoutineRefusal;
use super::destination::DestinationError;
use super::queue::{QUEUE_PREFIX, RoutineJob};
use super::state::{Due, MAX_FAILURES, Routine, RunOutcome};
use super::transaction::{RoutineTransaction, StartError};
use super::view::format_time;
use crate::base::time::Timestamp;
use crate::chat::access;
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Place, Text, Tone};
use crate::config::{ChatId, Config, RoutineOrigin, RoutineSpec};
use crate::store::{Job, Result, Store, retry_on_conflict};
use crate::team::room::{RoutineOutcome, RoutineReport};

/// Handles one job of a routine's queue.
pub async fn run_job(store: &Store, config: &Config, job: &Job) -> Result<()> {
    let payload: RoutineJob = job.payload()?;
    let number = job.queue().trim_start_matches(QUEUE_PREFIX);
    // No routine has the number 0, so a job with a bad number is just finished.
    let number = number.parse().unwrap_or(0);
    retry_on_conflict(|| async {
        let mut transaction = store.begin();
        transaction.finish(&job.lease);
        let mut routines = RoutineTransaction::new(&mut transaction, config);
        routines.handle_job(number, &payload).await?;
        transaction.commit().await
    })
    .await
}

/// Brings the stored routines in line with the configured ones, and with the time zone.
pub async fn sync_with_config(store: &Store, config: &Config) -> Result<()> {
    retry_on_conflict(|| async {
        let mut transaction = store.begin();
        RoutineTransaction::new(&mut transaction, config)
            .sync_all()
            .await?;
        transaction.commit().await
    })
    .await
}

/// Reschedules the routines that were scheduled by a clock which has been set back since.
pub async fn reschedule(store: &Store, config: &Config) -> Result<()> {
    retry_on_conflict(|| async {
        let mut transaction = store.begin();
        RoutineTransaction::new(&mut transaction, config)
            .reschedule_all()
            .await?;
        transaction.commit().await
    })
    .await
}

/// The text `key`, with the values that every text about a routine has.
fn routine_text(key: &str, number: u64, routine: &Routine) -> Text {
    Text::new(key)
        .with("id", number)
        .with("name", routine.spec.name())
}

impl RoutineTransaction<'_, '_> {
    async fn handle_job(&mut self, number: u64, job: &RoutineJob) -> Result<()> {
        let Some(mut routine) = self.load(number).await? else {
            return Ok(());
        };
        match job {
            RoutineJob::Timer => self.on_timer(number, &mut routine).await?,
            RoutineJob::RunEnded(report) => self.on_run_ended(number, &mut routine, report).await?,
        }
        self.save(number, &routine);
        Ok(())
    }

    async fn on_timer(&mut self, number: u64, routine: &mut Routine) -> Result<()> {
        match routine.advance_to(self.now, &self.config.timezone) {
            Due::NotYet => Ok(()),
            Due::Now => self.start_scheduled_run(number, routine).await,
            Due::Missed(due) => {
                log_skip(number, RunOutcome::Missed);
                self.announce_skip(number, routine, RunOutcome::Missed, due)
                    .await
            }
        }
    }

    async fn start_scheduled_run(&mut self, number: u64, routine: &mut Routine) -> Result<()> {
        if self.is_halted().await? {
            return self.skip_run(number, routine, RunOutcome::Halted).await;
        }
        let destination = match self.destination(routine).await? {
            Ok(destination) => destination,
            Err(error) => return self.fail_run(number, routine, error).await,
        };
        let outcome = match self.start_run(number, routine, &destination).await? {
            Ok(()) => return Ok(()),
            Err(StartError::Halted) => RunOutcome::Halted,
            Err(StartError::Busy) => RunOutcome::Busy,
        };
        self.skip_run(number, routine, outcome).await
    }

    async fn skip_run(
        &mut self,
        number: u64,
        routine: &mut Routine,
        outcome: RunOutcome,
    ) -> Result<()> {
        log_skip(number, outcome);
        routine.record_skip(self.now, outcome);
        // A skip is only recorded if a later run will make up for it.
        if routine.is_over() {
            self.announce_skip(number, routine, outcome, self.now)
                .await?;
        }
        Ok(())
    }

    async fn fail_run(
        &mut self,
        number: u64,
        routine: &mut Routine,
        error: DestinationError,
    ) -> Result<()> {
        tracing::warn!(routine = number, astray = %error, "a routine cannot run");
        let text = routine_text("routine_refused", number, routine)
            .with("refusal", RoutineRefusal::NoDestination(error));
        self.notify(routine, Card::error(text)).await?;

        let is_paused = routine.record_failed_start(self.now);
        if is_paused {
            self.announce_failure_pause(number, routine).await?;
        }
        Ok(())
    }

    async fn on_run_ended(
        &mut self,
        number: u64,
        routine: &mut Routine,
        report: &RoutineReport,
    ) -> Result<()> {
        let was_paused = routine.pause.is_some();
        let is_paused = routine.record_end(&report.run_id, report.outcome);
        if report.outcome == RoutineOutcome::Undelivered {
            // A run that began before the pause has nothing new to tell.
            if !was_paused {
                self.announce_undelivered(number, routine, is_paused)
                    .await?;
            }
        } else if is_paused {
            self.announce_failure_pause(number, routine).await?;
        }
        Ok(())
    }

    async fn announce_skip(
        &mut self,
        number: u64,
        routine: &Routine,
        outcome: RunOutcome,
        due: Timestamp,
    ) -> Result<()> {
        let zone = &self.config.timezone;
        let text = routine_text("routine_skipped", number, routine)
            .with("outcome", outcome)
            .with("due", format_time(due, zone))
            .with("next", routine.next.map(|next| format_time(next, zone)));
        let card =
            Card::warning(text).with_button("run_routine", &format!("/routine run {number}"));
        self.notify(routine, card).await
    }

    async fn announce_failure_pause(&mut self, number: u64, routine: &Routine) -> Result<()> {
        let text = routine_text("routine_gave_up", number, routine).with("failures", MAX_FAILURES);
        // It is a task's card, because a plain notice cannot mention anyone.
        let mut card = Card::task(Tone::Error, text, String::new());
        card.pings = access::leads(self.transaction.store(), self.config).await?;
        let card = card.with_button("resume_routine", &format!("/routine resume {number}"));
        self.notify(routine, card).await
    }

    /// Tells a lead that the chat refused a run's answer, as when it has removed the bot.
    async fn announce_undelivered(
        &mut self,
        number: u64,
        routine: &Routine,
        is_paused: bool,
    ) -> Result<()> {
        tracing::warn!(routine = number, "a routine's report cannot be delivered");
        let chat = routine.last_run.as_ref().map(|(chat, _)| chat);
        let text = routine_text("routine_undelivered", number, routine)
            .with("is_paused", is_paused)
            .with("chat", chat.map(ChatId::to_string));
        self.notify_lead(Card::error(text), chat).await
    }

    /// Posts in the routine's chat or, if it has none any more, to a lead and the console.
    async fn notify(&mut self, routine: &Routine, card: Card) -> Result<()> {
        let Ok(destination) = self.destination(routine).await? else {
            return self.notify_lead(card, None).await;
        };
        let delivery = Delivery::new(&destination.place, card)
            .with_default_sender(destination.room.coordinator());
        outbox::post(self.transaction, &delivery);
        Ok(())
    }

    /// Posts in one lead's direct chat, other than `unreachable`, and in the console.
    async fn notify_lead(&mut self, card: Card, unreachable: Option<&ChatId>) -> Result<()> {
        if let Some(place) = self.find_lead_chat(unreachable).await? {
            outbox::post(self.transaction, &Delivery::new(&place, card.clone()));
        }
        outbox::post(self.transaction, &Delivery::new(&Place::console(), card));
        Ok(())
    }

    async fn find_lead_chat(&self, unreachable: Option<&ChatId>) -> Result<Option<Place>> {
        let store = self.transaction.store();
        let leads = access::leads(store, self.config).await?;
        for account in &self.config.accounts {
            let platform = account.id.platform();
            for lead in leads.iter().filter(|lead| lead.platform() == platform) {
                let place = Place::direct_with(store, lead, &account.id).await?;
                if Some(&place.chat) != unreachable {
                    return Ok(Some(place));
                }
            }
        }
        Ok(None)
    }

    async fn reschedule_all(&mut self) -> Result<()> {
        for (number, _) in self.load_index().await?.entries {
            let Some(stored) = self.load(number).await? else {
                continue;
            };
            let mut routine = stored.clone();
            routine.update(stored.spec.clone(), self.now, &self.config.timezone);
            if routine != stored {
                self.save(number, &routine);
            }
        }
        Ok(())
    }

    async fn sync_all(&mut self) -> Result<()> {
        let configured = &self.config.routines;
        let stored_index = self.load_index().await?;
        let mut index = stored_index.clone();
        for (origin, _) in configured {
            if !index.entries.iter().any(|(_, listed)| listed == origin) {
                index.add(origin.clone());
            }
        }

        for (number, origin) in index.entries.clone() {
            let stored = self.load(number).await?;
            let entry = configured.iter().find(|(listed, _)| *listed == origin);
            match (stored, entry) {
                // It was removed from the configuration.
                (_, None) if origin != RoutineOrigin::Chat => self.delete(&mut index, number),
                // It was added in a chat and cannot be read. A person can remove it.
                (None, None) => {}
                (None, Some((_, spec))) => {
                    let routine = Routine::new(spec.clone(), None, self.now, &self.config.timezone);
                    self.save(number, &routine);
                }
                (Some(stored), Some((_, spec))) => self.sync_one(number, &stored, spec),
                (Some(stored), None) => self.sync_one(number, &stored, &stored.spec),
            }
        }

        if index != stored_index {
            self.save_index(&index);
        }
        Ok(())
    }

    fn sync_one(&mut self, number: u64, stored: &Routine, spec: &RoutineSpec) {
        let mut routine = stored.clone();
        routine.update(spec.clone(), self.now, &self.config.timezone);
        if routine != *stored {
            self.save(number, &routine);
        } else if routine.next.is_some() {
            // The timer's job may have been dropped. A timer that fires twice does no harm.
            self.update_timer(number, &routine);
        }
    }
}

fn log_skip(number: u64, outcome: RunOutcome) {
    tracing::info!(routine = number, ?outcome, "a routine was skipped");
}
