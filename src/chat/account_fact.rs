//! What the inspection of an account can find out, on any platform.

use crate::config::ChatId;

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

/// A check that can fail without ending the inspection.
#[derive(Debug, PartialEq)]
pub enum AccountCheck {
    Scopes,
    Membership(ChatId),
    Webhook,
}
