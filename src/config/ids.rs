//! The names of bots, accounts, chats and people, as they appear in `fleet.toml`.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Platform {
    Feishu,
    Telegram,
    /// The console.
    Web,
}

impl Platform {
    pub fn name(self) -> &'static str {
        match self {
            Self::Feishu => "feishu",
            Self::Telegram => "telegram",
            Self::Web => "web",
        }
    }

    /// Splits `platform:id`. The prefix may be missing, since the shape of an id gives its platform
    /// away.
    fn split(text: &str) -> Option<(Self, &str)> {
        let text = text.trim();
        let (prefix, id) = text
            .split_once([':', '：'])
            .map_or(("", text), |(prefix, id)| (prefix, id.trim()));
        let platform = if id.parse::<i64>().is_ok() {
            Self::Telegram
        } else {
            Self::Feishu
        };
        let plain = id
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        match (prefix.to_lowercase().as_str(), platform) {
            ("", _) | ("telegram", Self::Telegram) | ("feishu" | "lark", Self::Feishu) if plain => {
                Some((platform, id))
            }
            _ => None,
        }
    }
}

/// A profile's name, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BotId(Arc<str>);

impl BotId {
    /// Set where a person holds a role. No bot's name has a colon.
    pub fn person(&self) -> Option<PersonId> {
        PersonId::parse(self.as_str())
    }

    pub fn new(name: &str) -> Self {
        Self(name.trim().trim_start_matches('@').to_lowercase().into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for BotId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

macro_rules! platform_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub Platform, pub Arc<str>);

        impl $name {
            pub fn new(platform: Platform, id: impl fmt::Display) -> Self {
                Self(platform, id.to_string().into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(formatter, "{}:{}", self.0.name(), self.1)
            }
        }
    };
}

platform_id! {
    /// A Feishu app or a Telegram bot.
    AccountId
}
platform_id! {
    /// A group or a direct chat.
    ChatId
}
platform_id! {
    /// A Feishu union id or open id, or a Telegram user id.
    PersonId
}

impl AccountId {
    pub fn console() -> Self {
        Self::new(Platform::Web, "console")
    }
}

impl ChatId {
    /// The console's room.
    pub fn console() -> Self {
        Self::new(Platform::Web, "console")
    }

    /// Reads the id of a group.
    pub fn parse(text: &str) -> Option<Self> {
        if text.trim().eq_ignore_ascii_case("web:console") {
            return Some(Self::console());
        }
        let (platform, id) = Platform::split(text)?;
        (id.starts_with("oc_") || platform == Platform::Telegram && id.starts_with('-'))
            .then(|| Self::new(platform, id))
    }
}

impl PersonId {
    pub fn parse(text: &str) -> Option<Self> {
        let (platform, id) = Platform::split(text)?;
        let valid = match platform {
            Platform::Feishu => id.starts_with("on_") || id.starts_with("ou_"),
            Platform::Telegram | Platform::Web => id.starts_with(|c: char| c.is_ascii_digit()),
        };
        valid.then(|| Self::new(platform, id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_read_as_people_type_them() {
        let cases = [
            ("feishu:oc_1", Some("feishu:oc_1"), None),
            (" Lark： on_1 ", None, Some("feishu:on_1")),
            ("ou_1", None, Some("feishu:ou_1")),
            ("-100123", Some("telegram:-100123"), None),
            ("telegram:1001", None, Some("telegram:1001")),
            ("telegram:@alice", None, None),
            ("feishu:1001", None, None),
            ("feishu:oc_…", None, None),
            ("*", None, None),
        ];
        for (text, chat, person) in cases {
            assert_eq!(
                ChatId::parse(text).map(|id| id.to_string()).as_deref(),
                chat,
                "{text}"
            );
            assert_eq!(
                PersonId::parse(text).map(|id| id.to_string()).as_deref(),
                person,
                "{text}"
            );
        }
    }
}
