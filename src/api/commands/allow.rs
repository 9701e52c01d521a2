//! `/allow @person` makes people members.

use super::people::{NamedPerson, named_people};
use super::{Invocation, MessageContext, replies};
use crate::chat::{Card, Text, access};
use crate::store::Result;

pub async fn run(context: &mut MessageContext<'_>, invocation: &Invocation) -> Result<Card> {
    let people = named_people(context, invocation);
    if people.is_empty() {
        return Ok(replies::name_a_person(invocation.command));
    }

    let transaction = &mut context.transaction;
    for named in &people {
        match named {
            NamedPerson::Person(person) => access::allow(transaction, &person.id).await?,
            NamedPerson::Handle(handle) => access::invite(transaction, handle).await?,
        }
    }
    let labels: Vec<_> = people.iter().map(NamedPerson::label).collect();
    Ok(Card::info(Text::new("allowed").with("people", labels)))
}
