//! After a task's end: its report, its artifacts for the chat, and the folders that hold nothing
//! unmerged.

use super::task::{Task, TaskState};
use super::{BoardRunner, deliverable, documents, report};
use crate::base::{random, remove_folder};
use crate::chat::outbox::{self, Delivery, Upload};
use crate::chat::settings::room_at;
use crate::chat::{Card, Layout};
use crate::config::workflow::{Stage, StageKind};
use crate::config::{Config, Project, TaskId};
use crate::host::git::{self, Repository};
use crate::store::{Lease, Result};
use crate::team::workflow::Ending;

/// The queue that gets the number of each task that has ended. The auditor decides whether it was
/// long.
pub const ENDED: &str = "audit:ended";

impl BoardRunner {
    pub(super) async fn tidy(&self, config: &Config, id: TaskId, lease: &Lease) -> Result<()> {
        let mut transaction = self.store().begin();
        transaction.finish(lease);
        let Some(task) = Task::load(self.store(), id)
            .await?
            .filter(|task| task.state().has_ended())
        else {
            return transaction.commit().await;
        };
        transaction.enqueue(ENDED, &id);
        let report = report::write(self.store(), config, &task).await?;
        if let Err(error) =
            deliverable::write(&task.records(config), "report.md", report.as_bytes())
        {
            tracing::warn!(%error, task = id.0, "cannot write the report");
        }
        drop_superseded_artifacts(config, &task);
        let room = room_at(&mut self.store().begin(), config, &task.place)
            .await?
            .filter(|_| task.state() != TaskState::Cancelled);
        for (file, room) in task.artifacts(config).into_iter().zip(room.iter().cycle()) {
            let name = file
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            let (folder, copy) = (config.home.join("data/outbox"), random::id());
            match tokio::fs::read(&file)
                .await
                .and_then(|bytes| deliverable::write(&folder, &copy, &bytes))
            {
                Ok(()) => {
                    let author = task.schedule.owner.as_ref().unwrap_or(room.lead());
                    let mut delivery = Delivery::new(
                        &task.place,
                        Card::from_bot(Layout::Reply, author, format!("[file {name}]")),
                    );
                    delivery.file = Some(Upload {
                        name,
                        path: folder.join(copy),
                    });
                    outbox::post(&mut transaction, &delivery);
                }
                Err(error) => tracing::warn!(%error, task = id.0, "cannot deliver an artifact"),
            }
        }
        let unmerged = match task.run.ending() {
            Some(Ending::OnBranch | Ending::Unverified) => {
                documents::for_the_branch(&task, config, &task.log(self.store()).await?)
            }
            _ => Vec::new(),
        };
        let project = task
            .project
            .as_deref()
            .and_then(|name| config.project(name));
        let has_a_checkout = |stage: &Stage| {
            matches!(stage.kind, StageKind::Debate(_))
                || stage.bot_stage().is_some_and(|turn| turn.checkout)
        };
        if let Some(project) = project.filter(|_| task.run.work.base.is_some() || task.run.workflow.stages.iter().any(has_a_checkout))
            && let Err(error) = clear_trees(config, project, &task, &unmerged).await
            // A debate can do without git.
            && (task.run.work.base.is_some() || !matches!(error, git::Error::NotARepository(_)))
        {
            tracing::warn!(%error, task = id.0, "its worktrees stay");
        }
        transaction.commit().await
    }
}

/// Those of results that were refused or done again.
fn drop_superseded_artifacts(config: &Config, task: &Task) {
    let kept = task.artifacts(config);
    for entry in std::fs::read_dir(task.artifact_folder(config))
        .into_iter()
        .flatten()
        .flatten()
    {
        if !kept.iter().any(|file| file.starts_with(entry.path())) {
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
}

async fn clear_trees(
    config: &Config,
    project: &Project,
    task: &Task,
    documents: &[(String, String)],
) -> git::Result<()> {
    let repository = Repository::open_project(config, project).await?;
    repository
        .remove_worktree(task.folder(config, "copy", Vec::new()).root())
        .await?;
    let folder = task.tree(config);
    let (Some(tree), Some(tip), Some(base)) = (
        repository.find_worktree(folder.root()),
        repository.branch_tip(&task.branch()).await?,
        &task.run.work.base,
    ) else {
        return Ok(());
    };
    let (now, proven) = (
        tree.snapshot(&project.copy).await?,
        task.run.work.change.as_ref().map(|change| &change.commit),
    );
    let merged = proven.filter(|_| matches!(task.run.ending(), Some(Ending::Merged { .. })));
    if now == repository.tree_of(merged.unwrap_or(&base.commit)).await?
        && (tip == *merged.unwrap_or(&base.commit))
    {
        repository
            .set_ref(&format!("refs/botfleet/task-{}", task.slug), &tip)
            .await?;
        remove(config, &repository, task).await?;
        repository.delete_branch(&task.branch(), &tip).await?;
    } else {
        if now != repository.tree_of(&tip).await? {
            tree.move_branch(
                &repository
                    .commit(
                        &now,
                        &tip,
                        "botfleet",
                        &format!("Unfinished work of task #{}", task.id),
                    )
                    .await?,
            )
            .await?;
        }
        if !documents.is_empty() {
            let tip = tree.head().await?;
            let with_them = repository.tree_with_files(&tip, documents).await?;
            if with_them != repository.tree_of(&tip).await? {
                tree.reset(
                    &repository
                        .commit(
                            &with_them,
                            &tip,
                            "botfleet",
                            &format!("Documents of task #{}", task.id),
                        )
                        .await?,
                )
                .await?;
            }
        }
        tree.detach().await?;
    }
    Ok(())
}

pub(super) async fn remove(
    config: &Config,
    repository: &Repository,
    task: &Task,
) -> git::Result<()> {
    let folder = task.tree(config);
    repository.remove_worktree(folder.root()).await?;
    // What is left beside it was fetched from the chat, or is kept as an artifact.
    let cleared = folder
        .delete_checkpoints()
        .and_then(|()| folder.root().parent().map_or(Ok(()), remove_folder));
    cleared.map_err(|error| git::Error::Failed(error.to_string()))
}
