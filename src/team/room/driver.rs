//! Reads a chat's floor, lets it decide, and writes its new state and its effects into one commit.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::time::Duration;

use futures_util::TryStreamExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::chore::RoutineRun;
use super::compress::CompressJob;
use super::floor::{
    Cap, Effect, Ending, Floor, HandOffError, IncomingRequest, Roll, StartError, Stopped,
};
use super::queueing;
use super::transcript::{Transcript, TranscriptEntry};
use super::turn::TurnJob;
use crate::agent::{History, RunContext};
use crate::base::random;
use crate::base::time::{DAY, MINUTE, Timestamp};
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Epochs, Layout, Place, Text};
use crate::config::{BotId, ChatId, Config, Room};
use crate::jobs::control::Activity;
use crate::store::{Result, Store, Transaction};

const FLOORS: &str = "floor:";
const KEEP_PARKED: Duration = DAY.saturating_mul(7);
/// For further copies of a message, which are stale before this is over.
const KEEP_FINISHED: Duration = MINUTE.saturating_mul(20);
const STOPPED: &str = "A person stopped the work here. Take up none of the requests above unless \
                       you are asked again.";

/// Exists only while a chat has something going on or to take up again, so an idle room costs
/// nothing.
#[derive(Serialize, Deserialize)]
struct Stored<F = Floor> {
    /// After a halt the floor is void, and the next decision in its chat clears it.
    fleet_epoch: u64,
    floor: F,
}

fn key(chat: &ChatId) -> String {
    format!("{FLOORS}{chat}")
}

/// Adds the running and waiting turns of one chat, or of all.
pub(super) async fn list_turns(
    store: &Store,
    epochs: &Epochs,
    chat: Option<&ChatId>,
    activity: &mut Activity,
) -> Result<()> {
    let mut add = |stored: Stored<Roll>| {
        if stored.fleet_epoch == epochs.fleet_epoch() {
            let Roll { running, due } = stored.floor;
            activity
                .running
                .extend(running.into_iter().map(|turn| turn.due.bot));
            activity.queued.extend(due.into_iter().map(|due| due.bot));
        }
    };
    let Some(chat) = chat else {
        return each_floor(store, add).await;
    };
    if let Some(stored) = store.get(&key(chat)).await? {
        add(stored);
    }
    Ok(())
}

/// Whether `turn` is running, as far as the floor knows. A halt shows only in the epochs.
pub(super) async fn has_the_floor(store: &Store, chat: &ChatId, turn: &str) -> Result<bool> {
    let stored: Option<Stored> = store.get(&key(chat)).await?;
    Ok(stored.is_some_and(|stored| stored.floor.is_running(turn)))
}

async fn each_floor<F: DeserializeOwned + Send>(
    store: &Store,
    mut visit: impl FnMut(Stored<F>),
) -> Result<()> {
    let mut floors = store.each(FLOORS);
    while let Some((_, stored)) = floors.try_next().await? {
        visit(stored);
    }
    Ok(())
}

/// One place for each chat in which a turn is paused.
pub(super) async fn paused_places(store: &Store) -> Result<Vec<Place>> {
    let mut places = Vec::new();
    each_floor(store, |stored: Stored| {
        places.extend(stored.floor.paused_in().cloned())
    })
    .await
    .map(|()| places)
}

pub(super) async fn current_floor(
    store: &Store,
    epochs: &Epochs,
    chat: &ChatId,
) -> Result<Option<Floor>> {
    let stored: Option<Stored> = store.get(&key(chat)).await?;
    Ok(stored
        .filter(|stored| stored.fleet_epoch == epochs.fleet_epoch())
        .map(|stored| stored.floor))
}

/// Whether anything that follows from `cause` is running in `chat`, or will run with nobody asking.
pub async fn is_under_way(store: &Store, chat: &ChatId, cause: &str) -> Result<bool> {
    let epochs = Epochs::read(&mut store.begin(), chat).await?;
    Ok(current_floor(store, &epochs, chat)
        .await?
        .is_some_and(|floor| floor.is_under_way(cause)))
}

/// One decision in one chat. Each method that changes the floor also writes it.
pub struct RoomTransaction<'a, 's> {
    pub(super) transaction: &'a mut Transaction<'s>,
    config: &'a Config,
    room: &'a Room,
    epochs: &'a Epochs,
    place: &'a Place,
    floor: Floor,
    transcripts: HashMap<String, Transcript>,
}

