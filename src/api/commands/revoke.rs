//! `/revoke @person` takes back what `/allow` or `/claim` granted, and `/revoke <host>` a lead's
//! answer about a host.

use super::allow::{Named, named};
use super::{Context, Invocation};
use crate::agent::policy::hosts::HostScope;
use crate::chat::access;
use crate::chat::{Card, Person, Text};
use crate::config::{HostRule, PersonId};
use crate::store::Result;

pub async fn run(context: &mut Context<'_>, invocation: &Invocation) -> Result<Card> {
    if let Some(host) = named_host(invocation) {
        return forget_host(context, &host).await;
    }
    let named = named(context, invocation);
    if named.is_empty() {
        return Ok(Card::warning(
            Text::new("name_a_person").with("command", invocation.command.name()),
        ));
    }
    let (mut revoked, mut listed, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
    for one in &named {
        let transaction = &mut context.transaction;
        let (person, was_invited) = match one {
            Named::Person(person) => (Some(person.clone()), false),
            Named::Handle(handle) => (
                access::taker_of(transaction, handle)
                    .await?
                    .map(Person::new),
                access::uninvite(transaction, handle).await?,
            ),
        };
        if person
            .as_ref()
            .is_some_and(|person| person.id == context.incoming.sender.id)
        {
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
    Ok(Card::info(
        Text::new("revoked")
            .with("revoked", revoked)
            .with("listed", listed)
            .with("unknown", unknown),
    ))
}

fn named_host(invocation: &Invocation) -> Option<String> {
    let [word] = &invocation.arguments[..] else {
        return None;
    };
    if word.starts_with('@') || !word.contains('.') || PersonId::parse(word).is_some() {
        return None;
    }
    let host = HostRule::parse(word).ok()?.to_string();
    // An answer is kept without the web's ports.
    Some(
        host.strip_suffix(":443")
            .or(host.strip_suffix(":80"))
            .unwrap_or(&host)
            .into(),
    )
}

async fn forget_host(context: &mut Context<'_>, host: &str) -> Result<Card> {
    let place = &context.incoming.place;
    let projects = context
        .settings
        .room(context.config, place)
        .map(|room| room.projects)
        .unwrap_or_default();
    let was_answered = HostScope {
        projects: &projects,
        chat: &place.chat,
    }
    .forget(&mut context.transaction, host)
    .await?;
    Ok(Card::info(
        Text::new("host_revoked")
            .with("host", host)
            .with("was_answered", was_answered),
    ))
}
