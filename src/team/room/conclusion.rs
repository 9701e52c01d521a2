//! The commit that ends a turn: its history, its card, and whoever speaks next.

use super::driver::RoomTransaction;
use super::floor::{Ending, Reason, Word};
use super::mentions::Mentions;
use super::news;
use super::transcript::TranscriptEntry;
use super::turn::TurnJob;
use crate::agent::{History, Interruption, Reply, RunContext, SpendLimit, chat_folder_name};
use crate::base::text::truncate_end;
use crate::base::time::HOUR;
use crate::chat::access;
use crate::chat::outbox::{self, Delivery};
use crate::chat::settings::room_of_work;
use crate::chat::{Card, Epochs, Layout, LiveMessage, Text};
use crate::host::workspace::Workspace;
use crate::jobs::{Outcome, Pause, affinity, notices};
use crate::store::{Commit, Result, Transaction};

/// What one bot can pass to another, in a hand-off or in its answer.
pub const MAX_HAND_OFF_CHARS: usize = 16_000;

pub(super) struct Conclusion<'a> {
    pub job: &'a TurnJob,
    pub context: &'a RunContext,
    pub history: Option<&'a History>,
    pub live_card: Option<&'a LiveMessage>,
}

impl Conclusion<'_> {
    /// Returns how the turn ended, for the log.
    pub async fn write(
        &self,
        transaction: &mut Transaction<'_>,
        outcome: &Outcome<Reply>,
    ) -> Result<&'static str> {
        let RunContext {
            turn,
            bot,
            place,
            config,
            ..
        } = self.context;
        let due = &self.job.turn.due;
        self.note_where_the_files_are(transaction);

        let room = room_of_work(transaction, config, place, bot).await?;
        let epochs = Epochs::read(transaction, &place.chat).await?;
        let mut driver = RoomTransaction::open(transaction, config, &room, &epochs, place).await?;
        let stopped = Err(Interruption::Stopped);
        let outcome = if driver.is_running(turn) {
            outcome
        } else {
            &stopped
        };

        if let Some(history) = self.history
            && keeps_history(outcome)
        {
            history.save(driver.transaction, None, self.context.meter.total());
        }
        if let Err(Interruption::Paused(limit)) = outcome {
            self.announce_pause(&mut driver, limit).await?;
        }
        self.post_last_card(driver.transaction, outcome);
        if let Some(entry) = self.transcript_entry(outcome) {
            driver.record(&entry).await?;
        }
        if let Some(chore) = due.chore() {
            chore.report(driver.transaction, due.origin(), outcome);
        }
        driver.end(turn, self.ending(outcome)).await?;

        Ok(match outcome {
            Ok(Reply::Spoke(_)) => "answered",
            Ok(Reply::Passed | Reply::Submitted) | Err(Interruption::Parked(_)) => "passed",
            Err(Interruption::Paused(_)) => "paused",
            Err(Interruption::Failed(_)) => "failed",
            Err(Interruption::Stopped) => "stopped",
        })
    }

    /// With several gateways, later turns in the chat prefer the one on which a bot has files.
    fn note_where_the_files_are(&self, transaction: &mut Transaction<'_>) {
        let store = transaction.store();
        if !store.is_shared() {
            return;
        }
        let chat = &self.context.place.chat;
        let folder = chat_folder_name(&chat.to_string());
        if Workspace::new(&self.context.config.home, &folder, Vec::new())
            .root()
            .exists()
        {
            affinity::take(store, transaction, &affinity::of_chat(chat));
        }
    }

    /// One notice for each cause and reason, however many bots it pauses.
    async fn announce_pause(
        &self,
        driver: &mut RoomTransaction<'_, '_>,
        limit: &SpendLimit,
    ) -> Result<()> {
        let RunContext {
            turn,
            place,
            config,
            ..
        } = self.context;
        let reason = match limit {
            SpendLimit::Budget(budget) if budget.is_daily() => budget.budget.to_string(),
            SpendLimit::Budget(_) | SpendLimit::Quota(_) => turn.clone(),
        };
        let name = format!("paused:{}:{}:{reason}", place.chat, self.job.turn.due.cause);
        if !driver.transaction.once_per(HOUR, &name).await? {
            return Ok(());
        }

        let card = notices::paused(limit, self.context);
        driver.notify(place, card.clone());
        if Pause::from(limit) == Pause::DailyBudget {
            // Only a lead can raise it.
            let leads = access::leads(driver.transaction.store(), config).await?;
            if let Some(direct_chat) = place.escalation_place(&leads) {
                driver.notify(&direct_chat, card);
            }
        }
        Ok(())
    }

    /// The last card takes the live card's place. With no last card, the live one is removed.
    fn post_last_card(&self, commit: &mut Commit, outcome: &Outcome<Reply>) {
        let place = &self.context.place;
        let mut delivery = match self.last_card(outcome) {
            Some(card) => Delivery::new(place, card.with_author(&self.context.bot)),
            None if self.live_card.is_some() => Delivery::without_card(place),
            None => return,
        };
        delivery.replaces = self.live_card.cloned();
        delivery.reply_to = self.job.reply_to.clone();
        if let Ok(Reply::Spoke(_)) = outcome {
            // A stop discards speech that is not sent yet.
            delivery.stamp = Some(self.context.stamp.clone());
        }
        let due = &self.job.turn.due;
        delivery.if_undeliverable = due.chore().map(|chore| chore.undelivered(due.origin()));
        outbox::post(commit, &delivery);
    }

    fn last_card(&self, outcome: &Outcome<Reply>) -> Option<Card> {
        let bot = &self.context.bot;
        let due = &self.job.turn.due;
        let routine = due.chore().map(|chore| &chore.title);
        let has_live_card = self.live_card.is_some();
        match outcome {
            Ok(Reply::Spoke(speech)) => {
                let mut note = None;
                if speech.fallback.is_some() || speech.cut_off || routine.is_some() {
                    let text = Text::new("reply_note")
                        .with("fallback", &speech.fallback)
                        .with("cut_off", speech.cut_off)
                        .with("routine", routine);
                    note = Some(text);
                }
                Some(Card::from_bot(Layout::Reply, bot, speech.text.clone()).with_note(note))
            }
            Ok(Reply::Passed) if due.reason == Reason::Addressed => {
                Some(Card::info(Text::new("nothing_to_add").with("bot", bot)))
            }
            Err(Interruption::Failed(failure)) => {
                let who = match routine {
                    Some(title) => format!("[bot:{bot}] {title}"),
                    None => bot.to_string(),
                };
                Some(notices::failed(failure, &who))
            }
            // The stop's confirmation says the rest.
            Err(Interruption::Stopped) if has_live_card => {
                Some(Card::info(Text::new("stopped_turn")))
            }
            Err(Interruption::Paused(_)) if has_live_card => {
                Some(Card::info(Text::new("paused_turn")))
            }
            Ok(Reply::Passed | Reply::Submitted)
            | Err(Interruption::Parked(_) | Interruption::Paused(_) | Interruption::Stopped) => {
                None
            }
        }
    }

    /// What the chat's other bots read of this turn.
    fn transcript_entry(&self, outcome: &Outcome<Reply>) -> Option<TranscriptEntry> {
        let bot = &self.context.bot;
        let due = &self.job.turn.due;
        let mut sender = None;
        if due.reason == Reason::HandedOff {
            sender = due.errand.as_ref().map(|errand| errand.from.clone());
        }
        let missing_answer = match outcome {
            Ok(Reply::Spoke(speech)) => {
                return Some(TranscriptEntry::Bot {
                    bot: bot.clone(),
                    text: speech.text.clone(),
                    to: sender,
                    elsewhere: due.errand.is_some(),
                });
            }
            Ok(Reply::Passed | Reply::Submitted) | Err(Interruption::Parked(_)) => Word::Nothing,
            Err(Interruption::Failed(_)) => Word::Failure,
            Err(Interruption::Paused(_) | Interruption::Stopped) => return None,
        };
        if due.reason != Reason::HandedOff {
            return None;
        }
        Some(TranscriptEntry::Note(news::unanswered(
            bot,
            &missing_answer,
        )))
    }

    /// The outcome, as the floor needs it to choose the next speaker.
    fn ending(&self, outcome: &Outcome<Reply>) -> Ending {
        match outcome {
            Ok(Reply::Spoke(speech)) => {
                let mentions = Mentions::in_prose(&speech.text, &self.context.config.profiles);
                Ending::Spoke {
                    text: truncate_end(&speech.text, MAX_HAND_OFF_CHARS),
                    mentions: mentions.bots,
                    calls_team: mentions.team,
                }
            }
            Ok(Reply::Passed | Reply::Submitted) | Err(Interruption::Parked(_)) => Ending::Passed,
            Err(Interruption::Paused(limit)) => Ending::Paused(limit.into()),
            Err(Interruption::Failed(_) | Interruption::Stopped) => Ending::Failed,
        }
    }
}

/// After most failures the turn's input stays unread, so that "try again" finds the question. A
/// turn that poisoned its history has been taken out of it, and that is kept.
fn keeps_history(outcome: &Outcome<Reply>) -> bool {
    match outcome {
        Ok(_) | Err(Interruption::Paused(_)) => true,
        Err(interruption) => interruption.poisons_history(),
    }
}