impl<'a, 's> RoomTransaction<'a, 's> {
    pub async fn open(
        transaction: &'a mut Transaction<'s>,
        config: &'a Config,
        room: &'a Room,
        epochs: &'a Epochs,
        place: &'a Place,
    ) -> Result<Self> {
        let stored: Option<Stored> = transaction.read(&key(&place.chat)).await?;
        let was_halted = stored
            .as_ref()
            .is_some_and(|stored| stored.fleet_epoch != epochs.fleet_epoch());
        let floor = stored.map_or_else(|| Floor::new(random::id()), |stored| stored.floor);
        let mut driver = Self {
            transaction,
            config,
            room,
            epochs,
            place,
            floor,
            transcripts: HashMap::new(),
        };
        if was_halted {
            driver.stop(&[]).await?;
        }
        Ok(driver)
    }

    /// Ends every turn of a chat without reading anything.
    pub fn discard_floor(transaction: &mut Transaction<'_>, chat: &ChatId) {
        transaction.delete(&key(chat));
    }

    pub fn is_full(&self) -> bool {
        self.floor.is_full()
    }

    pub fn is_at_work(&self) -> bool {
        self.floor.running().next().is_some()
    }

    pub(super) fn is_running(&self, turn: &str) -> bool {
        self.floor.is_running(turn)
    }

    /// Adds to this conversation's transcript.
    pub async fn record(&mut self, entry: &TranscriptEntry) -> Result<()> {
        self.record_in(self.place, entry).await
    }

    pub async fn call(&mut self, call: IncomingRequest) -> Result<()> {
        let cause = call.cause.clone();
        let effects = self.floor.call(self.room, call);
        if self.floor.keeps_waiting(&cause) {
            queueing::watch(self.transaction, self.place, &cause);
        }
        self.apply(effects).await
    }

    /// Begins a routine's run, which takes the place of whatever is left of its `previous` one.
    pub async fn assign(
        &mut self,
        cause: String,
        bot: &BotId,
        chore: RoutineRun,
        previous: Option<&str>,
    ) -> Result<()> {
        previous.inspect(|previous| self.floor.supersede(previous));
        let effects = self
            .floor
            .assign(self.room, cause, self.place.clone(), bot, chore);
        self.apply(effects).await
    }

    pub async fn hand_off(
        &mut self,
        turn: &str,
        to: &BotId,
        message: String,
    ) -> Result<Result<(), HandOffError>> {
        let (outcome, effects) = self.floor.hand_off(self.room, turn, to, message);
        self.apply(effects).await.map(|()| outcome)
    }

    pub(super) async fn end(&mut self, turn: &str, ending: Ending) -> Result<()> {
        let effects = self.floor.end(self.room, turn, ending);
        self.apply(effects.unwrap_or_default()).await
    }

    pub fn messages_left(&self, turn: &str) -> u32 {
        self.floor.messages_left(self.room, turn)
    }

    pub async fn spend_message(&mut self, turn: &str) -> Result<bool> {
        let spent = self.floor.spend_message(self.room, turn);
        self.apply(Vec::new()).await.map(|()| spent)
    }

    pub async fn start_task(
        &mut self,
        turn: &str,
        request: &str,
    ) -> Result<Result<(), StartError>> {
        let started = self
            .floor
            .start_task(self.room, turn, random::fingerprint(request.trim()));
        self.apply(Vec::new()).await.map(|()| started)
    }

    pub(super) async fn unpause(&mut self) -> Result<()> {
        let effects = self.floor.unpause(self.room);
        self.apply(effects).await
    }

    /// Returns false if no cap has cut anything off here.
    pub async fn resume(&mut self) -> Result<bool> {
        let Some(effects) = self.floor.resume(self.room, random::id(), self.place) else {
            return Ok(false);
        };
        self.apply(effects).await.map(|()| true)
    }

    /// The caller has raised the epoch, so that what starts in place of the stopped turns is not
    /// void too.
    pub async fn stop(&mut self, bots: &[BotId]) -> Result<Stopped> {
        let began = self.floor.turn_ids();
        let (stopped, effects) = self.floor.stop(self.room, bots);
        // No epoch has risen for a bot that only worked for a stopped one.
        for turn in began
            .iter()
            .filter(|turn| !bots.is_empty() && !self.floor.is_running(turn))
        {
            RunContext::revoke(self.transaction, turn);
        }
        let whose: String = bots
            .iter()
            .map(|bot| format!(" This is for @{bot}."))
            .collect();
        for place in &stopped.places {
            self.record_in(place, &TranscriptEntry::Note(format!("{STOPPED}{whose}")))
                .await?;
        }
        self.apply(effects).await.map(|()| stopped)
    }

