//! Replies, and parts of replies, that several commands share.

use std::fmt::Display;

use super::Command;
use crate::chat::{Card, Person, Text};

pub fn not_a_room() -> Card {
    Card::info(Text::new("not_a_room"))
}

pub fn only_a_lead(command: Command) -> Card {
    Card::warning(Text::new("only_a_lead").with("command", command.name()))
}

pub fn groups_only(command: Command) -> Card {
    Card::info(Text::new("groups_only").with("command", command.name()))
}

pub fn name_a_person(command: Command) -> Card {
    Card::warning(Text::new("name_a_person").with("command", command.name()))
}

pub fn name_a_task(command: Command) -> Card {
    Card::warning(Text::new("name_a_task").with("command", command.name()))
}

pub fn not_in_room(bot_name: &str) -> Card {
    Card::warning(Text::new("not_in_room").with("bot", bot_name))
}

/// A person's name, or their id if the name is not known.
pub fn display_name(person: &Person) -> String {
    person.name.clone().unwrap_or_else(|| person.id.to_string())
}

/// Lists each name once, as `hermes` or `hermes ×3`.
pub fn tally<T: Display + PartialEq>(names: &[T]) -> Vec<String> {
    let mut counts: Vec<(&T, usize)> = Vec::new();
    for name in names {
        match counts.iter_mut().find(|(known, _)| *known == name) {
            Some((_, count)) => *count += 1,
            None => counts.push((name, 1)),
        }
    }
    let labels = counts.into_iter().map(|(name, count)| match count {
        1 => name.to_string(),
        _ => format!("{name} ×{count}"),
    });
    labels.collect()
}
