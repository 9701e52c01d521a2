//! Which of several gateways has the files that some work needs.

use crate::base::time::{DAY, Timestamp};
use crate::config::{ChatId, Config, Room};
use crate::store::{AFFINITY_PREFIX, Commit, Placement, Store, retry_on_conflict};

pub fn of_project(name: &str) -> String {
    format!("{AFFINITY_PREFIX}project:{}", name.to_lowercase())
}

pub fn of_chat(chat: &ChatId) -> String {
    format!("{AFFINITY_PREFIX}chat:{chat}")
}

/// For the tasks of a chat that have no project.
pub fn of_tasks(chat: &ChatId) -> String {
    format!("{AFFINITY_PREFIX}tasks:{chat}")
}

/// Talk goes on elsewhere, without the files, while their gateway is down.
pub fn for_talk(room: &Room, chat: &ChatId) -> Placement {
    Placement::Preferred(
        room.projects
            .first()
            .map_or_else(|| of_chat(chat), |project| of_project(&project.name)),
    )
}

/// Notes that this gateway has the files of a chat, or of its tasks.
pub fn take(store: &Store, commit: &mut Commit, seat: &str) {
    if store.is_shared() {
        commit.put_until(seat, &store.gateway(), Timestamp::now() + 30 * DAY);
    }
}

/// Takes the projects that name no gateway and have none yet, and gives the others to the ones that
/// they name. What this gateway had `formerly`, before it was given a name, stays its own.
pub async fn assign_projects(
    store: &Store,
    config: &Config,
    formerly: Option<&str>,
) -> anyhow::Result<()> {
    for project in config.projects.iter().filter(|_| store.is_shared()) {
        if project.gateway.as_deref() == Some(store.gateway()) && !project.path.is_dir() {
            let problem = format!(
                "{} is not a folder, and this gateway is to have the project",
                project.path.display()
            );
            return Err(config
                .error(format!("projects.{}.path", project.name), problem)
                .into());
        }
        let attempt = || async {
            let (mut transaction, seat) = (store.begin(), of_project(&project.name));
            let seated = transaction.read::<String>(&seat).await?;
            let wanted = project
                .gateway
                .as_deref()
                .or(seated.as_deref().filter(|name| Some(*name) != formerly))
                .unwrap_or(store.gateway());
            if seated.as_deref() != Some(wanted) {
                transaction.put(&seat, &wanted);
            }
            transaction.commit().await
        };
        retry_on_conflict(attempt).await?;
    }
    Ok(())
}
