//! The job that follows a task's end.
//!
//! It writes the report, sends the artifacts to the chat and removes the worktrees. Work that has
//! not been merged is never removed: it is committed to the task's branch.

use std::path::Path;

use super::deliverable::write_file;
use super::task::{Task, TaskState};
use super::task_folders::TaskFolder;
use super::{documents, report};
use crate::base::{random, remove_folder};
use crate::chat::outbox::{self, Delivery, Upload};
use crate::chat::settings::room_at;
use crate::chat::{Card, Layout};
use crate::config::workflow::{Stage, StageKind};
use crate::config::{Config, Project, Room, TaskId};
use crate::host::git::{self, Repository, Worktree};
use crate::store::{Commit, Lease, Result, Store};
use crate::team::workflow::Ending;

/// The queue that gets the id of each task that has ended. The auditor decides whether to audit it.
pub const ENDED_TASKS_QUEUE: &str = "audit:ended";

/// Only the store can fail this job. A problem with a file or with git is logged.
pub async fn run(store: &Store, config: &Config, id: TaskId, lease: &Lease) -> Result<()> {
    let mut transaction = store.begin();
    transaction.finish(lease);
    let task = match Task::load(store, id).await? {
        Some(task) if task.state().has_ended() => task,
        // It was cancelled, and has been retried since.
        _ => return transaction.commit().await,
    };
    transaction.enqueue(ENDED_TASKS_QUEUE, &id);

    let report = report::render_with_diff(store, config, &task).await?;
    if let Err(error) = write_file(&task.records_folder(config), "report.md", report.as_bytes()) {
        tracing::warn!(%error, task = id.0, "cannot write the report");
    }

    remove_superseded_artifacts(config, &task);
    let room = room_at(&mut store.begin(), config, &task.place).await?;
    if let Some(room) = room
        && task.state() != TaskState::Cancelled
    {
        for file in task.artifacts(config) {
            if let Err(error) = post_artifact(&mut transaction, config, &task, &room, &file).await {
                tracing::warn!(%error, task = id.0, "cannot deliver an artifact");
            }
        }
    }

    let mut branch_documents = Vec::new();
    if task.is_left_on_branch() {
        let log = task.log(store).await?;
        branch_documents = documents::files_for_branch(&task, config, &log);
    }
    if let Err(error) = clean_up_worktrees(config, &task, &branch_documents).await {
        tracing::warn!(%error, task = id.0, "its worktrees stay");
    }
    transaction.commit().await
}

/// Removes the artifacts of results that were refused or done again.
fn remove_superseded_artifacts(config: &Config, task: &Task) {
    let Ok(entries) = std::fs::read_dir(task.artifact_folder(config)) else {
        return;
    };
    let artifacts = task.artifacts(config);
    for entry in entries.flatten() {
        let folder = entry.path();
        if !artifacts.iter().any(|file| file.starts_with(&folder)) {
            // A folder that stays only takes up space.
            let _ = std::fs::remove_dir_all(folder);
        }
    }
}

/// The outbox gets a copy, since it deletes the files that it has sent.
async fn post_artifact(
    commit: &mut Commit,
    config: &Config,
    task: &Task,
    room: &Room,
    file: &Path,
) -> std::io::Result<()> {
    let outbox_folder = config.home.join("data/outbox");
    let copy_name = random::id();
    let bytes = tokio::fs::read(file).await?;
    write_file(&outbox_folder, &copy_name, &bytes)?;

    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let author = task.schedule.owner.as_ref().unwrap_or(room.coordinator());
    let card = Card::from_bot(Layout::Reply, author, format!("[file {name}]"));
    let mut delivery = Delivery::new(&task.place, card);
    delivery.file = Some(Upload {
        name: name.into_owned(),
        path: outbox_folder.join(copy_name),
    });
    outbox::post(commit, &delivery);
    Ok(())
}

