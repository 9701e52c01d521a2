//! Each chat's floor in the store, and the questions that can be asked of it without changing it.

use std::time::Duration;

use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::floor::{Floor, FloorTurns};
use crate::base::time::{DAY, MINUTE, Timestamp};
use crate::chat::{Epochs, Place};
use crate::config::ChatId;
use crate::jobs::control::Activity;
use crate::store::{Collection, Commit, Result, Store, Transaction};

const KEY_PREFIX: &str = "floor:";
/// By chat. A floor is stored only while it has something going on or to take up again, so an idle
/// room costs nothing.
const FLOORS: Collection<StoredFloor> = Collection::new(KEY_PREFIX);
/// The same documents, read only for their turns.
const FLOOR_TURNS: Collection<StoredFloor<FloorTurns>> = Collection::new(KEY_PREFIX);

/// How long parked turns wait for `/continue`.
const PARKED_LIFETIME: Duration = DAY.saturating_mul(7);
/// How long a finished floor waits for further copies of a message. Later ones are stale anyway.
const FINISHED_LIFETIME: Duration = MINUTE.saturating_mul(20);

/// A floor, with the fleet's epoch at the time when it was written.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredFloor<F = Floor> {
    fleet_epoch: u64,
    pub floor: F,
}

impl<F> StoredFloor<F> {
    /// A halt voids every floor without writing it. The next decision in its chat clears it.
    pub fn is_void(&self, epochs: &Epochs) -> bool {
        self.fleet_epoch != epochs.fleet_epoch()
    }
}

pub(super) async fn read(
    transaction: &mut Transaction<'_>,
    chat: &ChatId,
) -> Result<Option<StoredFloor>> {
    transaction.read(&FLOORS.key(chat)).await
}

pub(super) fn save(commit: &mut Commit, epochs: &Epochs, chat: &ChatId, floor: &Floor) {
    if floor.is_empty() {
        delete(commit, chat);
        return;
    }
    let key = FLOORS.key(chat);
    let stored = StoredFloor {
        fleet_epoch: epochs.fleet_epoch(),
        floor: floor.clone(),
    };
    if floor.has_running_turn() {
        commit.put(&key, &stored);
    } else if floor.has_parked_turns() {
        commit.put_until(&key, &stored, Timestamp::now() + PARKED_LIFETIME);
    } else {
        commit.put_until(&key, &stored, Timestamp::now() + FINISHED_LIFETIME);
    }
}

/// Ends every turn of a chat without reading anything, so it works on a damaged floor too.
pub(super) fn delete(commit: &mut Commit, chat: &ChatId) {
    commit.delete(&FLOORS.key(chat));
}

/// The chat's floor, unless a halt has voided it.
pub(super) async fn current(
    store: &Store,
    epochs: &Epochs,
    chat: &ChatId,
) -> Result<Option<Floor>> {
    match store.get(&FLOORS.key(chat)).await? {
        Some(stored) if !stored.is_void(epochs) => Ok(Some(stored.floor)),
        _ => Ok(None),
    }
}

/// Whether a turn is running, as far as the floor knows. A halt shows only in the epochs.
pub(super) async fn is_running(store: &Store, chat: &ChatId, turn_id: &str) -> Result<bool> {
    let stored = store.get(&FLOORS.key(chat)).await?;
    Ok(stored.is_some_and(|stored| stored.floor.is_running(turn_id)))
}

/// Whether anything that follows from a routine's run is running in `chat`, or will run without a
/// `/continue`.
pub async fn is_under_way(store: &Store, chat: &ChatId, run_id: &str) -> Result<bool> {
    let epochs = Epochs::read(&mut store.begin(), chat).await?;
    let floor = current(store, &epochs, chat).await?;
    Ok(floor.is_some_and(|floor| floor.is_under_way(run_id)))
}

/// Adds the running and queued turns of one chat, or of all, to `activity`.
pub(super) async fn list_turns(
    store: &Store,
    epochs: &Epochs,
    chat: Option<&ChatId>,
    activity: &mut Activity,
) -> Result<()> {
    if let Some(chat) = chat {
        if let Some(stored) = store.get(&FLOOR_TURNS.key(chat)).await? {
            add_turns(activity, epochs, stored);
        }
        return Ok(());
    }

    let collection = FLOOR_TURNS;
    let mut floors = store.each(&collection);
    while let Some((_, stored)) = floors.try_next().await? {
        add_turns(activity, epochs, stored);
    }
    Ok(())
}

fn add_turns(activity: &mut Activity, epochs: &Epochs, stored: StoredFloor<FloorTurns>) {
    if stored.is_void(epochs) {
        return;
    }
    for turn in stored.floor.running {
        activity.running.push(turn.pending.bot);
    }
    for pending in stored.floor.queued {
        activity.queued.push(pending.bot);
    }
}

/// One place for each chat in which a turn is paused.
pub(super) async fn places_with_paused_turns(store: &Store) -> Result<Vec<Place>> {
    let mut places = Vec::new();
    let collection = FLOORS;
    let mut floors = store.each(&collection);
    while let Some((_, stored)) = floors.try_next().await? {
        if let Some(place) = stored.floor.place_with_paused_turn() {
            places.push(place.clone());
        }
    }
    Ok(places)
}
