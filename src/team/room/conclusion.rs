//! The commit that ends a turn: its history, its card, and whoever speaks next.

use super::floor::{HandOffMessage, Reason, TurnEnding};
use super::job::TurnJob;
use super::mentions::Mentions;
use super::transaction::RoomTransaction;
use super::transcript::TranscriptEntry;
use super::turn_input;
use crate::agent::{History, Interruption, Reply, RunContext, SpendLimit, chat_folder_name};
use crate::base::random;
use crate::base::text::truncate_end;
use crate::base::time::HOUR;
use crate::chat::outbox::{self, Delivery};
use crate::chat::settings::room_of_work;
use crate::chat::{Card, Epochs, Layout, LiveMessage, Text, access};
use crate::config::Config;
use crate::host::workspace::Workspace;
use crate::jobs::{Outcome, Pause, affinity, notices};
use crate::store::{Commit, Result, Transaction};

/// The most that one bot can pass to another, in a hand-off or in the answer to one.
pub const MAX_HAND_OFF_CHARS: usize = 16_000;

/// What a turn has left behind, ready to be written with its outcome.
pub(super) struct Conclusion<'a> {
    pub job: &'a TurnJob,
    pub context: &'a RunContext,
    /// `None` if the turn was cut off before the agent returned.
    pub history: Option<&'a History>,
    pub live_card: Option<&'a LiveMessage>,
}

