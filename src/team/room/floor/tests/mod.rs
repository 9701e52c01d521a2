//! The floor's rules, checked on written scripts and on generated chats.

mod generated;
mod scripts;

use crate::chat::{Place, Topic};
use crate::config::{AccountId, BotId, ChatId, DiscussionCaps, Platform, Room};
use crate::team::room::IncomingRequest;

/// A room whose bots are called `a`, `b` and so on.
fn room(size: usize, caps: DiscussionCaps) -> Room {
    let bots = ('a'..)
        .take(size)
        .map(|letter| BotId::new(&letter.to_string()));
    Room {
        caps,
        ..Room::new("dev".into(), bots.collect())
    }
}

/// Topic 0 is the chat's main conversation.
fn place(topic: u8) -> Place {
    let chat = ChatId::new(Platform::Telegram, -1);
    let mut place = Place::new(chat, AccountId::new(Platform::Telegram, 1));
    if topic > 0 {
        place.topic = Some(Topic {
            id: topic.to_string(),
            root: String::new(),
        });
    }
    place
}

fn request(trigger_id: String, topic: u8, addressees: Vec<BotId>) -> IncomingRequest {
    IncomingRequest {
        trigger_id,
        asker: None,
        place: place(topic),
        message: None,
        addressees,
        may_gain_addressees: true,
    }
}
