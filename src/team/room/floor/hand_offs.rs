//! One bot's request to another, and how its outcome comes back to the sender.

use super::turn::Sender;
use super::{
    Cap, Effect, Floor, HandOff, HandOffError, HandOffMessage, PendingTurn, Reason, ShownHandOff,
};
use crate::config::{BotId, MAX_BOTS, Room};

/// The most hand-offs that may wait for one bot.
const MAX_WAITING_HAND_OFFS: usize = 16;

impl Floor {
    /// Sends `text` from a running turn to the Bot Chat of `to`.
    pub fn hand_off(
        &mut self,
        room: &Room,
        turn_id: &str,
        to: &BotId,
        text: String,
    ) -> (Result<(), HandOffError>, Vec<Effect>) {
        let pending = match self.prepare_hand_off(turn_id, to, text) {
            Ok(pending) => pending,
            Err(error) => return (Err(error), Vec::new()),
        };
        if let Some(sender) = self.running.iter_mut().find(|turn| turn.id == turn_id)
            && !sender.pending.handed_to.contains(to)
        {
            sender.pending.handed_to.push(to.clone());
        }
        let Some(shown) = self.send_or_park(room, pending) else {
            return (Err(HandOffError::Capped), self.advance(room));
        };
        let mut effects = vec![shown];
        effects.extend(self.advance(room));
        (Ok(()), effects)
    }

    /// The target's turn. Its request is withheld until [`Self::send_or_park`] has paid for it.
    fn prepare_hand_off(
        &self,
        turn_id: &str,
        to: &BotId,
        text: String,
    ) -> Result<PendingTurn, HandOffError> {
        let sender = self.running_turn(turn_id).ok_or(HandOffError::Stopped)?;
        let trigger = self.trigger_of(sender);
        if trigger.stopped_bots.contains(to) {
            return Err(HandOffError::Stopped);
        }
        let waiting = self
            .queued
            .iter()
            .chain(&trigger.parked)
            .filter(|pending| pending.bot == *to && pending.is_in_bot_chat());
        if waiting.count() >= MAX_WAITING_HAND_OFFS {
            return Err(HandOffError::Busy);
        }

        let mut senders = sender.senders().to_vec();
        senders.push(Sender {
            bot: sender.bot.clone(),
            in_bot_chat: sender.is_in_bot_chat(),
        });
        // Bots can hand work round in a circle, so the chain keeps only its nearest senders.
        let excess = senders.len().saturating_sub(MAX_BOTS);
        senders.drain(..excess);

        let hand_off = HandOff {
            from: sender.bot.clone(),
            message: HandOffMessage::Withheld(text),
            senders,
        };
        Ok(PendingTurn {
            hand_off: Some(hand_off),
            ..PendingTurn::new(to, &trigger.id, sender.round, Reason::HandedOff)
        })
    }

    /// Pays for a withheld hand-off, queues it, and returns the effect that shows it. If its
    /// trigger has no message left, this parks it unseen.
    pub(super) fn send_or_park(&mut self, room: &Room, mut pending: PendingTurn) -> Option<Effect> {
        let trigger = self.trigger_of_mut(&pending);
        if !trigger.has_message_left(room.caps) {
            trigger.park(pending, Cap::Messages);
            return None;
        }
        let hand_off = pending.hand_off.as_mut()?;
        let HandOffMessage::Withheld(text) = hand_off.message.clone() else {
            return None;
        };
        trigger.messages_used += 1;
        hand_off.message = HandOffMessage::Request(text.clone());

        let sender = hand_off.senders.last();
        let shown = ShownHandOff {
            place: trigger.place.clone(),
            from: hand_off.from.clone(),
            in_bot_chat: sender.is_some_and(|sender| sender.in_bot_chat),
            to: pending.bot.clone(),
            text,
        };
        self.enqueue(pending);
        Some(Effect::ShowHandOff(shown))
    }

    /// Queues a turn for the bot that waits for the `outcome` of the `ended` turn, if one does.
    pub(super) fn wake_sender(&mut self, ended: &PendingTurn, outcome: HandOffMessage) {
        // A bot that was only woken, and has nothing to add, has nothing to report either.
        if ended.reason != Reason::HandedOff && outcome == HandOffMessage::NoAnswer {
            return;
        }
        let Some((sender, earlier_senders)) = ended.senders().split_last() else {
            return;
        };

        let trigger = self.trigger_of(ended);
        let round = trigger.next_round_for(&sender.bot, ended.round);
        let mut pending = PendingTurn::new(&sender.bot, &trigger.id, round, Reason::Woken);
        // A sender in the conversation reads the outcome in the transcript.
        if sender.in_bot_chat {
            pending.hand_off = Some(HandOff {
                from: ended.bot.clone(),
                message: outcome,
                senders: earlier_senders.to_vec(),
            });
        }
        self.enqueue(pending);
    }
}
