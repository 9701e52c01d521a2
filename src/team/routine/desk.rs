//! Reads routines, begins their runs, and writes each with its timer into one commit.

use serde::{Deserialize, Serialize};

use super::destination::{Astray, Atlas, Destination};
use super::jobs::{QUEUE, Summons};
use super::state::Routine;
use crate::base::random;
use crate::base::time::Timestamp;
use crate::chat::{Epochs, outbox};
use crate::config::{ChatId, Config, Origin};
use crate::store::{Error, Result, Transaction};
use crate::team::room::{self, Chore, Driver};

const INDEX: &str = "routines";

/// Each routine is a document of its own, so that one which cannot be read stops no other.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Index {
    /// Numbers are never used twice, so an old button cannot reach a new routine.
    last_number: u64,
    pub entries: Vec<(u64, Origin)>,
}

impl Index {
    pub fn add(&mut self, origin: Origin) -> u64 {
        self.last_number += 1;
        self.entries.push((self.last_number, origin));
        self.last_number
    }
}

/// Why a run did not begin.
pub(super) enum Obstacle {
    Halted,
    Busy,
}

pub struct Desk<'a, 's> {
    pub(super) transaction: &'a mut Transaction<'s>,
    pub(super) config: &'a Config,
    pub(super) now: Timestamp,
    atlas: Atlas,
}

/// Names the routine's document, its timer and its queue alike.
fn key(number: u64) -> String {
    format!("{QUEUE}{number}")
}

impl<'a, 's> Desk<'a, 's> {
    pub fn new(transaction: &'a mut Transaction<'s>, config: &'a Config) -> Self {
        Self {
            transaction,
            config,
            now: Timestamp::now(),
            atlas: Atlas::default(),
        }
    }

    pub(super) async fn index(&mut self) -> Result<Index> {
        Ok(self.transaction.read(INDEX).await?.unwrap_or_default())
    }

    pub(super) fn save_index(&mut self, index: &Index) {
        self.transaction.put(INDEX, index);
    }

    /// `None` also if it cannot be read.
    pub(super) async fn load(&mut self, number: u64) -> Result<Option<Routine>> {
        unless_unreadable(self.transaction.read(&key(number)).await)
    }

    /// Leaves the commit unguarded, so that a routine which runs every second cannot keep a listing
    /// from its end.
    pub(super) async fn peek(&self, number: u64) -> Result<Option<Routine>> {
        unless_unreadable(self.transaction.store().get(&key(number)).await)
    }

    pub(super) fn save(&mut self, number: u64, routine: &Routine) {
        self.transaction.put(&key(number), routine);
        self.set_timer(number, routine);
    }

    pub(super) fn set_timer(&mut self, number: u64, routine: &Routine) {
        let key = key(number);
        match routine.next {
            Some(due) => self.transaction.set_timer(&key, due, &key, &Summons::Timer),
            None => self.transaction.cancel_timer(&key),
        }
    }

    pub(super) fn delete(&mut self, index: &mut Index, number: u64) {
        index.entries.retain(|(listed, _)| *listed != number);
        self.transaction.delete(&key(number));
        self.transaction.cancel_timer(&key(number));
    }

    pub(super) async fn destination(
        &mut self,
        routine: &Routine,
    ) -> Result<Result<Destination, Astray>> {
        self.atlas
            .find(self.transaction.store(), self.config, routine)
            .await
    }

    pub(super) async fn is_halted(&mut self) -> Result<bool> {
        Ok(Epochs::read(self.transaction, &ChatId::console())
            .await?
            .halted()
            .is_some())
    }

    /// The floor knows, since a stop or a halt ends a run without telling anyone.
    pub(super) async fn is_under_way(&self, routine: &Routine) -> Result<bool> {
        match &routine.latest {
            Some((chat, cause)) => room::is_under_way(self.transaction.store(), chat, cause).await,
            None => Ok(false),
        }
    }

    /// Makes a run a cause of its own in its chat. The caller saves the routine.
    pub(super) async fn begin(
        &mut self,
        number: u64,
        routine: &mut Routine,
        Destination { place, room }: &Destination,
    ) -> Result<Result<(), Obstacle>> {
        let epochs = Epochs::read(self.transaction, &place.chat).await?;
        if epochs.halted().is_some() {
            return Ok(Err(Obstacle::Halted));
        }
        if outbox::is_full(self.transaction.store(), &place.chat).await?
            || self.is_under_way(routine).await?
        {
            return Ok(Err(Obstacle::Busy));
        }
        let mut driver = Driver::open(self.transaction, self.config, room, &epochs, place).await?;
        if driver.is_full() {
            return Ok(Err(Obstacle::Busy));
        }
        let (agenda, cause) = (&routine.agenda, random::id());
        let chore = Chore {
            title: agenda.title.clone(),
            prompt: agenda.prompt.clone(),
            queue: key(number),
        };
        let previous = routine.latest.as_ref().map(|(_, cause)| cause.as_str());
        driver
            .assign(cause.clone(), &agenda.bot, chore, previous)
            .await?;
        routine.begin(self.now, place.chat.clone(), cause);
        Ok(Ok(()))
    }
}

fn unless_unreadable(read: Result<Option<Routine>>) -> Result<Option<Routine>> {
    match read {
        Err(error @ Error::Unreadable { .. }) => {
            tracing::warn!(%error, "a routine cannot be read");
            Ok(None)
        }
        read => read,
    }
}