async fn clean_up_worktrees(
    config: &Config,
    task: &Task,
    branch_documents: &[(String, String)],
) -> git::Result<()> {
    let Some(project) = task.project_in(config) else {
        return Ok(());
    };
    let has_base = task.run.work.base.is_some();
    if !has_base && !task.run.workflow.stages.iter().any(has_checkout) {
        return Ok(());
    }
    let repository = match Repository::open_project(config, project).await {
        Ok(repository) => repository,
        // A debate can do without git.
        Err(git::Error::NotARepository(_)) if !has_base => return Ok(()),
        Err(error) => return Err(error),
    };

    let copy = task.folder(config, TaskFolder::Copy);
    repository.remove_worktree(copy.root()).await?;
    clean_up_branch(config, project, &repository, task, branch_documents).await
}

fn has_checkout(stage: &Stage) -> bool {
    matches!(stage.kind, StageKind::Debate(_))
        || stage.bot_stage().is_some_and(|stage| stage.checkout)
}

/// Removes the task's branch and its worktree if they hold nothing unmerged. Otherwise it commits
/// what is left to the branch, and detaches the worktree so that a person can check the branch out.
async fn clean_up_branch(
    config: &Config,
    project: &Project,
    repository: &Repository,
    task: &Task,
    documents: &[(String, String)],
) -> git::Result<()> {
    let worktree = repository.find_worktree(task.folder(config, TaskFolder::Worktree).root());
    let tip = repository.branch_tip(&task.branch()).await?;
    let (Some(worktree), Some(tip), Some(base)) = (worktree, tip, &task.run.work.base) else {
        return Ok(());
    };
    if task.unready_mark(config).exists() {
        worktree.clean(&[]).await?;
    }
    let current_tree = worktree.snapshot(&project.copy).await?;

    // The commit whose content the base branch is known to have.
    let safe_commit = match (task.run.ending(), &task.run.work.change) {
        // A push may have moved the work to a newer base, and left the local branch as it was.
        (Some(Ending::Merged { .. }), _) if task.run.work.proof.is_pushed => &tip,
        (Some(Ending::Merged { .. }), Some(change)) if task.run.forge.pull_request.is_none() => {
            &change.commit
        }
        _ => &base.commit,
    };
    let is_all_safe = current_tree == repository.tree_of(safe_commit).await?
        && tip == *safe_commit
        && worktree.submodule_changes().await?.is_empty();
    if is_all_safe {
        repository.set_ref(&task.commit_ref(), &tip).await?;
        remove_task_folders(config, repository, task).await?;
        repository.delete_branch(&task.branch(), &tip).await?;
        return Ok(());
    }

    if current_tree != repository.tree_of(&tip).await? {
        let message = format!("Unfinished work of task #{}", task.id);
        let commit = repository
            .commit(&current_tree, &tip, "botfleet", &message)
            .await?;
        worktree.move_branch(&commit).await?;
    }
    if !documents.is_empty() {
        commit_documents(repository, &worktree, task, documents).await?;
    }
    worktree.detach().await?;
    Ok(())
}

async fn commit_documents(
    repository: &Repository,
    worktree: &Worktree,
    task: &Task,
    documents: &[(String, String)],
) -> git::Result<()> {
    let head = worktree.head().await?;
    let tree = repository.tree_with_files(&head, documents).await?;
    if tree != repository.tree_of(&head).await? {
        let message = format!("Documents of task #{}", task.id);
        let commit = repository
            .commit(&tree, &head, "botfleet", &message)
            .await?;
        worktree.reset(&commit).await?;
    }
    Ok(())
}

/// Removes the task's worktree, and its other folders with it. What those hold was fetched from the
/// chat, or is kept as an artifact.
pub async fn remove_task_folders(
    config: &Config,
    repository: &Repository,
    task: &Task,
) -> git::Result<()> {
    let folder = task.folder(config, TaskFolder::Worktree);
    repository.remove_worktree(folder.root()).await?;

    let failed = |error: std::io::Error| git::Error::Failed(error.to_string());
    folder.delete_checkpoints().map_err(failed)?;
    if let Some(parent) = folder.root().parent() {
        remove_folder(parent).map_err(failed)?;
    }
    Ok(())
}