    /// Gives `bots` a fresh context here. Returns false, having done nothing, while a turn or a
    /// compression is under way.
    pub async fn start_afresh(&mut self, bots: &[BotId]) -> Result<bool> {
        if self.floor.is_busy_in(self.place)
            || CompressJob::is_pending(self.transaction.store(), self.place).await?
        {
            return Ok(false);
        }
        let cursor = self.length_of(self.place).await?;
        for bot in bots {
            History::forget(self.transaction, &self.place.conversation(), bot, cursor).await?;
            // The Bot Chat is shared by all topics, so only the main conversation resets it.
            if self.place.topic.is_none() && !self.is_at_work() {
                History::forget(
                    self.transaction,
                    &TurnJob::bot_chat(self.place, bot),
                    bot,
                    0,
                )
                .await?;
            }
        }
        self.floor.abandon(self.place);
        self.apply(Vec::new()).await.map(|()| true)
    }

    /// Queues a card in the gateway's own name, which no stop discards.
    pub(super) fn notify(&mut self, place: &Place, card: Card) {
        outbox::post(
            self.transaction,
            &Delivery::new(place, card).with_default_sender(self.room.lead()),
        );
    }

    async fn apply(&mut self, effects: Vec<Effect>) -> Result<()> {
        for effect in effects {
            match effect {
                Effect::Start {
                    turn,
                    place,
                    reply_to,
                } => {
                    let (stamp, last_entry) = (
                        self.epochs.stamp(&turn.due.bot),
                        self.length_of(&place).await?,
                    );
                    let reply_to = reply_to.filter(|_| !place.direct);
                    TurnJob {
                        asker: self.floor.asker_of(&turn.due),
                        turn,
                        place,
                        reply_to,
                        stamp,
                        last_entry,
                        queued_by: Some(self.transaction.store().process_id().into()),
                    }
                    .enqueue(self.transaction, self.room);
                }
                Effect::ShowHandOff {
                    place,
                    from,
                    in_bot_chat,
                    to,
                    message,
                } => {
                    let title = self
                        .config
                        .profiles
                        .get(&to)
                        .map_or(to.as_str(), |target| &target.appearance.title);
                    let note = Text::new("hand_off").with("title", title).with("bot", &to);
                    let mut delivery = Delivery::new(
                        &place,
                        Card::from_bot(Layout::HandOff, &from, message.clone())
                            .with_note(Some(note)),
                    );
                    delivery.stamp = Some(self.epochs.stamp(&from));
                    outbox::post(self.transaction, &delivery);
                    self.record_in(
                        &place,
                        &TranscriptEntry::Bot {
                            bot: from,
                            text: message,
                            to: Some(to),
                            elsewhere: in_bot_chat,
                        },
                    )
                    .await?;
                }
                Effect::Capped { place, cap, next } => {
                    let limit = if cap == Cap::Rounds {
                        self.room.caps.rounds
                    } else {
                        self.room.caps.messages
                    };
                    let text = Text::new("capped")
                        .with("cap", cap)
                        .with("limit", limit)
                        .with("next", next);
                    self.notify(
                        &place,
                        Card::warning(text).with_button("continue", "/continue talk"),
                    );
                }
            }
        }
        let (key, stored) = (
            key(&self.place.chat),
            Stored {
                fleet_epoch: self.epochs.fleet_epoch(),
                floor: self.floor.clone(),
            },
        );
        if self.floor.is_empty() {
            self.transaction.delete(&key);
        } else if self.is_at_work() {
            self.transaction.put(&key, &stored);
        } else {
            let keep = if self.floor.has_parked() {
                KEEP_PARKED
            } else {
                KEEP_FINISHED
            };
            self.transaction
                .put_until(&key, &stored, Timestamp::now() + keep);
        }
        Ok(())
    }

    async fn record_in(&mut self, place: &Place, entry: &TranscriptEntry) -> Result<()> {
        let transcript = open(&mut self.transcripts, self.transaction, place).await?;
        transcript.append(self.transaction, entry, self.config.store.keep_entries);
        Ok(())
    }

    async fn length_of(&mut self, place: &Place) -> Result<u64> {
        Ok(open(&mut self.transcripts, self.transaction, place)
            .await?
            .length())
    }
}

/// A transaction does not see its own writes, so each transcript is opened once.
async fn open<'t>(
    transcripts: &'t mut HashMap<String, Transcript>,
    transaction: &mut Transaction<'_>,
    place: &Place,
) -> Result<&'t mut Transcript> {
    Ok(match transcripts.entry(place.conversation()) {
        Occupied(known) => known.into_mut(),
        Vacant(new) => {
            let transcript = Transcript::open(transaction, new.key()).await?;
            new.insert(transcript)
        }
    })
}
