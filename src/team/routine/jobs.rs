//! What happens to routines with nobody asking: a timer comes due, a run ends, or the home is read.

use serde::{Deserialize, Serialize};

use super::desk::{Desk, Obstacle};
use super::orders::Refusal;
use super::state::{MAX_FAILURES, Outcome, Routine, Wake};
use super::view::moment;
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Place, Text, Tone};
use crate::config::{ChatId, Config, Origin};
use crate::store::{Job, Result, Store, settle};
use crate::team::room::{End, Report, access};

/// The start of the names of its queues.
pub const QUEUE: &str = "routine:";

/// The payload of the job. Untagged, because a room sends its report without knowing this type.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Summons {
    Timer,
    Ended(Report),
}

pub async fn perform(store: &Store, config: &Config, job: &Job) -> Result<()> {
    let summons: Summons = job.payload()?;
    let number = job
        .queue()
        .trim_start_matches(QUEUE)
        .parse()
        .unwrap_or_default();
    settle(|| async {
        let mut transaction = store.begin();
        transaction.finish(&job.lease);
        let mut desk = Desk::new(&mut transaction, config);
        if let Some(mut routine) = desk.load(number).await? {
            let has_given_up = match &summons {
                Summons::Timer => desk.wake(number, &mut routine).await?,
                Summons::Ended(Report {
                    cause,
                    end: End::Undelivered,
                }) => {
                    desk.pause_as_unread(number, &mut routine, cause).await?;
                    false
                }
                Summons::Ended(Report { cause, end }) => routine.end(cause, *end),
            };
            if has_given_up {
                let text =
                    about("routine_gave_up", number, &routine).with("failures", MAX_FAILURES);
                // A plain notice cannot mention anyone.
                let card = Card::task(Tone::Error, text, String::new());
                let card = Card {
                    pings: access::leads(store, config).await?,
                    ..card
                };
                desk.notify(
                    &routine,
                    card.button("resume_routine", &format!("/routine resume {number}")),
                )
                .await?;
            }
            desk.save(number, &routine);
        }
        transaction.commit().await
    })
    .await
}

/// Brings the store in line with the home's routines and its time zone.
pub async fn adopt(store: &Store, config: &Config) -> Result<()> {
    settle(|| async {
        let mut transaction = store.begin();
        Desk::new(&mut transaction, config).adopt().await?;
        transaction.commit().await
    })
    .await
}

/// Plans anew the routines that were planned by a clock which has been set back since.
pub async fn replan(store: &Store, config: &Config) -> Result<()> {
    settle(|| async {
        let mut transaction = store.begin();
        Desk::new(&mut transaction, config).replan().await?;
        transaction.commit().await
    })
    .await
}

fn about(key: &str, number: u64, routine: &Routine) -> Text {
    Text::new(key)
        .with("id", number)
        .with("name", routine.agenda.name())
}

impl Desk<'_, '_> {
    /// Returns whether the routine has failed once too often.
    async fn wake(&mut self, number: u64, routine: &mut Routine) -> Result<bool> {
        let (now, zone) = (self.now, &self.config.timezone);
        let (outcome, due) = match routine.wake(now, zone) {
            Wake::NotYet => return Ok(false),
            Wake::Missed(due) => (Outcome::Missed, due),
            Wake::Run if self.is_halted().await? => (Outcome::Halted, now),
            Wake::Run => match self.destination(routine).await? {
                Ok(destination) => match self.begin(number, routine, &destination).await? {
                    Ok(()) => return Ok(false),
                    Err(Obstacle::Halted) => (Outcome::Halted, now),
                    Err(Obstacle::Busy) => (Outcome::Busy, now),
                },
                Err(astray) => {
                    tracing::warn!(routine = number, %astray, "a routine cannot run");
                    let text = about("routine_refused", number, routine)
                        .with("refusal", Refusal::Astray(astray));
                    self.notify(routine, Card::error(text)).await?;
                    return Ok(routine.fail(now));
                }
            },
        };
        tracing::info!(routine = number, ?outcome, "a routine was skipped");
        if outcome != Outcome::Missed {
            routine.skip(now, outcome);
        }
        // A skip that the next run will make good is only recorded.
        if outcome == Outcome::Missed || routine.is_over() {
            let text = about("routine_skipped", number, routine).with("outcome", outcome);
            let text = text
                .with("due", moment(due, zone))
                .with("next", routine.next.map(|next| moment(next, zone)));
            self.notify(
                routine,
                Card::warning(text).button("run_routine", &format!("/routine run {number}")),
            )
            .await?;
        }
        Ok(false)
    }

