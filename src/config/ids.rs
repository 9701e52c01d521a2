//! The names of bots, accounts, chats and people, as they appear in `fleet.toml`.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A service on which people chat with the bots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Platform {
    Feishu,
    Telegram,
    #[serde(rename = "web")]
    Console,
}

impl Platform {
    pub const ALL: [Self; 3] = [Self::Feishu, Self::Telegram, Self::Console];

    /// The spelling that is stored and shown.
    pub fn name(self) -> &'static str {
        match self {
            Self::Feishu => "feishu",
            Self::Telegram => "telegram",
            Self::Console => "web",
        }
    }

    /// What people may type for it, as an id's prefix or in `botfleet setup`.
    pub fn typed_names(self) -> &'static [&'static str] {
        match self {
            Self::Feishu => &["feishu", "lark"],
            Self::Telegram => &["telegram"],
            Self::Console => &[],
        }
    }

    pub fn from_typed_name(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|platform| platform.typed_names().contains(&name))
    }

    /// Splits `platform:id`. Without a prefix, the id belongs to the first platform that it fits.
    fn split_id(text: &str) -> Option<(Self, &str)> {
        let text = text.trim();
        let (prefix, id) = text.split_once([':', '：']).unwrap_or(("", text));
        let id = id.trim();

        let platform = if prefix.is_empty() {
            Self::ALL
                .into_iter()
                .find(|platform| platform.is_valid_id(id))?
        } else {
            Self::from_typed_name(&prefix.to_lowercase())?
        };
        platform.is_valid_id(id).then_some((platform, id))
    }

    fn is_valid_id(self, id: &str) -> bool {
        if !id.chars().all(is_id_char) {
            return false;
        }
        let is_number = id.parse::<i64>().is_ok();
        match self {
            Self::Feishu => !is_number,
            Self::Telegram => is_number,
            Self::Console => false,
        }
    }
}

pub(super) fn is_id_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

/// A profile's name, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BotId(Arc<str>);

impl BotId {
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

            pub fn platform(&self) -> Platform {
                self.0
            }

            /// The id without the platform's prefix.
            pub fn raw(&self) -> &str {
                &self.1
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
        Self::new(Platform::Console, "console")
    }
}

impl ChatId {
    /// The console's room.
    pub fn console() -> Self {
        Self::new(Platform::Console, "console")
    }

    /// Reads the id of a group.
    pub fn parse(text: &str) -> Option<Self> {
        if text.trim().eq_ignore_ascii_case("web:console") {
            return Some(Self::console());
        }
        let (platform, id) = Platform::split_id(text)?;
        let is_group = match platform {
            Platform::Feishu => id.starts_with("oc_"),
            Platform::Telegram | Platform::Console => id.starts_with('-'),
        };
        is_group.then(|| Self::new(platform, id))
    }
}

impl PersonId {
    pub fn parse(text: &str) -> Option<Self> {
        let (platform, id) = Platform::split_id(text)?;
        let is_person = match platform {
            Platform::Feishu => id.starts_with("on_") || id.starts_with("ou_"),
            Platform::Telegram | Platform::Console => id.starts_with(|c: char| c.is_ascii_digit()),
        };
        is_person.then(|| Self::new(platform, id))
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
            ("telegram:on_1", None, None),
            ("web:1001", None, None),
            ("slack:1001", None, None),
            (":1001", None, Some("telegram:1001")),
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
