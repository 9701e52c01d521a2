//! Who may do what. The home's lists come first, and what leads grant in the chat is kept in the
//! store.

use serde::{Deserialize, Serialize};

use crate::base::time::{DAY, Timestamp};
use crate::chat::Person;
use crate::config::{Config, PersonId, Platform};
use crate::store::{Commit, Result, Store, Transaction};

const CLAIMED: &str = "access:claimed";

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
    taken_by: Option<PersonId>,
}

fn person_key(id: &PersonId) -> String {
    format!("access:{id}")
}

fn union_key(open_id: &PersonId) -> String {
    format!("{}:union", person_key(open_id))
}

fn handle_key(handle: &str) -> String {
    format!("access:@{}", handle.to_lowercase())
}

pub fn listed_role(config: &Config, person: &Person) -> Option<Role> {
    if person.id.0 == Platform::Web {
        return Some(Role::Lead);
    }
    let lists = [(&config.leads, Role::Lead), (&config.members, Role::Member)];
    let is_on = |list: &std::collections::BTreeSet<_>| {
        [&person.id]
            .into_iter()
            .chain(&person.local_id)
            .any(|id| list.contains(id))
    };
    lists
        .into_iter()
        .find(|(list, _)| is_on(list))
        .map(|(_, role)| role)
}

/// An open id shows in one app only, so the first message there teaches the other apps whose it is.
async fn listed_by_any_id(
    transaction: &mut Transaction<'_>,
    config: &Config,
    person: &Person,
) -> Result<Option<Role>> {
    let by_id = listed_role(config, &Person::new(person.id.clone()));
    if by_id == Some(Role::Lead) || person.local_id.is_none() {
        return Ok(by_id);
    }
    let key = format!("{}:listed-as", person_key(&person.id));
    let known = Person {
        local_id: transaction.read(&key).await?,
        ..person.clone()
    };
    let (before, here) = (listed_role(config, &known), listed_role(config, person));
    if here > before {
        transaction.put(&key, &person.local_id);
        person
            .local_id
            .iter()
            .for_each(|listed| transaction.put(&union_key(listed), &person.id));
    }
    Ok(here.max(before))
}

/// `None` for a stranger.
pub async fn role_of(
    transaction: &mut Transaction<'_>,
    config: &Config,
    person: &Person,
) -> Result<Option<Role>> {
    let listed = listed_by_any_id(transaction, config, person).await?;
    if listed == Some(Role::Lead) {
        return Ok(listed);
    }
    let role = transaction.read(&person_key(&person.id)).await?.or(listed);
    if let (None, Some(handle)) = (role, &person.handle)
        && let Some(Invitation { taken_by: None }) = transaction.read(&handle_key(handle)).await?
    {
        // From here on the id counts, so whoever takes over the username later gets nothing.
        transaction.put(
            &handle_key(handle),
            &Invitation {
                taken_by: Some(person.id.clone()),
            },
        );
        transaction.put(&person_key(&person.id), &Role::Member);
        return Ok(Some(Role::Member));
    }
    Ok(role)
}

/// For a person who is not writing now, and so is known by one id alone.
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
    Ok(!config.leads.is_empty() || transaction.read::<PersonId>(CLAIMED).await?.is_some())
}

/// One who is listed by an open id is given by the id that every app knows, once they have written.
pub async fn leads(store: &Store, config: &Config) -> Result<Vec<PersonId>> {
    let mut leads = Vec::new();
    for listed in &config.leads {
        let learnt = if listed.1.starts_with("ou_") {
            store.get(&union_key(listed)).await?
        } else {
            None
        };
        leads.push(learnt.unwrap_or_else(|| listed.clone()));
    }
    Ok(leads.into_iter().chain(store.get(CLAIMED).await?).collect())
}

pub fn claim(commit: &mut Commit, person: &PersonId) {
    commit.put(CLAIMED, person);
    commit.put(&person_key(person), &Role::Lead);
}

/// Never demotes a lead.
pub async fn allow(transaction: &mut Transaction<'_>, person: &PersonId) -> Result<()> {
    if transaction
        .read::<Role>(&person_key(person))
        .await?
        .is_none()
    {
        transaction.put(&person_key(person), &Role::Member);
    }
    Ok(())
}

pub async fn invite(transaction: &mut Transaction<'_>, handle: &str) -> Result<()> {
    // While its taker is a member, the name must keep leading to them, or they could not be revoked
    // by it.
    let is_member = match taker_of(transaction, handle).await? {
        Some(taker) => transaction
            .read::<Role>(&person_key(&taker))
            .await?
            .is_some(),
        None => false,
    };
    if !is_member {
        transaction.put_until(
            &handle_key(handle),
            &Invitation { taken_by: None },
            Timestamp::now() + 7 * DAY,
        );
    }
    Ok(())
}

pub async fn taker_of(transaction: &mut Transaction<'_>, handle: &str) -> Result<Option<PersonId>> {
    Ok(transaction
        .read::<Invitation>(&handle_key(handle))
        .await?
        .and_then(|invitation| invitation.taken_by))
}

/// Returns whether there was an invitation.
pub async fn uninvite(transaction: &mut Transaction<'_>, handle: &str) -> Result<bool> {
    transaction.delete(&handle_key(handle));
    Ok(transaction
        .read::<Invitation>(&handle_key(handle))
        .await?
        .is_some())
}

/// Takes back what the chat granted. Returns whether there was anything.
pub async fn revoke(transaction: &mut Transaction<'_>, person: &PersonId) -> Result<bool> {
    let role = transaction.read::<Role>(&person_key(person)).await?;
    transaction.delete(&person_key(person));
    if role == Some(Role::Lead) {
        transaction.delete(CLAIMED);
    }
    Ok(role.is_some())
}
