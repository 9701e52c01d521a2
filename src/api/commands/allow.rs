//! `/allow @person`: makes people members.

use super::{Context, Invocation};
use crate::chat::access;
use crate::chat::{Card, Person, Span, Text};
use crate::config::{AccountId, PersonId};
use crate::store::Result;

const MAX_AT_ONCE: usize = 20;

/// Someone whom a command names.
pub enum Named {
    Person(Person),
    /// A Telegram username, which comes with no id.
    Handle(String),
}

impl Named {
    pub fn label(&self) -> String {
        match self {
            Self::Person(person) => person.name.clone().unwrap_or_else(|| person.id.to_string()),
            Self::Handle(handle) => format!("@{handle}"),
        }
    }
}

/// Those who are mentioned or given by id, or else the author of the message that is replied to.
pub fn named(context: &Context, invocation: &Invocation) -> Vec<Named> {
    let mentioned = context.incoming.spans.iter().filter_map(|span| match span {
        Span::Person(person) => Some(Named::Person(person.clone())),
        Span::Handle(handle) if context.config.profiles.find(handle).is_none() => {
            Some(Named::Handle(handle.clone()))
        }
        _ => None,
    });
    let by_id = invocation
        .arguments
        .iter()
        .filter_map(|word| PersonId::parse(word))
        .map(|id| Named::Person(Person::new(id)));
    let named: Vec<_> = mentioned.chain(by_id).take(MAX_AT_ONCE).collect();
    let is_ours = |person: &Person| {
        context
            .config
            .account(&AccountId::new(person.id.0, &person.id.1))
            .is_some()
    };
    let quoted = context
        .incoming
        .quote
        .as_ref()
        .and_then(|quote| quote.author.clone())
        .filter(|person| !is_ours(person));
    if named.is_empty() {
        quoted.map(Named::Person).into_iter().collect()
    } else {
        named
    }
}

pub async fn run(context: &mut Context<'_>, invocation: &Invocation) -> Result<Card> {
    let named = named(context, invocation);
    if named.is_empty() {
        return Ok(Card::warning(
            Text::new("name_a_person").with("command", invocation.command.name()),
        ));
    }
    for one in &named {
        match one {
            Named::Person(person) => access::allow(&mut context.transaction, &person.id).await?,
            Named::Handle(handle) => access::invite(&mut context.transaction, handle).await?,
        }
    }
    Ok(Card::info(Text::new("allowed").with(
        "people",
        named.iter().map(Named::label).collect::<Vec<_>>(),
    )))
}
