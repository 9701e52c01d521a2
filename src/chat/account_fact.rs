//! What the inspection of an account can find out, on any platform.

use crate::config::ChatId;

/// What a Feishu app needs to hear a group's messages that do not mention it.
pub const GROUP_MESSAGES_SCOPE: &str = "im:message.group_msg";

/// One thing that was found out about an account.
#[derive(Debug, PartialEq)]
pub enum AccountFact {
    /// The credentials work. It holds the bot's name, which may still be empty.
    SignedIn(String),
    BadCredentials(String),
    Unreachable(String),
    /// The Feishu tenant blocks all of the app's calls.
    Barred(String),
    Published,
    Unpublished(String),
    /// The permissions that a Feishu app lacks.
    Scopes {
        lacks_needed: Vec<&'static str>,
        lacks_useful: Vec<&'static str>,
        /// These are optional.
        lacks_for_documents: Vec<&'static str>,
    },
    /// The account is in this group.
    Member(ChatId),
    /// The account is not in this group.
    Absent(ChatId),
    /// Telegram's privacy mode is off, so the bot sees all of a group's messages.
    PrivacyOff,
    /// Privacy mode is on, and does not matter, since the bot is an admin of every group asked
    /// about.
    AdminEverywhere,
    PrivacyOn,
    /// A webhook is set at Telegram, although the account is configured to poll.
    Webhook,
    /// A check could not be made, for this reason.
    Unknown(AccountCheck, String),
}

impl AccountFact {
    /// Unmentioned messages have arrived, so the app has a scope for them, whatever its name is.
    pub fn allow_for_heard_group(&mut self) {
        if let Self::Scopes { lacks_needed, .. } = self {
            lacks_needed.retain(|scope| *scope != GROUP_MESSAGES_SCOPE);
        }
    }
}

/// A check that can fail without ending the inspection.
#[derive(Debug, PartialEq)]
pub enum AccountCheck {
    Scopes,
    Membership(ChatId),
    Webhook,
}
