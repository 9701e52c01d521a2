//! Who does something: a bot, a person or the gateway itself.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{BotId, PersonId};

/// It is stored as a bot's name, as a person's id (no bot's name has a colon), or as `null` for the
/// gateway. So no bot can be taken for the gateway, whatever it is called.
///
/// People's ids are compared without regard to case, because a stored task may hold them in lower
/// case.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Option<String>", into = "Option<String>")]
pub enum Actor {
    Bot(BotId),
    Person(PersonId),
    Gateway,
}

impl Actor {
    pub fn as_bot(&self) -> Option<&BotId> {
        match self {
            Self::Bot(bot) => Some(bot),
            Self::Person(_) | Self::Gateway => None,
        }
    }

    pub fn as_person(&self) -> Option<&PersonId> {
        match self {
            Self::Person(person) => Some(person),
            Self::Bot(_) | Self::Gateway => None,
        }
    }

    pub fn is_person(&self) -> bool {
        self.as_person().is_some()
    }

    fn comparison_key(&self) -> Option<String> {
        let stored: Option<String> = self.clone().into();
        stored.map(|name| name.to_ascii_lowercase())
    }
}

impl PartialEq for Actor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Actor {}

impl PartialOrd for Actor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Actor {
    fn cmp(&self, other: &Self) -> Ordering {
        self.comparison_key().cmp(&other.comparison_key())
    }
}

/// Only for showing: a bot may be called `gateway` too.
impl fmt::Display for Actor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bot(bot) => bot.fmt(formatter),
            Self::Person(person) => person.fmt(formatter),
            Self::Gateway => formatter.write_str("gateway"),
        }
    }
}

impl From<Option<String>> for Actor {
    fn from(stored: Option<String>) -> Self {
        let Some(name) = stored else {
            return Self::Gateway;
        };
        // A bot's name such as `on_call` or `007` would parse as an id without its platform.
        if name.contains(':')
            && let Some(person) = PersonId::parse(&name)
        {
            return Self::Person(person);
        }
        Self::Bot(BotId::new(&name))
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn load(stored: Value) -> Actor {
        let actor: Actor = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(json!(actor), stored);
        actor
    }

    #[test]
    fn a_bot_is_a_bot_whatever_it_is_called() {
        for name in ["coder", "gateway", "auditor", "on_call", "ou_1", "007"] {
            let actor = load(json!(name));
            assert_eq!(actor.as_bot(), Some(&BotId::new(name)));
            assert_ne!(actor, Actor::Gateway);
        }
    }

    #[test]
    fn the_gateway_is_stored_as_null_and_shown_by_name() {
        let actor = load(Value::Null);
        assert_eq!(actor, Actor::Gateway);
        assert_eq!(actor.to_string(), "gateway");
    }

    #[test]
    fn a_person_keeps_their_capitals_and_equals_their_id_in_lower_case() {
        let actor = load(json!("feishu:ou_AbC"));
        assert!(actor.is_person());
        assert_eq!(actor.to_string(), "feishu:ou_AbC");
        assert_eq!(actor, load(json!("feishu:ou_abc")));
        assert_ne!(actor, load(json!("feishu:ou_abd")));
    }
}
