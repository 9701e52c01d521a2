//! Which room a chat is: what the home says, under what was set in the chat itself.

use serde::{Deserialize, Serialize};

use super::hearing::ObservedDelivery;
use crate::chat::Place;
use crate::config::{BotId, ChatId, Config, ListenMode, Platform, Room};
use crate::store::{Commit, Result, Transaction};

#[derive(Default, Serialize, Deserialize)]
pub struct ChatSettings {
    /// From `/room`. A room of the same chat in `fleet.toml` takes its place.
    pub adopted: Option<Adopted>,
    pub listen: Option<ListenMode>,
    #[serde(default)]
    pub hearing: ObservedDelivery,
    /// The id that the chat had before the platform renumbered it.
    formerly: Option<ChatId>,
    /// Its id since then, for work that began before and does not know it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    renumbered: Option<ChatId>,
}

#[derive(Serialize, Deserialize)]
pub struct Adopted {
    pub name: String,
    pub bots: Vec<BotId>,
    pub project: Option<String>,
}

fn key(chat: &ChatId) -> String {
    format!("{}{chat}", ChatSettings::PREFIX)
}

impl ChatSettings {
    pub const PREFIX: &str = "chat:";

    /// A renumbered chat keeps all its state under its first id, to which this turns `place`.
    pub async fn read(transaction: &mut Transaction<'_>, place: &mut Place) -> Result<Self> {
        let settings: Self = transaction
            .read(&key(&place.chat))
            .await?
            .unwrap_or_default();
        let Some(first) = settings.formerly else {
            return Ok(settings);
        };
        place.moved_to = Some(std::mem::replace(&mut place.chat, first));
        Ok(transaction
            .read(&key(&place.chat))
            .await?
            .unwrap_or_default())
    }

    pub fn save(&self, commit: &mut Commit, place: &Place) {
        commit.put(&key(&place.chat), self);
    }

    /// Writes only what is new, so twice at most in a chat's life.
    pub fn note(&mut self, commit: &mut Commit, place: &Place, proof: ObservedDelivery) {
        if self
            .hearing
            .in_doubt(place)
            .is_some_and(|known| known.and(proof) != known)
        {
            self.hearing = self.hearing.and(proof);
            self.save(commit, place);
        }
    }

    /// Has the chat `to` carry on as the room `from`. Every account reports the move, so it may be
    /// repeated.
    pub async fn follow_move(
        transaction: &mut Transaction<'_>,
        config: &Config,
        from: &ChatId,
        to: &ChatId,
    ) -> Result<()> {
        let old: Self = transaction.read(&key(from)).await?.unwrap_or_default();
        if old.adopted.is_some() || config.rooms.contains_key(from) {
            transaction.put(
                &key(to),
                &Self {
                    formerly: Some(from.clone()),
                    ..Self::default()
                },
            );
            transaction.put(
                &key(from),
                &Self {
                    renumbered: Some(to.clone()),
                    ..old
                },
            );
        }
        Ok(())
    }

    pub fn configured<'a>(config: &'a Config, place: &Place) -> Option<&'a Room> {
        config
            .rooms
            .get(place.address())
            .or_else(|| config.rooms.get(&place.chat))
    }

    /// `None` for a group that nobody has made a room.
    pub fn room(&self, config: &Config, place: &Place) -> Option<Room> {
        if place.direct {
            let mut bots = config.active_bots();
            let owner = config
                .account(&place.via)
                .and_then(|account| account.profile.as_ref());
            bots.sort_by_key(|bot| Some(bot) != owner);
            return Some(Room::new(String::new(), bots));
        }
        let configured =
            Self::configured(config, place).or_else(|| config.rooms.get(self.renumbered.as_ref()?));
        let room = configured.cloned().or_else(|| {
            let Adopted {
                name,
                bots,
                project,
            } = self.adopted.as_ref()?;
            let bots: Vec<_> = bots
                .iter()
                .filter(|bot| config.profiles.get(bot).is_some())
                .cloned()
                .collect();
            let projects = project
                .iter()
                .filter_map(|name| config.project(name))
                .cloned()
                .collect();
            (!bots.is_empty()).then(|| Room {
                projects,
                ..Room::new(name.clone(), bots)
            })
        });
        let room =
            room.or_else(|| (place.chat.0 == Platform::Web).then(|| config.console_room()))?;
        Some(Room {
            listen: self.listen.unwrap_or(room.listen),
            ..room
        })
    }
}

/// The room in which `bot` is at work. If a reload has removed it, the bot finishes alone.
pub async fn room_of_work(
    transaction: &mut Transaction<'_>,
    config: &Config,
    place: &Place,
    bot: &BotId,
) -> Result<Room> {
    Ok(room_at(transaction, config, place)
        .await?
        .unwrap_or_else(|| Room::new(String::new(), vec![bot.clone()])))
}

/// The bot whose account speaks for the gateway in a place: its room's lead, or else the team's.
pub async fn lead_bot_at(
    transaction: &mut Transaction<'_>,
    config: &Config,
    place: &Place,
) -> Result<BotId> {
    let room = room_at(transaction, config, place).await?;
    let room = room.unwrap_or_else(|| config.console_room());
    Ok(room.lead().clone())
}

pub async fn room_at(
    transaction: &mut Transaction<'_>,
    config: &Config,
    place: &Place,
) -> Result<Option<Room>> {
    Ok(transaction
        .read::<ChatSettings>(&key(&place.chat))
        .await?
        .unwrap_or_default()
        .room(config, place))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::AccountId;
    use crate::store::Store;

    #[tokio::test]
    async fn work_from_before_a_move_finds_its_room_once_the_home_has_the_new_id() {
        let mut config = crate::config::tests::load(&[], &[]).unwrap();
        let (store, _worker) = Store::sqlite(&config.home.join("db"), "one").unwrap();
        let (from, to) = (
            config.rooms.keys().next().unwrap().clone(),
            ChatId::new(Platform::Feishu, "oc_new"),
        );
        let mut transaction = store.begin();
        ChatSettings::follow_move(&mut transaction, &config, &from, &to)
            .await
            .unwrap();
        transaction.commit().await.unwrap();

        let room = config.rooms.remove(&from).unwrap();
        config.rooms.insert(to, room.clone());
        let place = Place::new(from, AccountId::new(Platform::Feishu, "cli_1"));
        assert_eq!(
            room_at(&mut store.begin(), &config, &place)
                .await
                .unwrap()
                .unwrap()
                .name,
            room.name
        );
    }
}
