//! The chat in which a routine runs and reports. It is looked up for each run, since rooms and
//! leads change.

use serde::Serialize;

use super::state::Routine;
use crate::chat::Place;
use crate::config::{Audience, Config, Platform, Room};
use crate::store::{Result, Store};
use crate::team::room::{Group, Settings, access};

pub struct Destination {
    pub place: Place,
    pub room: Room,
}

/// Why a routine has nowhere to run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Astray {
    #[error("its bot has no profile")]
    NoBot,
    #[error("its chat is no room, or no account reaches it")]
    NoRoom,
    #[error("its bot is not in the room")]
    NotInRoom,
    #[error("only a lead's direct chat can have routines")]
    NotALead,
}

/// Reads the fleet's groups once, however many routines ask.
#[derive(Default)]
pub(super) struct Atlas(Option<Vec<Group>>);

impl Atlas {
    pub async fn find(
        &mut self,
        store: &Store,
        config: &Config,
        routine: &Routine,
    ) -> Result<Result<Destination, Astray>> {
        let bot = &routine.agenda.bot;
        if config.profiles.get(bot).is_none() {
            return Ok(Err(Astray::NoBot));
        }
        let place = match (&routine.agenda.audience, &routine.place) {
            (Some(Audience::Lead(lead)), _) => {
                match config.voice(lead.0, std::slice::from_ref(bot)) {
                    Some(via) => Some(Place::direct_with(store, lead, &via).await?),
                    None => None,
                }
            }
            (Some(Audience::Room(name)), _) => {
                self.group(store, config, |room| room.name == *name).await?
            }
            (None, Some(place)) => Some(place.clone()),
            (None, None) => self
                .group(store, config, |room| room.bots.contains(bot))
                .await?
                .or_else(|| Some(Place::console())),
        };
        let Some(mut place) = place else {
            return Ok(Err(Astray::NoRoom));
        };
        let reading = &mut store.begin();
        let Some(room) = Settings::read(reading, &mut place)
            .await?
            .room(config, &place)
        else {
            return Ok(Err(Astray::NoRoom));
        };
        if config.account(&place.via).is_none() {
            // A group outlives the account that heard the order, and a direct chat does not.
            let Some(via) = config
                .voice(place.chat.0, &room.bots)
                .filter(|_| !place.direct)
            else {
                return Ok(Err(Astray::NoRoom));
            };
            place.via = via;
        }
        Ok(match &place.peer {
            Some(peer) if !access::is_lead(reading, config, peer).await? => Err(Astray::NotALead),
            None if place.chat.0 != Platform::Web && !room.bots.contains(bot) => {
                Err(Astray::NotInRoom)
            }
            _ => Ok(Destination { place, room }),
        })
    }

    async fn group(
        &mut self,
        store: &Store,
        config: &Config,
        wanted: impl Fn(&Room) -> bool,
    ) -> Result<Option<Place>> {
        if self.0.is_none() {
            self.0 = Some(Group::all(store, config).await?);
        }
        let fitting = self.0.iter().flatten().filter(|group| wanted(&group.room));
        // A room of `fleet.toml` comes before one that a `/room` gave the same name.
        let group = fitting.min_by_key(|group| !config.rooms.contains_key(&group.chat));
        Ok(group.and_then(|it| {
            Some(Place::new(
                it.chat.clone(),
                config.voice(it.chat.0, &it.room.bots)?,
            ))
        }))
    }
}
