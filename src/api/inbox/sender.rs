//! Works out what the sender of a message may do in its chat, even while the store is broken.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::timeout;

use super::Inbox;
use crate::base::lock;
use crate::chat::access::{self, Role};
use crate::chat::settings::ChatSettings;
use crate::chat::{Incoming, Person, Place};
use crate::config::{Config, ListenMode, PersonId, Room};
use crate::store::Result;

const MAX_CACHED_ROLES: usize = 4096;
const READ_TIMEOUT: Duration = Duration::from_millis(500);

/// The roles that people had when they last wrote, for use while the store cannot be read. It holds
/// only roles that are higher than `fleet.toml` alone would give.
#[derive(Default)]
pub struct RoleCache(Mutex<HashMap<PersonId, Role>>);

impl RoleCache {
    pub fn update(&self, config: &Config, person: &Person, role: Option<Role>) {
        let mut roles = lock(&self.0);
        let Some(role) = role else {
            roles.remove(&person.id);
            return;
        };
        // Leads are few, and must be able to halt however many members there are.
        let has_space = roles.len() < MAX_CACHED_ROLES || role == Role::Lead;
        if has_space && Some(role) > access::listed_role(config, person) {
            roles.insert(person.id.clone(), role);
        } else {
            roles.remove(&person.id);
        }
    }

    fn get(&self, config: &Config, person: &Person) -> Option<Role> {
        let cached = lock(&self.0).get(&person.id).copied();
        cached.max(access::listed_role(config, person))
    }
}

/// A sender's role, and the place and room in which they wrote.
pub struct SenderAccess {
    /// `None` for a stranger.
    pub role: Option<Role>,
    /// Its chat has the id under which the chat's state is stored.
    pub place: Place,
    pub room: Option<Room>,
    /// The chat is a room, or the store could not say whether it is one.
    pub may_be_a_room: bool,
}

impl Inbox {
    /// Caches the leads' roles, so that a lead whom only the store names can halt the fleet while
    /// the store cannot be read, even without having written before.
    pub async fn cache_leads(&self, config: &Config) {
        match access::leads(&self.services.store, config).await {
            Ok(leads) => {
                for lead in leads {
                    let person = Person::new(lead);
                    self.roles.update(config, &person, Some(Role::Lead));
                }
            }
            Err(error) => tracing::warn!(%error, "cannot read who the leads are"),
        }
    }

    /// Never fails. What the store cannot say comes from `fleet.toml` and from the cache.
    pub(super) async fn sender_access(&self, config: &Config, incoming: &Incoming) -> SenderAccess {
        let store = &self.services.store;
        let sender = &incoming.sender;
        let mut place = incoming.place.clone();
        let read_settings = async { ChatSettings::read(&mut store.begin(), &mut place).await };
        let read_role = async { access::role_of(&mut store.begin(), config, sender).await };
        let (settings, own_role) = tokio::join!(try_read(read_settings), try_read(read_role));

        let own_role = own_role.unwrap_or_else(|| self.roles.get(config, sender));
        let are_settings_unknown = settings.is_none();
        let room = settings.unwrap_or_default().room(config, &place);
        place.peer = direct_peer(incoming);
        SenderAccess {
            role: role_in_room(own_role, room.as_ref()),
            place,
            may_be_a_room: room.is_some() || are_settings_unknown,
            room,
        }
    }
}

/// `None` if the read fails or is slow.
async fn try_read<T>(read: impl Future<Output = Result<T>>) -> Option<T> {
    timeout(READ_TIMEOUT, read).await.ok()?.ok()
}

/// In an open room, everyone is at least a member.
pub fn role_in_room(own_role: Option<Role>, room: Option<&Room>) -> Option<Role> {
    if own_role.is_none() && room.is_some_and(|room| room.open) {
        return Some(Role::Member);
    }
    own_role
}

/// Whether someone with this role opens a discussion by a message that addresses nobody.
pub fn is_listened_to(room: &Room, role: Role) -> bool {
    room.listen == ListenMode::All || (room.listen == ListenMode::Leads && role == Role::Lead)
}

/// The person at the other end, if the message came in a direct chat.
pub fn direct_peer(incoming: &Incoming) -> Option<PersonId> {
    incoming.place.direct.then(|| incoming.sender.id.clone())
}
