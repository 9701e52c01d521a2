//! Every group that is a room, whether by `fleet.toml` or by `/room`.

use std::collections::BTreeSet;

use futures_util::TryStreamExt;
use serde::de::IgnoredAny;

use crate::chat::Place;
use crate::chat::hearing::ObservedDelivery;
use crate::chat::settings::ChatSettings;
use crate::config::{AccountId, ChatId, Config, Room};
use crate::store::{Result, Store};

pub struct Group {
    /// The id that the platform knows it by today.
    pub chat: ChatId,
    pub room: Room,
    pub hearing: ObservedDelivery,
}

impl Group {
    /// As far as they are known without a store.
    pub fn configured(config: &Config) -> Vec<Self> {
        let rooms = config.rooms.clone().into_iter();
        rooms
            .map(|(chat, room)| Self {
                chat,
                room,
                hearing: ObservedDelivery::default(),
            })
            .collect()
    }

    pub async fn all(store: &Store, config: &Config) -> Result<Vec<Self>> {
        let stored = store
            .each::<IgnoredAny>(ChatSettings::PREFIX)
            .try_collect::<Vec<_>>()
            .await?;
        let stored = stored
            .iter()
            .filter_map(|(key, _)| ChatId::parse(key.strip_prefix(ChatSettings::PREFIX)?));
        let (mut groups, mut left_behind) = (Vec::new(), BTreeSet::new());
        for chat in stored
            .chain(config.rooms.keys().cloned())
            .collect::<BTreeSet<_>>()
        {
            let mut place = Place::new(chat.clone(), AccountId::new(chat.0, ""));
            let settings = ChatSettings::read(&mut store.begin(), &mut place).await?;
            groups.extend(settings.room(config, &place).map(|room| Self {
                chat,
                room,
                hearing: settings.hearing,
            }));
            left_behind.extend(place.moved_to.map(|_| place.chat));
        }
        groups.retain(|group| !left_behind.contains(&group.chat));
        Ok(groups)
    }
}