    /// In the routine's chat or, where it has none any more, in a lead's and the console's.
    async fn notify(&mut self, routine: &Routine, card: Card) -> Result<()> {
        if let Ok(found) = self.destination(routine).await? {
            outbox::post(
                self.transaction,
                &Delivery::new(&found.place, card).voiced_by(found.room.lead()),
            );
            return Ok(());
        }
        self.tell_a_lead(card, None).await
    }

    /// The chat did not take what the run `cause` had to say, as when it has removed the bot.
    async fn pause_as_unread(
        &mut self,
        number: u64,
        routine: &mut Routine,
        cause: &str,
    ) -> Result<()> {
        let was_paused = routine.pause.is_some();
        let is_paused = routine.end(cause, End::Undelivered);
        // Runs that had begun before the pause have nothing to add.
        if was_paused {
            return Ok(());
        }
        tracing::warn!(routine = number, "a routine's report cannot be delivered");
        let chat = routine.latest.as_ref().map(|(chat, _)| chat);
        let text = about("routine_undelivered", number, routine).with("is_paused", is_paused);
        self.tell_a_lead(
            Card::error(text.with("chat", chat.map(ChatId::to_string))),
            chat,
        )
        .await
    }

    /// In the console, and in the first direct chat with a lead that is not `unreachable`.
    async fn tell_a_lead(&mut self, card: Card, unreachable: Option<&ChatId>) -> Result<()> {
        let store = self.transaction.store();
        let leads = access::leads(store, self.config).await?;
        'accounts: for account in &self.config.accounts {
            for lead in leads.iter().filter(|lead| lead.0 == account.id.0) {
                let place = Place::direct_with(store, lead, &account.id).await?;
                if Some(&place.chat) != unreachable {
                    outbox::post(self.transaction, &Delivery::new(&place, card.clone()));
                    break 'accounts;
                }
            }
        }
        outbox::post(self.transaction, &Delivery::new(&Place::console(), card));
        Ok(())
    }

    async fn replan(&mut self) -> Result<()> {
        for (number, _) in self.index().await?.entries {
            let Some(old) = self.load(number).await? else {
                continue;
            };
            let mut routine = old.clone();
            routine.revise(old.agenda.clone(), self.now, &self.config.timezone);
            if routine != old {
                self.save(number, &routine);
            }
        }
        Ok(())
    }

    async fn adopt(&mut self) -> Result<()> {
        let (config, before) = (self.config, self.index().await?);
        let mut index = before.clone();
        for (origin, _) in &config.routines {
            if index.entries.iter().all(|(_, known)| known != origin) {
                index.add(origin.clone());
            }
        }
        for (number, origin) in index.entries.clone() {
            let wanted = config
                .routines
                .iter()
                .find(|(known, _)| *known == origin)
                .map(|(_, agenda)| agenda.clone());
            match (self.load(number).await?, wanted) {
                (_, None) if origin != Origin::Chat => self.delete(&mut index, number),
                (None, None) => {}
                (None, Some(agenda)) => self.save(
                    number,
                    &Routine::new(agenda, None, self.now, &config.timezone),
                ),
                (Some(old), wanted) => {
                    let mut routine = old.clone();
                    routine.revise(
                        wanted.unwrap_or_else(|| old.agenda.clone()),
                        self.now,
                        &config.timezone,
                    );
                    if routine != old {
                        self.save(number, &routine);
                    } else if routine.next.is_some() {
                        // In case its job was dropped. A timer that comes twice does no harm.
                        self.set_timer(number, &routine);
                    }
                }
            }
        }
        if index != before {
            self.save_index(&index);
        }
        Ok(())
    }
}
