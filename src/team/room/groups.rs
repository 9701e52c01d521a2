//! Lists the groups that are rooms, whether by `fleet.toml` or by `/room`.

use std::collections::BTreeSet;

use crate::chat::Place;
use crate::chat::observed_delivery::ObservedDelivery;
use crate::chat::settings::ChatSettings;
use crate::config::{AccountId, ChatId, Config, Room};
use crate::store::{Result, Store};

/// A group chat that is a room.
pub struct Group {
    /// The id by which the platform knows it today.
    pub chat: ChatId,
    pub room: Room,
    pub observed: ObservedDelivery,
}

impl Group {
    /// The groups of `fleet.toml`, for when there is no store to ask.
    pub fn configured(config: &Config) -> Vec<Self> {
        config
            .rooms
            .iter()
            .map(|(chat, room)| Self {
                chat: chat.clone(),
                room: room.clone(),
                observed: ObservedDelivery::default(),
            })
            .collect()
    }

    pub async fn all(store: &Store, config: &Config) -> Result<Vec<Self>> {
        let mut chats = ChatSettings::stored_chats(store).await?;
        chats.extend(config.rooms.keys().cloned());

        let mut groups = Vec::new();
        // A chat that the platform has renumbered is found under both ids, and listed once.
        let mut former_ids = BTreeSet::new();
        for chat in chats {
            let mut place = Place::new(chat.clone(), AccountId::new(chat.platform(), ""));
            let settings = ChatSettings::read(&mut store.begin(), &mut place).await?;
            if let Some(room) = settings.room(config, &place) {
                groups.push(Self {
                    chat,
                    room,
                    observed: settings.observed,
                });
            }
            if place.moved_to.is_some() {
                former_ids.insert(place.chat);
            }
        }
        groups.retain(|group| !former_ids.contains(&group.chat));
        Ok(groups)
    }
}
