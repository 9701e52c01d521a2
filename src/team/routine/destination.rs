//! Finds the chat in which a routine runs and reports. It is looked up for each run, since rooms
//! and leads change.

use serde::Serialize;

use super::state::Routine;
use crate::chat::Place;
use crate::chat::access;
use crate::chat::settings::ChatSettings;
use crate::config::{Audience, Config, Platform, Room};
use crate::store::{Result, Store};
use crate::team::room::Group;

/// Where a routine runs.
pub struct Destination {
    pub place: Place,
    pub room: Room,
}

/// Why a routine has nowhere to run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum DestinationError {
    #[error("its bot has no profile")]
    NoBot,
    #[error("its chat is no room, or no account reaches it")]
    NoRoom,
    #[error("its bot is not in the room")]
    NotInRoom,
    #[error("only a lead's direct chat can have routines")]
    NotALead,
}

impl Destination {
    pub(super) async fn find(
        store: &Store,
        config: &Config,
        rooms: &mut RoomCache,
        routine: &Routine,
    ) -> Result<Result<Self, DestinationError>> {
        let bot = &routine.spec.bot;
        if config.profiles.get(bot).is_none() {
            return Ok(Err(DestinationError::NoBot));
        }
        let Some(mut place) = find_place(store, config, rooms, routine).await? else {
            return Ok(Err(DestinationError::NoRoom));
        };

        // It is never committed, so what it reads cannot make the caller's commit conflict.
        let mut read_only = store.begin();
        let settings = ChatSettings::read(&mut read_only, &mut place).await?;
        let Some(room) = settings.room(config, &place) else {
            return Ok(Err(DestinationError::NoRoom));
        };

        // If the account is gone, another one can reach a group, but not a direct chat.
        if config.account(&place.via).is_none() {
            match config.account_for_bots(place.chat.platform(), &room.bots) {
                Some(account) if !place.direct => place.via = account,
                _ => return Ok(Err(DestinationError::NoRoom)),
            }
        }

        if let Some(peer) = &place.peer {
            if !access::is_lead(&mut read_only, config, peer).await? {
                return Ok(Err(DestinationError::NotALead));
            }
        } else if place.chat.platform() != Platform::Console && !room.bots.contains(bot) {
            return Ok(Err(DestinationError::NotInRoom));
        }
        Ok(Ok(Self { place, room }))
    }
}

/// The first of these that the routine has: its configured audience, the chat in which it was
/// added, a room of its bot, and the console.
async fn find_place(
    store: &Store,
    config: &Config,
    rooms: &mut RoomCache,
    routine: &Routine,
) -> Result<Option<Place>> {
    let bot = &routine.spec.bot;
    match (&routine.spec.audience, &routine.place) {
        (Some(Audience::Lead(lead)), _) => {
            let Some(account) = config.account_for_bots(lead.platform(), std::slice::from_ref(bot))
            else {
                return Ok(None);
            };
            Ok(Some(Place::direct_with(store, lead, &account).await?))
        }
        (Some(Audience::Room(name)), _) => {
            rooms.find(store, config, |room| room.name == *name).await
        }
        (None, Some(place)) => Ok(Some(place.clone())),
        (None, None) => {
            let place = rooms
                .find(store, config, |room| room.bots.contains(bot))
                .await?;
            Ok(Some(place.unwrap_or_else(Place::console)))
        }
    }
}

/// Reads the fleet's groups once, however many routines need them.
#[derive(Default)]
pub(super) struct RoomCache {
    groups: Option<Vec<Group>>,
}

impl RoomCache {
    /// The place of the first room that `is_wanted`, if an account reaches it.
    async fn find(
        &mut self,
        store: &Store,
        config: &Config,
        is_wanted: impl Fn(&Room) -> bool,
    ) -> Result<Option<Place>> {
        if self.groups.is_none() {
            self.groups = Some(Group::all(store, config).await?);
        }
        let groups = self.groups.iter().flatten();

        // A room of `fleet.toml` comes before one to which `/room` gave the same name.
        let Some(group) = groups
            .filter(|group| is_wanted(&group.room))
            .min_by_key(|group| !config.rooms.contains_key(&group.chat))
        else {
            return Ok(None);
        };
        let account = config.account_for_bots(group.chat.platform(), &group.room.bots);
        Ok(account.map(|account| Place::new(group.chat.clone(), account)))
    }
}
