//! Who is a lead, who is a member, and who is a stranger.
//!
//! A role comes from the lists in the home's configuration, or from a grant that was made in the
//! chat and is kept in the store. A person has the higher of the two.
//!
//! On Feishu a person has a *union id*, which all apps share, and an *open id* in each app. The
//! lists may hold either, so the store also keeps which open id belongs to which union id.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Person;
use crate::base::time::{DAY, Timestamp};
use crate::config::{Config, PersonId, Platform};
use crate::store::{Collection, Commit, Key, Result, Store, Transaction};

/// The roles that were granted in the chat, by person.
const GRANTS: Collection<Role> = Collection::new("access:");
/// The person who became a lead with `/claim`.
const CLAIMED_LEAD: Key<PersonId> = Key::fixed("access:claimed");
/// By username, in lower case.
const INVITATIONS: Collection<Invitation> = Collection::new("access:@");
const INVITATION_LIFETIME: Duration = DAY.saturating_mul(7);
const OPEN_ID_PREFIX: &str = "ou_";

/// What a person may do. A lead may do all that a member may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Member,
    Lead,
}

/// Telegram gives no id with an `@username`, so a grant waits under the name until its owner first
/// writes.
#[derive(Serialize, Deserialize)]
struct Invitation {
    #[serde(rename = "taken_by")]
    accepted_by: Option<PersonId>,
}

fn invitation_key(handle: &str) -> Key<Invitation> {
    INVITATIONS.key(handle.to_lowercase())
}

/// Holds the union id of the person who is listed by `open_id`.
fn union_id_key(open_id: &PersonId) -> Key<PersonId> {
    Key::new(format!("access:{open_id}:union"))
}

/// Holds the open id by which the person with `union_id` is listed.
fn listed_open_id_key(union_id: &PersonId) -> Key<PersonId> {
    Key::new(format!("access:{union_id}:listed-as"))
}

/// The role that the configuration gives to one of the ids that `person` has here.
pub fn listed_role(config: &Config, person: &Person) -> Option<Role> {
    // Whoever has signed in to the console runs the gateway.
    if person.id.platform() == Platform::Console || is_on_list(&config.leads, person) {
        Some(Role::Lead)
    } else if is_on_list(&config.members, person) {
        Some(Role::Member)
    } else {
        None
    }
}

fn is_on_list(list: &BTreeSet<PersonId>, person: &Person) -> bool {
    list.contains(&person.id) || person.local_id.as_ref().is_some_and(|id| list.contains(id))
}

/// Like [`listed_role`], but also for a person who is listed by their open id in another app. Only
/// that app sees the id, so their first message there stores it for the others.
async fn listed_role_in_any_app(
    transaction: &mut Transaction<'_>,
    config: &Config,
    person: &Person,
) -> Result<Option<Role>> {
    let role_by_union_id = listed_role(config, &Person::new(person.id.clone()));
    if role_by_union_id == Some(Role::Lead) {
        return Ok(role_by_union_id);
    }
    let Some(open_id) = &person.local_id else {
        return Ok(role_by_union_id);
    };

    let key = listed_open_id_key(&person.id);
    let remembered = Person {
        local_id: transaction.read(&key).await?,
        ..person.clone()
    };
    let remembered_role = listed_role(config, &remembered);
    let role_here = listed_role(config, person);
    if role_here > remembered_role {
        transaction.put(&key, open_id);
        transaction.put(&union_id_key(open_id), &person.id);
    }
    Ok(role_here.max(remembered_role))
}

/// Returns `None` for a stranger. If an invitation waits for the person, this accepts it.
pub async fn role_of(
    transaction: &mut Transaction<'_>,
    config: &Config,
    person: &Person,
) -> Result<Option<Role>> {
    let listed = listed_role_in_any_app(transaction, config, person).await?;
    if listed == Some(Role::Lead) {
        return Ok(listed);
    }
    let granted = transaction.read(&GRANTS.key(&person.id)).await?;
    match granted.or(listed) {
        Some(role) => Ok(Some(role)),
        None => accept_invitation(transaction, person).await,
    }
}

