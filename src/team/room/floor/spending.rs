//! What a running turn takes from its trigger's budget besides its reply, such as files and tasks.

use super::{Floor, StartTaskError};
use crate::config::Room;

impl Floor {
    /// How many messages the trigger of a running turn has left.
    pub fn messages_left(&self, room: &Room, turn_id: &str) -> u32 {
        let Some(running) = self.running_turn(turn_id) else {
            return 0;
        };
        let messages_used = self.trigger_of(running).messages_used;
        room.caps.messages.saturating_sub(messages_used)
    }

    /// Pays for one more message of a running turn. Returns false if there is none left.
    pub fn spend_message(&mut self, room: &Room, turn_id: &str) -> bool {
        let Some(running) = self.running_turn(turn_id) else {
            return false;
        };
        let index = self.trigger_index(running);
        let trigger = &mut self.triggers[index];
        if !trigger.has_message_left(room.caps) {
            return false;
        }
        trigger.messages_used += 1;
        true
    }

    /// Pays for a task that a running turn starts, and ends the discussion. Only one bot may start
    /// tasks under a trigger, and none twice: `fingerprint` tells one task from another.
    pub fn start_task(
        &mut self,
        room: &Room,
        turn_id: &str,
        fingerprint: String,
    ) -> Result<(), StartTaskError> {
        let running = self.running_turn(turn_id).ok_or(StartTaskError::Capped)?;
        let bot = running.bot.clone();
        let index = self.trigger_index(running);

        for (starter, started) in &self.triggers[index].started_tasks {
            if *starter != bot || *started == fingerprint {
                return Err(StartTaskError::AlreadyStartedBy(starter.clone()));
            }
        }
        if !self.spend_message(room, turn_id) {
            return Err(StartTaskError::Capped);
        }

        self.triggers[index].started_tasks.push((bot, fingerprint));
        self.end_discussion(index);
        Ok(())
    }
}
