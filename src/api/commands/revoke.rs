//! `/revoke @person` takes back what `/allow` or `/claim` granted. `/revoke <host>` forgets a
//! lead's answer about a host.

use super::people::{NamedPerson, named_people};
use super::{Invocation, MessageContext, replies};
use crate::agent::policy::hosts::HostScope;
use crate::chat::{Card, Person, Text, access};
use crate::config::{HostRule, PersonId};
use crate::store::Result;

/// What came of revoking one person's access.
enum Revocation {
    Revoked,
    /// The person keeps their role, because `fleet.toml` lists them.
    StillListed,
    NothingToRevoke,
}

pub async fn run(context: &mut MessageContext<'_>, invocation: &Invocation) -> Result<Card> {
    if let Some(host) = named_host(invocation) {
        return forget_host(context, &host).await;
    }
    let people = named_people(context, invocation);
    if people.is_empty() {
        return Ok(replies::name_a_person(invocation.command));
    }

    let mut revoked = Vec::new();
    let mut listed = Vec::new();
    let mut unknown = Vec::new();
    for named in &people {
        match revoke(context, named).await? {
            Revocation::Revoked => revoked.push(named.label()),
            Revocation::StillListed => listed.push(named.label()),
            Revocation::NothingToRevoke => unknown.push(named.label()),
        }
    }
    let text = Text::new("revoked")
        .with("revoked", revoked)
        .with("listed", listed)
        .with("unknown", unknown);
    Ok(Card::info(text))
}

async fn revoke(context: &mut MessageContext<'_>, named: &NamedPerson) -> Result<Revocation> {
    let transaction = &mut context.transaction;
    let person = match named {
        NamedPerson::Person(person) => person.clone(),
        NamedPerson::Handle(handle) => {
            let id = access::invitee_of(transaction, handle).await?;
            let was_invited = access::uninvite(transaction, handle).await?;
            match id {
                Some(id) => Person::new(id),
                None if was_invited => return Ok(Revocation::Revoked),
                None => return Ok(Revocation::NothingToRevoke),
            }
        }
    };
    // A lead cannot lock themselves out.
    if person.id == context.incoming.sender.id {
        return Ok(Revocation::NothingToRevoke);
    }

    let was_granted = access::revoke(transaction, &person.id).await?;
    if access::listed_role(context.config, &person).is_some() {
        Ok(Revocation::StillListed)
    } else if was_granted {
        Ok(Revocation::Revoked)
    } else {
        Ok(Revocation::NothingToRevoke)
    }
}

fn named_host(invocation: &Invocation) -> Option<String> {
    let [word] = &invocation.arguments[..] else {
        return None;
    };
    if word.starts_with('@') || !word.contains('.') || PersonId::parse(word).is_some() {
        return None;
    }
    let host = HostRule::parse(word).ok()?.to_string();
    // An answer is stored without the default ports of HTTPS and HTTP.
    let without_port = host.strip_suffix(":443").or(host.strip_suffix(":80"));
    Some(without_port.unwrap_or(&host).into())
}

async fn forget_host(context: &mut MessageContext<'_>, host: &str) -> Result<Card> {
    let place = &context.incoming.place;
    let room = context.settings.room(context.config, place);
    let projects = room.map(|room| room.projects).unwrap_or_default();
    let host_scope = HostScope {
        projects: &projects,
        chat: &place.chat,
    };
    let was_answered = host_scope.forget(&mut context.transaction, host).await?;
    let text = Text::new("host_revoked")
        .with("host", host)
        .with("was_answered", was_answered);
    Ok(Card::info(text))
}
