//! Which of several gateways has the files that some work needs.
//!
//! An *affinity* is a document that holds a gateway's name, and a job's [`Placement`] names one.
//! There is an affinity for each project, for each chat's own files, and for each chat's tasks.

use std::time::Duration;

use crate::base::time::{DAY, Timestamp};
use crate::config::{ChatId, Config, Project, Room};
use crate::store::{AFFINITY_PREFIX, Commit, Key, Placement, Result, Store, retry_on_conflict};

/// How long a gateway keeps the affinity of a chat, or of its tasks, after it last claimed it.
const CLAIM_LIFETIME: Duration = DAY.saturating_mul(30);

pub fn of_project(name: &str) -> String {
    format!("{AFFINITY_PREFIX}project:{}", name.to_lowercase())
}

pub fn of_chat(chat: &ChatId) -> String {
    format!("{AFFINITY_PREFIX}chat:{chat}")
}

/// The affinity of those tasks of a chat that have no project.
pub fn of_tasks(chat: &ChatId) -> String {
    format!("{AFFINITY_PREFIX}tasks:{chat}")
}

/// Where a room's turns and debates run. They prefer the gateway with the room's files, and go on
/// elsewhere without the files while it is down.
pub fn placement_for_room(room: &Room, chat: &ChatId) -> Placement {
    let affinity = match room.projects.first() {
        Some(project) => of_project(&project.name),
        None => of_chat(chat),
    };
    Placement::Preferred(affinity)
}

/// Notes that this gateway has the files of a chat, or of its tasks.
pub fn claim(store: &Store, commit: &mut Commit, affinity: &str) {
    if store.is_shared() {
        let gateway = store.gateway().to_owned();
        let expiry = Timestamp::now() + CLAIM_LIFETIME;
        commit.put_until(&holder_key(affinity), &gateway, expiry);
    }
}

/// Gives each project to the gateway that it names. A project that names none stays where it is,
/// or comes to this gateway if none has it yet. What this gateway held under its `former_name`
/// stays its own.
pub async fn assign_projects(
    store: &Store,
    config: &Config,
    former_name: Option<&str>,
) -> anyhow::Result<()> {
    if !store.is_shared() {
        return Ok(());
    }
    for project in config.projects.iter() {
        let is_named_here = project.gateway.as_deref() == Some(store.gateway());
        if is_named_here && project.cloned_from.is_none() && !project.path.is_dir() {
            let setting = format!("projects.{}.path", project.name);
            let problem = format!(
                "{} is not a folder, and this gateway is to have the project",
                project.path.display()
            );
            return Err(config.error(setting, problem).into());
        }
        retry_on_conflict(|| assign_project(store, project, former_name)).await?;
    }
    Ok(())
}

async fn assign_project(store: &Store, project: &Project, former_name: Option<&str>) -> Result<()> {
    let key = holder_key(&of_project(&project.name));
    let mut transaction = store.begin();
    let holder = transaction.read(&key).await?;

    let wanted = if let Some(named) = &project.gateway {
        named
    } else if let Some(holder) = &holder
        && Some(holder.as_str()) != former_name
    {
        holder
    } else {
        store.gateway()
    };
    if holder.as_deref() != Some(wanted) {
        transaction.put(&key, &wanted.to_owned());
    }
    transaction.commit().await
}

/// The document that holds the name of the affinity's gateway.
fn holder_key(affinity: &str) -> Key<String> {
    Key::new(affinity)
}
