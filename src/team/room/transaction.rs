//! Reads a chat's floor, lets it decide, and writes its new state and its effects into one commit.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::floor::{
    Cap, Effect, Floor, HandOffError, IncomingRequest, RequestState, ShownHandOff, StartTaskError,
    StoppedTurns, Turn, TurnEnding,
};
use super::job::{CompressJob, TurnJob, bot_chat_name};
use super::routine_run::RoutineRun;
use super::transcript::{Transcript, TranscriptEntry};
use super::{stored_floor, wait_notice};
use crate::agent::{History, RunContext};
use crate::base::random;
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Epochs, Layout, MessageId, Place, Text};
use crate::config::{BotId, Config, Room};
use crate::store::{Result, Transaction};

/// What the bots read in the transcript after a stop.
const STOP_NOTE: &str = "A person stopped the work here. Take up none of the requests above unless \
                         you are asked again.";
const RECALL_NOTE: &str =
    "A person recalled the request that was being worked on. Do not go on with it.";

/// One decision in one chat. Each method that changes the floor also writes it to the transaction,
/// which the caller commits.
pub struct RoomTransaction<'a, 's> {
    pub(super) transaction: &'a mut Transaction<'s>,
    config: &'a Config,
    room: &'a Room,
    epochs: &'a Epochs,
    place: &'a Place,
    floor: Floor,
    /// By conversation. A transaction does not see its own writes, so each is opened only once.
    transcripts: HashMap<String, Transcript>,
}

impl<'a, 's> RoomTransaction<'a, 's> {
    /// Reads the floor of the chat that `place` is in, and clears it if a halt has voided it.
    pub async fn open(
        transaction: &'a mut Transaction<'s>,
        config: &'a Config,
        room: &'a Room,
        epochs: &'a Epochs,
        place: &'a Place,
    ) -> Result<Self> {
        let stored = stored_floor::read(transaction, &place.chat).await?;
        let was_halted = stored.as_ref().is_some_and(|stored| stored.is_void(epochs));
        let floor = match stored {
            Some(stored) => stored.floor,
            None => Floor::new(random::id()),
        };

        let mut room_transaction = Self {
            transaction,
            config,
            room,
            epochs,
            place,
            floor,
            transcripts: HashMap::new(),
        };
        if was_halted {
            room_transaction.stop(&[]).await?;
        }
        Ok(room_transaction)
    }

    /// Whether the chat has as many running and queued turns as it may.
    pub fn is_full(&self) -> bool {
        self.floor.is_full()
    }

    pub(super) fn has_running_turn(&self) -> bool {
        self.floor.has_running_turn()
    }

    pub(super) fn is_running(&self, turn_id: &str) -> bool {
        self.floor.is_running(turn_id)
    }

    /// Adds to this conversation's transcript, and returns the entry's number.
    pub async fn record(&mut self, entry: &TranscriptEntry) -> Result<u64> {
        self.record_in(self.place, entry).await?;
        self.transcript_length(self.place).await
    }

    /// How far the bots have got with the message behind this trigger.
    pub async fn state_of(&mut self, trigger_id: &str) -> Result<RequestState> {
        let conversation = self.place.conversation();
        for turn in self.floor.running_for(trigger_id) {
            if History::has_been_written_by(self.transaction, &conversation, turn.bot(), &turn.id)
                .await?
            {
                return Ok(RequestState::UnderWay);
            }
        }
        Ok(self.floor.state_of(trigger_id))
    }

    /// Takes a message out of the transcript, in which it has the number `entry`, and ends the
    /// turns that were taken for it.
    pub async fn withdraw(&mut self, trigger_id: &str, entry: u64) -> Result<()> {
        if self.state_of(trigger_id).await? == RequestState::UnderWay {
            self.record(&TranscriptEntry::Note(RECALL_NOTE.into()))
                .await?;
        }
        let transcript = open_once(&mut self.transcripts, self.transaction, self.place).await?;
        transcript.withdraw(self.transaction, entry);

        self.revoke_turns_for(trigger_id);
        let effects = self.floor.withdraw(self.room, trigger_id);
        self.apply(effects).await
    }

    /// Begins the running turns for a message again, so that they read what was added since.
    pub async fn restart(&mut self, trigger_id: &str) -> Result<()> {
        self.revoke_turns_for(trigger_id);
        let effects = self.floor.restart(self.room, trigger_id);
        self.apply(effects).await
    }

