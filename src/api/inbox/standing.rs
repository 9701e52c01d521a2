//! Who sent a message and where, as far as that can be told while the store may be broken.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::timeout;

use super::Inbox;
use crate::base::lock;
use crate::chat::access::{self, Role};
use crate::chat::settings::ChatSettings;
use crate::chat::{Incoming, Person, Place};
use crate::config::{Config, PersonId, Room};

const MAX_KNOWN_ROLES: usize = 4096;
const READ_TIMEOUT: Duration = Duration::from_millis(500);

/// The roles that people had when they last wrote, where `fleet.toml` alone would not give them.
#[derive(Default)]
pub struct KnownRoles(Mutex<HashMap<PersonId, Role>>);

impl KnownRoles {
    pub fn note(&self, config: &Config, person: &Person, role: Option<Role>) {
        let mut known = lock(&self.0);
        let Some(role) = role else {
            known.remove(&person.id);
            return;
        };
        // Leads are few, and must be able to halt however many members there are.
        let has_room = known.len() < MAX_KNOWN_ROLES || role == Role::Lead;
        if has_room && Some(role) > access::listed_role(config, person) {
            known.insert(person.id.clone(), role);
        } else {
            known.remove(&person.id);
        }
    }

    fn recall(&self, config: &Config, person: &Person) -> Option<Role> {
        lock(&self.0)
            .get(&person.id)
            .copied()
            .max(access::listed_role(config, person))
    }
}

#[derive(Clone)]
pub struct Standing {
    /// `None` for a stranger.
    pub role: Option<Role>,
    /// With the id under which its chat's state is kept.
    pub place: Place,
    pub room: Option<Room>,
    /// It is a room, or the store could not say that it is none.
    pub may_be_a_room: bool,
}

impl Inbox {
    /// So that a lead whom only the store names can halt when it cannot be read, without having
    /// written before.
    pub async fn learn_leads(&self, config: &Config) {
        match access::leads(&self.services.store, config).await {
            Ok(leads) => {
                for lead in leads {
                    self.roles
                        .note(config, &Person::new(lead), Some(Role::Lead));
                }
            }
            Err(error) => tracing::warn!(%error, "cannot read who the leads are"),
        }
    }

    /// Never fails. What the store cannot say comes from `fleet.toml` and from memory.
    pub(super) async fn standing(&self, config: &Config, incoming: &Incoming) -> Standing {
        let store = &self.services.store;
        let mut place = incoming.place.clone();
        let (settings, role) = tokio::join!(
            timeout(READ_TIMEOUT, async {
                ChatSettings::read(&mut store.begin(), &mut place).await
            }),
            timeout(READ_TIMEOUT, async {
                access::role_of(&mut store.begin(), config, &incoming.sender).await
            }),
        );
        let settings = settings.ok().and_then(Result::ok);
        let role = role
            .ok()
            .and_then(Result::ok)
            .unwrap_or_else(|| self.roles.recall(config, &incoming.sender));

        let are_settings_unknown = settings.is_none();
        let room = settings.unwrap_or_default().room(config, &place);
        let is_open = room.as_ref().is_some_and(|room| room.open);
        place.peer = place.direct.then(|| incoming.sender.id.clone());
        Standing {
            role: role.or(is_open.then_some(Role::Member)),
            place,
            may_be_a_room: room.is_some() || are_settings_unknown,
            room,
        }
    }
}
