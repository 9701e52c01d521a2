//! Removes the folders that ended tasks and removed projects have left on this machine.

use std::fs::DirEntry;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde::de::IgnoredAny;
use tokio::task::spawn_blocking;

use super::job::BoardJob;
use super::task::{Task, TaskState};
use super::task_folders::TaskFolder;
use super::{chat_checkout, finalize};
use crate::base::remove_folder;
use crate::base::time::{DAY, Timestamp};
use crate::config::Config;
use crate::host::git::{Mirror, Repository};
use crate::store::Store;

/// How long an ended task's files are kept, in case somebody wants one that was not delivered.
const FILE_RETENTION: Duration = DAY.saturating_mul(30);

/// Removes the worktrees whose branches a person has merged or deleted, the old task folders that
/// hold no worktree, and the mirrors of removed projects.
pub async fn sweep(store: &Store, config: &Config, now: Timestamp) {
    for entry in list_folder(&config.home.join("data/work/task")) {
        let slug = entry.file_name().to_string_lossy().into_owned();
        if let Err(error) = sweep_task(store, config, &slug, now).await {
            tracing::warn!(%error, task = slug, "its folder stays");
        }
    }
    for project in &config.projects {
        if let Err(error) = chat_checkout::remove_unused(config, project).await {
            tracing::warn!(%error, project = project.name, "a chat's checkout stays");
        }
    }
    if let Err(error) = remove_unused_mirrors(config).await {
        tracing::warn!(%error, "the mirror of a removed project stays");
    }
}

/// Leaves out whatever cannot be read.
fn list_folder(folder: &Path) -> Vec<DirEntry> {
    match std::fs::read_dir(folder) {
        Ok(entries) => entries.flatten().collect(),
        Err(_) => Vec::new(),
    }
}

async fn remove_unused_mirrors(config: &Config) -> Result<()> {
    let mirrors: Vec<_> = config
        .projects
        .iter()
        .flat_map(|project| project.for_forks.iter().chain([project]))
        .map(|project| Mirror::new(&config.home, project))
        .collect();
    for entry in list_folder(&Mirror::root_folder(&config.home)) {
        let folder = entry.path();
        if !mirrors.iter().any(|mirror| mirror.folder() == folder) {
            spawn_blocking(move || remove_folder(&folder)).await??;
        }
    }
    Ok(())
}

async fn sweep_task(store: &Store, config: &Config, slug: &str, now: Timestamp) -> Result<()> {
    let number = slug.split('-').next().unwrap_or_default();
    let task = match Task::load(store, number.parse().unwrap_or_default()).await? {
        Some(task) if task.slug == slug => task,
        // The folder belongs to a task of another store.
        _ => return Ok(()),
    };
    let Some(ended) = task.lifecycle.ended else {
        return Ok(());
    };
    let worktree_folder = task.folder(config, TaskFolder::Worktree);
    let worktree_path = worktree_folder.root();
    if worktree_path.exists() {
        return remove_worktree_if_unneeded(store, config, &task, worktree_path).await;
    }

    // The files of a cancelled task are kept longer, since `/retry` is promised to find them.
    let retention = if task.state() == TaskState::Cancelled {
        DAY * config.store.keep_days
    } else {
        FILE_RETENTION
    };
    if now.since(ended) > retention
        && let Some(task_folder) = worktree_path.parent()
        && is_finalized(store, &task).await?
    {
        let task_folder = task_folder.to_owned();
        spawn_blocking(move || remove_folder(&task_folder)).await??;
    }
    Ok(())
}

/// A worktree is not needed once its branch is merged, squashed or deleted, unless it has
/// uncommitted files.
async fn remove_worktree_if_unneeded(
    store: &Store,
    config: &Config,
    task: &Task,
    path: &Path,
) -> Result<()> {
    let (Some(project), Some(base)) = (task.project_in(config), &task.run.work.base) else {
        return Ok(());
    };
    let repository = Repository::open_project(config, project).await?;
    let Some(worktree) = repository.find_worktree(path) else {
        return Ok(());
    };

    if let Some(tip) = repository.branch_tip(&task.branch()).await?
        && !repository
            .has_merged(&base.branch, &base.commit, &tip)
            .await?
    {
        return Ok(());
    }

    let current_tree = worktree.snapshot(&project.copy).await?;
    let committed_tree = repository.tree_of(&worktree.head().await?).await?;
    let is_clean = current_tree == committed_tree && worktree.submodule_changes().await?.is_empty();
    if is_clean && is_finalized(store, task).await? {
        finalize::remove_task_folders(config, &repository, task).await?;
    }
    Ok(())
}

/// Whether the task has no job left, and has not been retried since it was loaded.
async fn is_finalized(store: &Store, task: &Task) -> Result<bool> {
    let queue = BoardJob::Finalize(task.id).queue();
    let jobs = store.queued::<IgnoredAny>(&queue, 1).await?;
    if !jobs.is_empty() {
        return Ok(false);
    }
    let latest = Task::load(store, task.id).await?;
    Ok(latest.is_some_and(|latest| latest.lifecycle.ended == task.lifecycle.ended))
}