/// Makes `person` a member if an unused invitation waits under their username.
async fn accept_invitation(
    transaction: &mut Transaction<'_>,
    person: &Person,
) -> Result<Option<Role>> {
    let Some(handle) = &person.handle else {
        return Ok(None);
    };
    let key = invitation_key(handle);
    let Some(Invitation { accepted_by: None }) = transaction.read(&key).await? else {
        return Ok(None);
    };

    // From here on the id counts, so whoever takes over the username later gets nothing.
    let accepted = Invitation {
        accepted_by: Some(person.id.clone()),
    };
    transaction.put(&key, &accepted);
    transaction.put(&GRANTS.key(&person.id), &Role::Member);
    Ok(Some(Role::Member))
}

/// For a person who is known by one id alone, because they have not just sent a message.
pub async fn is_lead(
    transaction: &mut Transaction<'_>,
    config: &Config,
    id: &PersonId,
) -> Result<bool> {
    let person = Person {
        local_id: Some(id.clone()),
        ..Person::new(id.clone())
    };
    Ok(role_of(transaction, config, &person).await? == Some(Role::Lead))
}

pub async fn has_lead(transaction: &mut Transaction<'_>, config: &Config) -> Result<bool> {
    if !config.leads.is_empty() {
        return Ok(true);
    }
    Ok(transaction.read(&CLAIMED_LEAD).await?.is_some())
}

/// All leads. One who is listed by an open id is given by their union id, once they have written.
pub async fn leads(store: &Store, config: &Config) -> Result<Vec<PersonId>> {
    let mut leads = Vec::new();
    for listed in &config.leads {
        if listed.raw().starts_with(OPEN_ID_PREFIX)
            && let Some(union_id) = store.get(&union_id_key(listed)).await?
        {
            leads.push(union_id);
        } else {
            leads.push(listed.clone());
        }
    }
    if let Some(claimed) = store.get(&CLAIMED_LEAD).await? {
        leads.push(claimed);
    }
    Ok(leads)
}

/// Makes `person` the lead of a fleet that has none.
pub fn claim(commit: &mut Commit, person: &PersonId) {
    commit.put(&CLAIMED_LEAD, person);
    commit.put(&GRANTS.key(person), &Role::Lead);
}

/// Makes `person` a member. A lead stays a lead.
pub async fn allow(transaction: &mut Transaction<'_>, person: &PersonId) -> Result<()> {
    let key = GRANTS.key(person);
    if transaction.read(&key).await?.is_none() {
        transaction.put(&key, &Role::Member);
    }
    Ok(())
}

/// Lets the owner of a username become a member with their next message.
pub async fn invite(transaction: &mut Transaction<'_>, handle: &str) -> Result<()> {
    // While the person who accepted an earlier invitation is a member, the username must keep
    // leading to them, or `/revoke` could not find them by it.
    if let Some(invitee) = invitee_of(transaction, handle).await?
        && transaction.read(&GRANTS.key(invitee)).await?.is_some()
    {
        return Ok(());
    }
    let invitation = Invitation { accepted_by: None };
    let expiry = Timestamp::now() + INVITATION_LIFETIME;
    transaction.put_until(&invitation_key(handle), &invitation, expiry);
    Ok(())
}

/// The person who has accepted the invitation for a username.
pub async fn invitee_of(
    transaction: &mut Transaction<'_>,
    handle: &str,
) -> Result<Option<PersonId>> {
    let invitation = transaction.read(&invitation_key(handle)).await?;
    Ok(invitation.and_then(|invitation| invitation.accepted_by))
}

/// Removes the invitation for a username. Returns whether there was one.
pub async fn uninvite(transaction: &mut Transaction<'_>, handle: &str) -> Result<bool> {
    let key = invitation_key(handle);
    let invitation = transaction.read(&key).await?;
    transaction.delete(&key);
    Ok(invitation.is_some())
}

/// Takes back what was granted in the chat. Returns whether there was anything.
pub async fn revoke(transaction: &mut Transaction<'_>, person: &PersonId) -> Result<bool> {
    let key = GRANTS.key(person);
    let role = transaction.read(&key).await?;
    transaction.delete(&key);
    if role == Some(Role::Lead) {
        transaction.delete(&CLAIMED_LEAD);
    }
    Ok(role.is_some())
}
