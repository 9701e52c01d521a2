//! Finds the people whom `/allow` or `/revoke` names.

use super::replies::display_name;
use super::{Invocation, MessageContext};
use crate::chat::{Person, Span};
use crate::config::{AccountId, PersonId};

const MAX_NAMED_PEOPLE: usize = 20;

/// Someone whom a command names.
pub enum NamedPerson {
    Person(Person),
    /// A Telegram username, which comes with no id.
    Handle(String),
}

impl NamedPerson {
    pub fn label(&self) -> String {
        match self {
            Self::Person(person) => display_name(person),
            Self::Handle(handle) => format!("@{handle}"),
        }
    }
}

/// Those who are mentioned or given by id, or else the author of the message that is replied to.
pub fn named_people(context: &MessageContext, invocation: &Invocation) -> Vec<NamedPerson> {
    let mut people = Vec::new();
    for span in &context.incoming.spans {
        match span {
            Span::Person(person) => people.push(NamedPerson::Person(person.clone())),
            Span::Handle(handle) if context.config.profiles.find(handle).is_none() => {
                people.push(NamedPerson::Handle(handle.clone()));
            }
            _ => {}
        }
    }
    for word in &invocation.arguments {
        if let Some(id) = PersonId::parse(word) {
            people.push(NamedPerson::Person(Person::new(id)));
        }
    }
    people.truncate(MAX_NAMED_PEOPLE);

    if people.is_empty()
        && let Some(author) = quoted_person(context)
    {
        people.push(NamedPerson::Person(author));
    }
    people
}

/// The author of the message that is replied to, unless that is one of the fleet's accounts.
fn quoted_person(context: &MessageContext) -> Option<Person> {
    let author = context.incoming.quote.as_ref()?.author.as_ref()?;
    let account_id = AccountId::new(author.id.platform(), author.id.raw());
    if context.config.account(&account_id).is_some() {
        return None;
    }
    Some(author.clone())
}
