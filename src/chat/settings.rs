//! What has been set in a chat itself, and which room that and the configuration make of the chat.
//!
//! A platform may give a group a new id, as Telegram does when it becomes a supergroup. All of the
//! chat's state then stays under its first id, and the settings under the new id point there.

use std::collections::BTreeSet;

use futures_util::TryStreamExt;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::Place;
use super::observed_delivery::ObservedDelivery;
use crate::config::{BotId, ChatId, Config, ListenMode, Platform, Room};
use crate::store::{Collection, Commit, Result, Store, Transaction};

const KEY_PREFIX: &str = "chat:";
/// By chat.
const SETTINGS: Collection<ChatSettings> = Collection::new(KEY_PREFIX);

/// What the store keeps about a chat itself.
#[derive(Default, Serialize, Deserialize)]
pub struct ChatSettings {
    /// From `/room`. A room of the same chat in `fleet.toml` takes its place.
    pub adopted: Option<AdoptedRoom>,
    /// From `/listen`. It overrides the room's own mode.
    pub listen: Option<ListenMode>,
    #[serde(default, rename = "hearing")]
    pub observed: ObservedDelivery,
    /// Under the new id of a renumbered chat, its first id.
    #[serde(rename = "formerly")]
    first_id: Option<ChatId>,
    /// Under the first id of a renumbered chat, its new id, which older work does not know.
    #[serde(
        default,
        rename = "renumbered",
        skip_serializing_if = "Option::is_none"
    )]
    new_id: Option<ChatId>,
}

/// A room that was made with `/room`.
#[derive(Serialize, Deserialize)]
pub struct AdoptedRoom {
    pub name: String,
    pub bots: Vec<BotId>,
    pub project: Option<String>,
}

impl ChatSettings {
    /// If the chat has been renumbered, this also points `place` at its first id.
    pub async fn read(transaction: &mut Transaction<'_>, place: &mut Place) -> Result<Self> {
        let settings = Self::read_under(transaction, &place.chat).await?;
        let Some(first_id) = settings.first_id else {
            return Ok(settings);
        };
        let new_id = std::mem::replace(&mut place.chat, first_id);
        place.moved_to = Some(new_id);
        Self::read_under(transaction, &place.chat).await
    }

    async fn read_under(transaction: &mut Transaction<'_>, chat: &ChatId) -> Result<Self> {
        let settings = transaction.read(&SETTINGS.key(chat)).await?;
        Ok(settings.unwrap_or_default())
    }

    /// Every id under which settings are stored.
    pub async fn stored_chats(store: &Store) -> Result<BTreeSet<ChatId>> {
        let collection = Collection::<IgnoredAny>::new(KEY_PREFIX);
        let mut documents = store.each(&collection);
        let mut chats = BTreeSet::new();
        while let Some((key, _)) = documents.try_next().await? {
            if let Some(chat) = key.strip_prefix(KEY_PREFIX).and_then(ChatId::parse) {
                chats.insert(chat);
            }
        }
        Ok(chats)
    }

    pub fn save(&self, commit: &mut Commit, place: &Place) {
        commit.put(&SETTINGS.key(&place.chat), self);
    }

    /// Adds to what has been seen to arrive. This writes only what is new, and so at most twice in
    /// a chat's life.
    pub fn record_observed(
        &mut self,
        commit: &mut Commit,
        place: &Place,
        observed: ObservedDelivery,
    ) {
        let Some(known) = self.observed.if_incomplete(place) else {
            return;
        };
        let combined = known.union(observed);
        if combined != known {
            self.observed = combined;
            self.save(commit, place);
        }
    }

    /// Has the chat `to` carry on as the room `from`. Every account reports the move, so this may
    /// be called several times.
    pub async fn follow_move(
        transaction: &mut Transaction<'_>,
        config: &Config,
        from: &ChatId,
        to: &ChatId,
    ) -> Result<()> {
        let mut settings = Self::read_under(transaction, from).await?;
        let is_room = settings.adopted.is_some() || config.rooms.contains_key(from);
        if !is_room {
            return Ok(());
        }

        let pointer = Self {
            first_id: Some(from.clone()),
            ..Self::default()
        };
        transaction.put(&SETTINGS.key(to), &pointer);
        settings.new_id = Some(to.clone());
        transaction.put(&SETTINGS.key(from), &settings);
        Ok(())
    }