    fn revoke_turns_for(&mut self, trigger_id: &str) {
        for turn in self.floor.running_for(trigger_id) {
            RunContext::revoke(self.transaction, &turn.id);
            self.transaction
                .signal(&Epochs::stop_topic(&self.place.chat));
        }
    }

    /// Queues the turns that a person's message calls for.
    pub async fn add_request(&mut self, request: IncomingRequest) -> Result<()> {
        let trigger_id = request.trigger_id.clone();
        let effects = self.floor.add_request(self.room, request);
        if self.floor.is_asker_waiting(&trigger_id) {
            wait_notice::schedule(self.transaction, self.place, &trigger_id);
        }
        self.apply(effects).await
    }

    /// Begins a routine's run, which takes the place of whatever is parked of its previous one.
    pub async fn add_routine_run(
        &mut self,
        run_id: String,
        bot: &BotId,
        run: RoutineRun,
        previous_run_id: Option<&str>,
    ) -> Result<()> {
        if let Some(previous_run_id) = previous_run_id {
            self.floor.drop_parked_of_run(previous_run_id);
        }
        let effects = self
            .floor
            .add_routine_run(self.room, run_id, self.place.clone(), bot, run);
        self.apply(effects).await
    }

    /// Sends `text` from a running turn to the Bot Chat of `to`.
    pub async fn hand_off(
        &mut self,
        turn_id: &str,
        to: &BotId,
        text: String,
    ) -> Result<Result<(), HandOffError>> {
        let (result, effects) = self.floor.hand_off(self.room, turn_id, to, text);
        self.apply(effects).await?;
        Ok(result)
    }

    pub(super) async fn end_turn(&mut self, turn_id: &str, ending: TurnEnding) -> Result<()> {
        let effects = self.floor.end_turn(self.room, turn_id, ending);
        self.apply(effects.unwrap_or_default()).await
    }

    /// How many more messages the room's cap allows a running turn.
    pub fn messages_left(&self, turn_id: &str) -> u32 {
        self.floor.messages_left(self.room, turn_id)
    }

    /// Pays for one more message of a running turn. Returns false if there is none left.
    pub async fn spend_message(&mut self, turn_id: &str) -> Result<bool> {
        let is_paid = self.floor.spend_message(self.room, turn_id);
        self.save_floor();
        Ok(is_paid)
    }

    /// Pays for a task that a running turn starts, and ends the discussion.
    pub async fn start_task(
        &mut self,
        turn_id: &str,
        request: &str,
    ) -> Result<Result<(), StartTaskError>> {
        let fingerprint = random::fingerprint(request.trim());
        let result = self.floor.start_task(self.room, turn_id, fingerprint);
        self.save_floor();
        Ok(result)
    }

    pub(super) async fn renew_daily_budget(&mut self) -> Result<()> {
        let effects = self.floor.renew_daily_budget(self.room);
        self.apply(effects).await
    }

    /// Does `/continue`. Returns false if nothing waits for it in this conversation.
    pub(super) async fn continue_parked(&mut self) -> Result<bool> {
        let effects = self
            .floor
            .continue_parked(self.room, &random::id(), self.place);
        let Some(effects) = effects else {
            return Ok(false);
        };
        self.apply(effects).await?;
        Ok(true)
    }

    /// Ends the turns of `bots`, or all turns if there are none. The caller must have raised the
    /// epoch already, or the turns that start in their place would be void too.
    pub(super) async fn stop(&mut self, bots: &[BotId]) -> Result<StoppedTurns> {
        let was_running = self.floor.running_turn_ids();
        let (stopped, effects) = self.floor.stop(self.room, bots);

        // A stop of some bots also ends the hand-offs that they made. No epoch has risen for the
        // bots that were working on those, so their turns are revoked one by one.
        if !bots.is_empty() {
            for turn_id in &was_running {
                if !self.floor.is_running(turn_id) {
                    RunContext::revoke(self.transaction, turn_id);
                }
            }
        }

        let mut note = STOP_NOTE.to_owned();
        for bot in bots {
            note += &format!(" This is for @{bot}.");
        }
        let entry = TranscriptEntry::Note(note);
        for place in &stopped.places {
            self.record_in(place, &entry).await?;
        }

        self.apply(effects).await?;
        Ok(stopped)
    }

