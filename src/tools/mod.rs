//! What bots can do. One file for each tool.

mod message_agent;

use crate::agent::tool::Tool;

/// The names that a profile may list.
pub const NAMES: [&str; 1] = [message_agent::NAME];

pub fn all() -> Vec<Box<dyn Tool>> {
    vec![Box::new(message_agent::MessageAgent::new())]
}
