//! Who does something: a bot, a person or the gateway itself.

use serde::{Deserialize, Serialize};

use super::{BotId, PersonId};

/// It is stored as a bot's name, as a person's id (no bot's name has a colon), or as `null` for the
/// gateway. So no bot can be taken for the gateway, whatever it is called.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Option<String>", into = "Option<String>")]
pub enum Actor {
    Bot(BotId),
    Person(PersonId),
    Gateway,
}

impl From<Option<String>> for Actor {
    fn from(stored: Option<String>) -> Self {
        let Some(name) = stored else {
            return Self::Gateway;
        };
        match PersonId::parse(&name) {
            Some(person) => Self::Person(person),
            None => Self::Bot(BotId::new(&name)),
        }
    }
}

impl From<Actor> for Option<String> {
    fn from(actor: Actor) -> Self {
        match actor {
            Actor::Bot(bot) => Some(bot.to_string()),
            Actor::Person(person) => Some(person.to_string()),
            Actor::Gateway => None,
        }
    }
}
