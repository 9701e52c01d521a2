//! The commit that ends a turn: its history and usage, its card, and whoever speaks next.

use super::driver::Driver;
use super::floor::{Ending, Reason, Word};
use super::mentions::Mentions;
use super::seats;
use super::settings::room_of_work;
use super::transcript::Entry;
use super::turn::Order;
use super::{access, news, pausing};
use crate::agent::{Failure, History, Mandate, Outcome, Speech};
use crate::base::text::head;
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Epochs, Layout, Live, LiveCard, Text};
use crate::store::{Result, Store};

/// Characters that one bot can pass to another, in a hand-off or in its answer.
pub const LONGEST_WORD: usize = 16_000;

pub(super) struct Conclusion<'a> {
    pub order: &'a Order,
    pub mandate: &'a Mandate,
    pub outcome: &'a Outcome,
    pub history: Option<&'a History>,
    pub card: &'a LiveCard<'a>,
    pub live: Option<Live>,
}

impl Conclusion<'_> {
    /// Returns how the turn ended, for the log.
    pub async fn commit(&self, store: &Store) -> Result<&'static str> {
        let Mandate {
            turn,
            bot,
            place,
            stamp,
            lease,
            config,
            ..
        } = self.mandate;
        let mut transaction = store.begin();
        transaction.finish(lease);
        self.card.close(&mut transaction);
        if store.is_shared() && super::crew::has_files(config, &place.chat) {
            seats::take(store, &mut transaction, &seats::of_chat(&place.chat));
        }
        let room = room_of_work(&mut transaction, config, place, bot).await?;
        let epochs = Epochs::read(&mut transaction, &place.chat).await?;
        let mut driver = Driver::open(&mut transaction, config, &room, &epochs, place).await?;
        let outcome = if driver.is_running(turn) && epochs.allow(stamp) {
            self.outcome
        } else {
            &Outcome::Stopped
        };

        if let Some(history) = self.history.filter(|_| outcome.keeps_history()) {
            history.save(driver.transaction, None, self.mandate.meter.total());
        }
        let charges = self.mandate.wind_up(driver.transaction).await?;
        if let Outcome::Paused(pause) = outcome {
            let leads = access::leads(store, config).await?;
            pausing::announce(
                &mut driver,
                self.mandate,
                &leads,
                &self.order.turn.due.cause,
                pause,
            )
            .await?;
        }
        let card = self.last_word(outcome);
        if card.is_some() || self.live.is_some() {
            let mut delivery = card.map_or_else(
                || Delivery::nothing(place),
                |card| Delivery::new(place, card),
            );
            (delivery.replaces, delivery.reply_to) =
                (self.live.clone(), self.order.reply_to.clone());
            delivery.stamp = matches!(outcome, Outcome::Spoke(_)).then(|| stamp.clone());
            let due = &self.order.turn.due;
            delivery.if_undeliverable = due.chore().map(|chore| chore.undelivered(due.origin()));
            outbox::post(driver.transaction, &delivery);
        }

        let (due, errand) = (&self.order.turn.due, self.order.turn.due.errand.as_ref());
        let unanswered = |word| {
            (due.reason == Reason::HandedOff).then(|| Entry::Note(news::unanswered(bot, &word)))
        };
        let (entry, ending, name) = match outcome {
            Outcome::Spoke(Speech { text, .. }) => {
                let Mentions { bots, team } = Mentions::in_prose(text, &config.profiles);
                let to = errand
                    .filter(|_| due.reason == Reason::HandedOff)
                    .map(|errand| errand.from.clone());
                let entry = Entry::Bot {
                    bot: bot.clone(),
                    text: text.clone(),
                    to,
                    elsewhere: errand.is_some(),
                };
                (
                    Some(entry),
                    Ending::Spoke {
                        text: head(text, LONGEST_WORD),
                        mentions: bots,
                        calls_team: team,
                    },
                    "answered",
                )
            }
            Outcome::Passed | Outcome::Concluded | Outcome::Parked(_) => {
                (unanswered(Word::Nothing), Ending::Passed, "passed")
            }
            Outcome::Paused(pause) => (None, Ending::Paused(pausing::until(pause)), "paused"),
            Outcome::Failed(_) => (unanswered(Word::Failure), Ending::Failed, "failed"),
            Outcome::Stopped => (None, Ending::Failed, "stopped"),
        };
        if let Some(entry) = entry {
            driver.record(&entry).await?;
        }
        if let Some(chore) = due.chore() {
            chore.report(driver.transaction, due.origin(), outcome);
        }
        driver.end(turn, ending).await?;
        transaction.commit().await?;
        charges.stored();
        Ok(name)
    }

    fn last_word(&self, outcome: &Outcome) -> Option<Card> {
        let (bot, routine) = (
            &self.mandate.bot,
            self.order.turn.due.chore().map(|chore| &chore.title),
        );
        let card = match outcome {
            Outcome::Spoke(Speech {
                text,
                fallback,
                cut_off,
            }) => {
                let note = Text::new("reply_note")
                    .with("fallback", fallback)
                    .with("cut_off", cut_off);
                let is_noted = fallback.is_some() || *cut_off || routine.is_some();
                Card::spoken(Layout::Reply, bot, text.clone())
                    .noting(is_noted.then(|| note.with("routine", routine)))
            }
            Outcome::Passed if self.order.turn.due.reason == Reason::Addressed => {
                Card::info(Text::new("nothing_to_add").with("bot", bot))
            }
            Outcome::Failed(failure) => {
                let who =
                    routine.map_or_else(|| bot.to_string(), |title| format!("[bot:{bot}] {title}"));
                Card::error(explain(failure).with("bot", who))
            }
            // The stop's confirmation says the rest.
            Outcome::Stopped if self.live.is_some() => Card::info(Text::new("stopped_turn")),
            Outcome::Paused(_) if self.live.is_some() => Card::info(Text::new("paused_turn")),
            Outcome::Passed
            | Outcome::Concluded
            | Outcome::Parked(_)
            | Outcome::Paused(_)
            | Outcome::Stopped => {
                return None;
            }
        };
        Some(card.by(bot))
    }
}

pub(super) fn explain(failure: &Failure) -> Text {
    match failure {
        Failure::Model(error) => Text::new("model_failed")
            .with("kind", error.kind)
            .with("model", &error.model)
            .with("detail", &error.detail),
        Failure::TooManySteps => Text::new("too_many_steps"),
        Failure::Stuck(tool) => Text::new("stuck").with("tool", head(tool, 64)),
        Failure::NoProfile => Text::new("no_profile"),
        Failure::NoModel(model) => Text::new("no_model").with("model", model),
        Failure::Refused(_) | Failure::Runtime(..) | Failure::Internal => {
            Text::new("internal_failure")
        }
    }
}