impl Conclusion<'_> {
    pub async fn write(
        &self,
        transaction: &mut Transaction<'_>,
        outcome: &Outcome<Reply>,
    ) -> Result<()> {
        let RunContext {
            bot, place, config, ..
        } = self.context;
        let turn_id = &self.job.turn.id;
        let pending = &self.job.turn.pending;
        self.claim_affinity(transaction);

        let room = room_of_work(transaction, config, place, bot).await?;
        let epochs = Epochs::read(transaction, &place.chat).await?;
        let mut room_transaction =
            RoomTransaction::open(transaction, config, &room, &epochs, place).await?;
        let stopped = Err(Interruption::Stopped);
        let outcome = if room_transaction.is_running(turn_id) {
            outcome
        } else {
            &stopped
        };

        if let Some(history) = self.history
            && should_save_history(outcome)
        {
            history.save(
                room_transaction.transaction,
                None,
                self.context.meter.total(),
            );
        }
        if let Err(Interruption::Paused(limit)) = outcome {
            self.announce_pause(&mut room_transaction, limit).await?;
        }
        self.post_last_card(room_transaction.transaction, outcome);
        if let Some(entry) = self.transcript_entry(outcome) {
            room_transaction.record(&entry).await?;
        }
        if let Some(run) = pending.routine_run() {
            run.report(room_transaction.transaction, pending.origin(), outcome);
        }
        room_transaction
            .end_turn(turn_id, self.ending(outcome))
            .await?;

        Ok(())
    }

    /// With several gateways, later turns in the chat prefer the one on which a bot has files.
    fn claim_affinity(&self, transaction: &mut Transaction<'_>) {
        let store = transaction.store();
        if !store.is_shared() {
            return;
        }
        let chat = &self.context.place.chat;
        let folder = chat_folder_name(&chat.to_string());
        let workspace = Workspace::new(&self.context.config.home, &folder, Vec::new());
        if workspace.root().exists() {
            affinity::claim(store, transaction, &affinity::of_chat(chat));
        }
    }

    /// Posts one notice for each trigger and limit, however many bots the limit pauses.
    async fn announce_pause(
        &self,
        room_transaction: &mut RoomTransaction<'_, '_>,
        limit: &SpendLimit,
    ) -> Result<()> {
        let RunContext { place, config, .. } = self.context;
        let turn = &self.job.turn;
        let reason = match limit {
            SpendLimit::Budget(budget) if budget.is_daily() => budget.budget.to_string(),
            SpendLimit::Budget(_) => turn.id.clone(),
            SpendLimit::Quota(error) => account_of(config, &error.model),
        };
        let name = format!("paused:{}:{}:{reason}", place.chat, turn.pending.trigger_id);
        if !room_transaction.transaction.once_per(HOUR, &name).await? {
            return Ok(());
        }

        let card = notices::paused(limit, self.context);
        room_transaction.notify(place, card.clone());
        if Pause::from(limit) == Pause::DailyBudget {
            // Only a lead can raise the day's budget, so one is told directly too.
            let leads = access::leads(room_transaction.transaction.store(), config).await?;
            if let Some(direct_chat) = place.escalation_place(&leads) {
                room_transaction.notify(&direct_chat, card);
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
            delivery.epoch_snapshot = Some(self.context.epoch_snapshot.clone());
        }
        let pending = &self.job.turn.pending;
        if let Some(run) = pending.routine_run() {
            delivery.if_undeliverable = Some(run.undelivered_report(pending.origin()));
        }
        outbox::post(commit, &delivery);
    }

    fn last_card(&self, outcome: &Outcome<Reply>) -> Option<Card> {
        let bot = &self.context.bot;
        let pending = &self.job.turn.pending;
        let routine = pending.routine_run().map(|run| &run.title);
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
            Ok(Reply::Passed) if pending.reason == Reason::Addressed => {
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
            Err(Interruption::Stopped) => self.live_card.map(|live| live.stopped_card(bot)),
            Err(Interruption::Paused(_)) if has_live_card => {
                Some(Card::info(Text::new("paused_turn")))
            }
            Ok(Reply::Passed | Reply::Submitted)
            | Err(Interruption::Parked(_) | Interruption::Paused(_)) => None,
        }
    }

    /// What the chat's other bots read of this turn.
    fn transcript_entry(&self, outcome: &Outcome<Reply>) -> Option<TranscriptEntry> {
        let bot = &self.context.bot;
        let pending = &self.job.turn.pending;
        // The bot whose hand-off this turn answers.
        let sender = match &pending.hand_off {
            Some(hand_off) if pending.reason == Reason::HandedOff => Some(hand_off.from.clone()),
            _ => None,
        };
        let missing_answer = match outcome {
            Ok(Reply::Spoke(speech)) => {
                return Some(TranscriptEntry::Bot {
                    bot: bot.clone(),
                    text: speech.text.clone(),
                    to: sender,
                    elsewhere: pending.is_in_bot_chat(),
                });
            }
            Ok(Reply::Passed | Reply::Submitted) | Err(Interruption::Parked(_)) => {
                HandOffMessage::NoAnswer
            }
            Err(Interruption::Failed(_)) => HandOffMessage::Failure,
            Err(Interruption::Paused(_) | Interruption::Stopped) => return None,
        };
        if pending.reason != Reason::HandedOff {
            return None;
        }
        let note = turn_input::describe_missing_answer(bot, &missing_answer);
        Some(TranscriptEntry::Note(note))
    }

    /// The outcome, as the floor needs it to choose the next speaker.
    fn ending(&self, outcome: &Outcome<Reply>) -> TurnEnding {
        match outcome {
            Ok(Reply::Spoke(speech)) => {
                let mentions = Mentions::in_markdown(&speech.text, &self.context.config.profiles);
                TurnEnding::Spoke {
                    text: truncate_end(&speech.text, MAX_HAND_OFF_CHARS),
                    mentions: mentions.bots,
                    mentions_team: mentions.team,
                }
            }
            Ok(Reply::Passed | Reply::Submitted) | Err(Interruption::Parked(_)) => {
                TurnEnding::Passed
            }
            Err(Interruption::Paused(limit)) => TurnEnding::Paused(limit.into()),
            Err(Interruption::Failed(_) | Interruption::Stopped) => TurnEnding::Failed,
        }
    }
}

/// Names the provider's account behind a model, which several models may share.
fn account_of(config: &Config, name: &str) -> String {
    let Some(model) = config.models.get(name) else {
        return name.into();
    };
    let key = model.api_key.as_ref().map_or("", |key| key.expose());
    random::fingerprint(&format!("{} {key}", model.endpoint.base_url))
}

/// After most failures the turn's input stays unread, so that "try again" finds the question.
///
/// If the provider objected to it, that would fail every later turn too. A turn that poisoned its
/// history has been taken out of it. After a bad request the input stays, but as an earlier message,
/// which a later turn can do without.
fn should_save_history(outcome: &Outcome<Reply>) -> bool {
    match outcome {
        Ok(_) | Err(Interruption::Paused(_)) => true,
        Err(interruption) => interruption.poisons_history() || interruption.is_bad_request(),
    }
}