    /// The room that `fleet.toml` has for a chat, under its present id or its first.
    pub fn configured_room<'a>(config: &'a Config, place: &Place) -> Option<&'a Room> {
        config
            .rooms
            .get(place.address())
            .or_else(|| config.rooms.get(&place.chat))
    }

    /// Returns `None` for a group that nobody has made a room.
    pub fn room(&self, config: &Config, place: &Place) -> Option<Room> {
        if place.direct {
            return Some(direct_chat_room(config, place));
        }
        let mut room = self.group_room(config, place)?;
        if let Some(listen) = self.listen {
            room.listen = listen;
        }
        Some(room)
    }

    fn group_room(&self, config: &Config, place: &Place) -> Option<Room> {
        if let Some(room) = Self::configured_room(config, place) {
            return Some(room.clone());
        }
        if let Some(new_id) = &self.new_id
            && let Some(room) = config.rooms.get(new_id)
        {
            return Some(room.clone());
        }
        if let Some(adopted) = &self.adopted
            && let Some(room) = adopted.to_room(config)
        {
            return Some(room);
        }
        if place.chat.platform() == Platform::Console {
            return Some(config.console_room());
        }
        None
    }
}

impl AdoptedRoom {
    /// Leaves out the bots and the project that have gone from the configuration. With no bot left,
    /// there is no room.
    fn to_room(&self, config: &Config) -> Option<Room> {
        let mut bots = self.bots.clone();
        bots.retain(|bot| config.profiles.get(bot).is_some());
        if bots.is_empty() {
            return None;
        }
        let project = self.project.as_ref().and_then(|name| config.project(name));
        Some(Room {
            projects: project.into_iter().cloned().collect(),
            ..Room::new(self.name.clone(), bots)
        })
    }
}

/// A direct chat has all active bots, led by the one whose account the person writes to.
fn direct_chat_room(config: &Config, place: &Place) -> Room {
    let account = config.account(&place.via);
    let owner = account.and_then(|account| account.profile.as_ref());
    let mut bots = config.active_bots();
    bots.sort_by_key(|bot| Some(bot) != owner);
    Room::new(String::new(), bots)
}

/// The room of a place that is given by its chat's first id, as the places of stored work are.
pub async fn room_at(
    transaction: &mut Transaction<'_>,
    config: &Config,
    place: &Place,
) -> Result<Option<Room>> {
    let settings = ChatSettings::read_under(transaction, &place.chat).await?;
    Ok(settings.room(config, place))
}

/// The room in which `bot` is at work. If a reload has removed it, the bot finishes alone.
pub async fn room_of_work(
    transaction: &mut Transaction<'_>,
    config: &Config,
    place: &Place,
    bot: &BotId,
) -> Result<Room> {
    let room = room_at(transaction, config, place).await?;
    Ok(room.unwrap_or_else(|| Room::new(String::new(), vec![bot.clone()])))
}

/// The bot whose account speaks for the gateway in a place: its room's lead, or else the team's.
pub async fn coordinator_at(
    transaction: &mut Transaction<'_>,
    config: &Config,
    place: &Place,
) -> Result<BotId> {
    let room = room_at(transaction, config, place).await?;
    let room = room.unwrap_or_else(|| config.console_room());
    Ok(room.coordinator().clone())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::AccountId;

    #[tokio::test]
    async fn work_from_before_a_move_finds_its_room_once_the_home_has_the_new_id() {
        let mut config = crate::config::tests::load(&[], &[]).unwrap();
        let (store, _job_runner) = Store::sqlite(&config.home.join("db"), "one").unwrap();
        let from = config.rooms.keys().next().unwrap().clone();
        let to = ChatId::new(Platform::Feishu, "oc_new");
        let mut transaction = store.begin();
        ChatSettings::follow_move(&mut transaction, &config, &from, &to)
            .await
            .unwrap();
        transaction.commit().await.unwrap();

        let room = config.rooms.remove(&from).unwrap();
        config.rooms.insert(to, room.clone());

        let place = Place::new(from, AccountId::new(Platform::Feishu, "cli_1"));
        let found = room_at(&mut store.begin(), &config, &place).await.unwrap();
        assert_eq!(found.unwrap().name, room.name);
    }
}
