//! The folders that ended tasks have left on this machine.

use std::time::Duration;

use anyhow::Result;
use serde::de::IgnoredAny;
use tokio::task::spawn_blocking;

use super::task::TaskState;
use super::{BoardJob, Task, tidy};
use crate::base::remove_folder;
use crate::base::time::{DAY, Timestamp};
use crate::config::Config;
use crate::host::git::{Mirror, Repository};
use crate::store::Store;

/// A file may be wanted that a bot did not deliver.
const KEEP_FILES: Duration = DAY.saturating_mul(30);

/// Removes the worktrees whose branches a person has merged or deleted, and old folders that hold
/// none.
pub async fn sweep(store: &Store, config: &Config, now: Timestamp) {
    let folders = std::fs::read_dir(config.home.join("data/work/task"))
        .into_iter()
        .flatten()
        .flatten();
    for slug in folders
        .map(|folder| folder.file_name().to_string_lossy().into_owned())
        .collect::<Vec<_>>()
    {
        if let Err(error) = clear(store, config, &slug, now).await {
            tracing::warn!(%error, task = slug, "its folder stays");
        }
    }
    if let Err(error) = drop_old_mirrors(config).await {
        tracing::warn!(%error, "the mirror of a removed project stays");
    }
}

async fn drop_old_mirrors(config: &Config) -> Result<()> {
    let current: Vec<_> = config
        .projects
        .iter()
        .map(|project| Mirror::new(&config.home, project))
        .collect();
    for entry in std::fs::read_dir(Mirror::root_folder(&config.home))
        .into_iter()
        .flatten()
        .flatten()
    {
        let folder = entry.path();
        if !current.iter().any(|mirror| mirror.folder() == folder) {
            spawn_blocking(move || remove_folder(&folder)).await??;
        }
    }
    Ok(())
}

async fn clear(store: &Store, config: &Config, slug: &str, now: Timestamp) -> Result<()> {
    let id = slug
        .split('-')
        .next()
        .and_then(|id| id.parse().ok())
        .unwrap_or_default();
    let Some(task) = Task::load(store, id)
        .await?
        .filter(|task| task.slug == slug)
    else {
        return Ok(());
    };
    let (Some(ended), folder) = (task.lifecycle.ended, task.tree(config)) else {
        return Ok(());
    };
    if !folder.root().exists() {
        // A cancelled one was promised that `/retry` finds its work.
        let keep = if task.state() == TaskState::Cancelled {
            DAY * config.store.keep_days
        } else {
            KEEP_FILES
        };
        if let Some(whole) = folder
            .root()
            .parent()
            .map(ToOwned::to_owned)
            .filter(|_| now.since(ended) > keep)
            && is_at_rest(store, &task).await?
        {
            spawn_blocking(move || remove_folder(&whole)).await??;
        }
        return Ok(());
    }
    let (Some(project), Some(base)) = (
        task.project
            .as_deref()
            .and_then(|name| config.project(name)),
        &task.run.work.base,
    ) else {
        return Ok(());
    };
    let repository = Repository::open_project(config, project).await?;
    let Some(tree) = repository.find_worktree(folder.root()) else {
        return Ok(());
    };
    let is_settled = match repository.branch_tip(&task.branch()).await? {
        Some(tip) => {
            repository
                .contains(&format!("refs/heads/{}", base.branch), &tip)
                .await?
        }
        None => true,
    };
    if is_settled
        && tree.snapshot(&project.copy).await? == repository.tree_of(&tree.head().await?).await?
        && is_at_rest(store, &task).await?
    {
        tidy::remove(config, &repository, &task).await?;
    }
    Ok(())
}

/// It has not been taken up again since it was loaded, and is not still being tidied.
async fn is_at_rest(store: &Store, task: &Task) -> Result<bool> {
    Ok(store
        .queued::<IgnoredAny>(&BoardJob::Tidy(task.id).queue(), 1)
        .await?
        .is_empty()
        && Task::load(store, task.id)
            .await?
            .is_some_and(|now| now.lifecycle.ended == task.lifecycle.ended))
}
