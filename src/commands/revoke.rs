//! `/revoke @person`: takes back what `/allow` or `/claim` granted.

use super::allow::{Named, named};
use super::{Context, Invocation};
use crate::chat::{Card, Person, Text};
use crate::room::access;
use crate::store::Result;

pub async fn run(context: &mut Context<'_>, invocation: &Invocation) -> Result<Card> {
    let named = named(context, invocation);
    if named.is_empty() {
        return Ok(Card::warning(Text::new("name_a_person").with("command", invocation.command.name())));
    }
    let (mut revoked, mut listed, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
    for one in &named {
        let transaction = &mut context.transaction;
        let (person, was_invited) = match one {
            Named::Person(person) => (Some(person.clone()), false),
            Named::Handle(handle) => (
                access::taker_of(transaction, handle).await?.map(Person::new),
                access::uninvite(transaction, handle).await?,
            ),
        };
        if person.as_ref().is_some_and(|person| person.id == context.incoming.sender.id) {
            unknown.push(one.label());
            continue;
        }
        let was_granted = match &person {
            Some(person) => access::revoke(transaction, &person.id).await?,
            None => was_invited,
        };
        match person.and_then(|person| access::listed_role(context.config, &person)) {
            Some(_) => listed.push(one.label()),
            None if was_granted => revoked.push(one.label()),
            None => unknown.push(one.label()),
        }
    }
    Ok(Card::info(Text::new("revoked").with("revoked", revoked).with("listed", listed).with("unknown", unknown)))
}
