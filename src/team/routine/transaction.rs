//! Reads and writes routines within one store transaction, and starts their runs. A routine and its
//! timer always change in the same commit.

use serde::{Deserialize, Serialize};

use super::destination::{Destination, DestinationError, RoomCache};
use super::queue::{RoutineJob, queue_name};
use super::state::Routine;
use crate::base::random;
use crate::base::time::Timestamp;
use crate::chat::{Epochs, outbox};
use crate::config::{ChatId, Config, RoutineOrigin};
use crate::store::{Collection, Error, Key, Result, Transaction};
use crate::team::room::{self, RoomTransaction, RoutineRun};

const INDEX: Key<RoutineIndex> = Key::fixed("routines");
/// Each routine is a document of its own, so that one which cannot be read stops no other.
const ROUTINES: Collection<Routine> = Collection::new("routine:");

/// The number and the origin of every routine.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct RoutineIndex {
    /// Numbers are never used twice, so an old button cannot reach a new routine.
    last_number: u64,
    pub entries: Vec<(u64, RoutineOrigin)>,
}

impl RoutineIndex {
    /// Returns the new routine's number.
    pub fn add(&mut self, origin: RoutineOrigin) -> u64 {
        self.last_number += 1;
        self.entries.push((self.last_number, origin));
        self.last_number
    }

    pub fn origin_of(&self, number: u64) -> Option<&RoutineOrigin> {
        let (_, origin) = self.entries.iter().find(|(listed, _)| *listed == number)?;
        Some(origin)
    }
}

/// Why a run did not start.
pub(super) enum StartError {
    Halted,
    /// The last run has not ended, or the chat has too much waiting.
    Busy,
}

/// The operations on routines. They write to a transaction, which the caller commits.
pub struct RoutineTransaction<'a, 's> {
    pub(super) transaction: &'a mut Transaction<'s>,
    pub(super) config: &'a Config,
    pub(super) now: Timestamp,
    rooms: RoomCache,
}

impl<'a, 's> RoutineTransaction<'a, 's> {
    pub fn new(transaction: &'a mut Transaction<'s>, config: &'a Config) -> Self {
        Self {
            transaction,
            config,
            now: Timestamp::now(),
            rooms: RoomCache::default(),
        }
    }

    pub(super) async fn load_index(&mut self) -> Result<RoutineIndex> {
        Ok(self.transaction.read(&INDEX).await?.unwrap_or_default())
    }

    pub(super) fn save_index(&mut self, index: &RoutineIndex) {
        self.transaction.put(&INDEX, index);
    }

    /// `None` if the routine does not exist or cannot be read.
    pub(super) async fn load(&mut self, number: u64) -> Result<Option<Routine>> {
        ignore_unreadable(self.transaction.read(&ROUTINES.key(number)).await)
    }

    /// Like [`Self::load`], but a later change to the routine does not make the commit conflict.
    /// Otherwise one that runs every second could keep a pass over all routines from committing.
    pub(super) async fn load_unguarded(&self, number: u64) -> Result<Option<Routine>> {
        ignore_unreadable(self.transaction.store().get(&ROUTINES.key(number)).await)
    }

    pub(super) fn save(&mut self, number: u64, routine: &Routine) {
        self.transaction.put(&ROUTINES.key(number), routine);
        self.update_timer(number, routine);
    }

    pub(super) fn update_timer(&mut self, number: u64, routine: &Routine) {
        let name = queue_name(number);
        if let Some(due) = routine.next {
            let job = RoutineJob::Timer;
            self.transaction.set_timer(&name, due, &name, &job);
        } else {
            self.transaction.cancel_timer(&name);
        }
    }

    /// The caller saves `index`.
    pub(super) fn delete(&mut self, index: &mut RoutineIndex, number: u64) {
        index.entries.retain(|(listed, _)| *listed != number);
        self.transaction.delete(&ROUTINES.key(number));
        self.transaction.cancel_timer(&queue_name(number));
    }

    pub(super) async fn destination(
        &mut self,
        routine: &Routine,
    ) -> Result<Result<Destination, DestinationError>> {
        let store = self.transaction.store();
        Destination::find(store, self.config, &mut self.rooms, routine).await
    }

    pub(super) async fn is_halted(&mut self) -> Result<bool> {
        let epochs = Epochs::read(self.transaction, &ChatId::console()).await?;
        Ok(epochs.current_halt().is_some())
    }

    /// Asks the room, because a stop or a halt ends a run without a report to the routine.
    pub(super) async fn is_running(&self, routine: &Routine) -> Result<bool> {
        let Some((chat, run_id)) = &routine.last_run else {
            return Ok(false);
        };
        room::is_under_way(self.transaction.store(), chat, run_id).await
    }

    /// Gives the routine's bot a turn in the destination's room. The caller saves the routine.
    pub(super) async fn start_run(
        &mut self,
        number: u64,
        routine: &mut Routine,
        destination: &Destination,
    ) -> Result<Result<(), StartError>> {
        let Destination { place, room } = destination;
        let epochs = Epochs::read(self.transaction, &place.chat).await?;
        if epochs.current_halt().is_some() {
            return Ok(Err(StartError::Halted));
        }
        if outbox::is_full(self.transaction.store(), &place.chat).await?
            || self.is_running(routine).await?
        {
            return Ok(Err(StartError::Busy));
        }
        let mut room =
            RoomTransaction::open(self.transaction, self.config, room, &epochs, place).await?;
        if room.is_full() {
            return Ok(Err(StartError::Busy));
        }

        let run_id = random::id();
        let run = RoutineRun {
            title: routine.spec.title.clone(),
            prompt: routine.spec.prompt.clone(),
            queue: queue_name(number),
        };
        let previous_id = routine.last_run.as_ref().map(|(_, id)| id.as_str());
        room.add_routine_run(run_id.clone(), &routine.spec.bot, run, previous_id)
            .await?;
        routine.record_start(self.now, place.chat.clone(), run_id);
        Ok(Ok(()))
    }
}

fn ignore_unreadable(read: Result<Option<Routine>>) -> Result<Option<Routine>> {
    match read {
        Err(error @ Error::Unreadable { .. }) => {
            tracing::warn!(%error, "a routine cannot be read");
            Ok(None)
        }
        read => read,
    }
}
