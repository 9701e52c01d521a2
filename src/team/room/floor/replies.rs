//! The end of a turn, and the turns that its reply calls for.

use super::{Effect, Floor, HandOffMessage, PendingTurn, Reason, TurnEnding};
use crate::config::{BotId, Room};
use crate::jobs::Pause;

impl Floor {
    /// Ends a running turn. Returns `None` if the turn is not running, in which case nothing of it
    /// may be shown.
    pub fn end_turn(
        &mut self,
        room: &Room,
        turn_id: &str,
        ending: TurnEnding,
    ) -> Option<Vec<Effect>> {
        let index = self.running.iter().position(|turn| turn.id == turn_id)?;
        let ended = self.running.remove(index).pending;

        match ending {
            TurnEnding::Spoke {
                text,
                mentions,
                mentions_team,
            } => {
                if mentions_team && ended.bot == *room.coordinator() {
                    self.trigger_of_mut(&ended).is_discussion = true;
                }
                self.enqueue_mentioned(room, &ended, &mentions);
                if self.trigger_of(&ended).is_discussion {
                    self.offer_turns(room, &ended);
                }
                self.wake_sender(&ended, HandOffMessage::Answer(text));
            }
            TurnEnding::Passed => {
                self.trigger_of_mut(&ended).release_message();
                self.wake_sender(&ended, HandOffMessage::NoAnswer);
            }
            TurnEnding::Failed => {
                self.trigger_of_mut(&ended).release_message();
                self.wake_sender(&ended, HandOffMessage::Failure);
            }
            TurnEnding::Paused(pause) => self.park_paused(ended, pause),
        }
        Some(self.advance(room))
    }

    fn enqueue_mentioned(&mut self, room: &Room, speaker: &PendingTurn, mentions: &[BotId]) {
        // The bot that handed this work off is woken anyway.
        let sender = speaker.senders().last().map(|sender| &sender.bot);
        for bot in mentions {
            if room.bots.contains(bot) && *bot != speaker.bot && Some(bot) != sender {
                self.enqueue_after(speaker, bot, speaker.round, Reason::Mentioned);
            }
        }
    }

    /// Offers a turn to all other bots, since each of them has the reply to read.
    fn offer_turns(&mut self, room: &Room, speaker: &PendingTurn) {
        let speaker_position = room.bots.iter().position(|bot| *bot == speaker.bot);
        let speaker_position = speaker_position.unwrap_or(0);
        for (position, bot) in room.bots.iter().enumerate() {
            if *bot == speaker.bot {
                continue;
            }
            // This round has gone past the bots that come before the speaker in the room's order.
            let earliest_round = if position < speaker_position {
                speaker.round + 1
            } else {
                speaker.round
            };
            self.enqueue_after(speaker, bot, earliest_round, Reason::Offered);
        }
    }

    /// Queues a turn for `bot` in the conversation, under the speaker's trigger.
    fn enqueue_after(
        &mut self,
        speaker: &PendingTurn,
        bot: &BotId,
        earliest_round: u32,
        reason: Reason,
    ) {
        // It has the work already, and would do it twice if the speaker's words woke it too.
        if speaker.handed_to.contains(bot) {
            return;
        }
        let round = self.trigger_of(speaker).next_round_for(bot, earliest_round);
        self.enqueue(PendingTurn::new(bot, &speaker.trigger_id, round, reason));
    }

    /// A pause costs neither a turn nor a message.
    fn park_paused(&mut self, mut pending: PendingTurn, pause: Pause) {
        let trigger = self.trigger_of_mut(&pending);
        trigger.uncount_turn(&pending);
        pending.paused = Some(pause);
        trigger.parked.push(pending);
    }
}