    /// Gives `bots` a fresh context here. Returns false, having done nothing, while a turn or a
    /// compression is under way.
    pub async fn reset_histories(&mut self, bots: &[BotId]) -> Result<bool> {
        if self.floor.is_busy_in(self.place)
            || CompressJob::is_pending(self.transaction.store(), self.place).await?
        {
            return Ok(false);
        }

        let conversation = self.place.conversation();
        let cursor = self.transcript_length(self.place).await?;
        // A Bot Chat is shared by all topics, so only the main conversation resets it.
        let resets_bot_chats = self.place.topic.is_none() && !self.has_running_turn();
        for bot in bots {
            History::reset(self.transaction, &conversation, bot, cursor).await?;
            if resets_bot_chats {
                let bot_chat = bot_chat_name(self.place, bot);
                History::reset(self.transaction, &bot_chat, bot, 0).await?;
            }
        }

        self.floor.drop_parked_in(self.place);
        self.save_floor();
        Ok(true)
    }

    /// Queues a card in the gateway's own name, which no stop discards.
    pub(super) fn notify(&mut self, place: &Place, card: Card) {
        let delivery = Delivery::new(place, card).with_default_sender(self.room.coordinator());
        outbox::post(self.transaction, &delivery);
    }

    /// Writes what the floor has decided, and then the floor itself.
    async fn apply(&mut self, effects: Vec<Effect>) -> Result<()> {
        for effect in effects {
            match effect {
                Effect::StartTurn {
                    turn,
                    place,
                    reply_to,
                } => self.enqueue_turn(*turn, place, reply_to).await?,
                Effect::ShowHandOff(hand_off) => self.show_hand_off(hand_off).await?,
                Effect::AnnounceCap { place, cap, next } => self.announce_cap(&place, cap, next),
            }
        }
        self.save_floor();
        Ok(())
    }

    async fn enqueue_turn(
        &mut self,
        turn: Turn,
        place: Place,
        reply_to: Option<MessageId>,
    ) -> Result<()> {
        let last_entry = self.transcript_length(&place).await?;
        let job = TurnJob {
            asker: self.floor.asker_of(&turn.pending),
            reply_to: if place.direct { None } else { reply_to },
            epoch_snapshot: self.epochs.snapshot(turn.bot()),
            last_entry,
            queued_by: Some(self.transaction.store().process_id().into()),
            turn,
            place,
        };
        job.enqueue(self.transaction, self.room);
        Ok(())
    }

    async fn show_hand_off(&mut self, hand_off: ShownHandOff) -> Result<()> {
        let ShownHandOff {
            place,
            from,
            in_bot_chat,
            to,
            text,
        } = hand_off;
        let title = match self.config.profiles.get(&to) {
            Some(target) => &target.appearance.title,
            None => to.as_str(),
        };
        let note = Text::new("hand_off").with("title", title).with("bot", &to);
        let card = Card::from_bot(Layout::HandOff, &from, text.clone()).with_note(Some(note));
        let mut delivery = Delivery::new(&place, card);
        delivery.epoch_snapshot = Some(self.epochs.snapshot(&from));
        outbox::post(self.transaction, &delivery);

        let entry = TranscriptEntry::Bot {
            bot: from,
            text,
            to: Some(to),
            elsewhere: in_bot_chat,
        };
        self.record_in(&place, &entry).await
    }

    fn announce_cap(&mut self, place: &Place, cap: Cap, next: Vec<BotId>) {
        let limit = match cap {
            Cap::Rounds => self.room.caps.rounds,
            Cap::Messages => self.room.caps.messages,
        };
        let text = Text::new("capped")
            .with("cap", cap)
            .with("limit", limit)
            .with("next", next);
        let card = Card::warning(text).with_button("continue", "/continue talk");
        self.notify(place, card);
    }

    fn save_floor(&mut self) {
        stored_floor::save(self.transaction, self.epochs, &self.place.chat, &self.floor);
    }

    async fn record_in(&mut self, place: &Place, entry: &TranscriptEntry) -> Result<()> {
        let transcript = open_once(&mut self.transcripts, self.transaction, place).await?;
        transcript.append(self.transaction, entry, self.config.store.keep_entries);
        Ok(())
    }

    async fn transcript_length(&mut self, place: &Place) -> Result<u64> {
        let transcript = open_once(&mut self.transcripts, self.transaction, place).await?;
        Ok(transcript.length())
    }
}

async fn open_once<'t>(
    transcripts: &'t mut HashMap<String, Transcript>,
    transaction: &mut Transaction<'_>,
    place: &Place,
) -> Result<&'t mut Transcript> {
    match transcripts.entry(place.conversation()) {
        Entry::Occupied(entry) => Ok(entry.into_mut()),
        Entry::Vacant(entry) => {
            let transcript = Transcript::open(transaction, entry.key()).await?;
            Ok(entry.insert(transcript))
        }
    }
}
