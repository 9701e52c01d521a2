//! After a task's end: its report, its artifacts for the chat, and the folders that hold nothing unmerged.

use super::task::{State, Task};
use super::{Workers, documents, report, work};
use crate::base::{random, remove_folder};
use crate::chat::outbox::{self, Delivery, Upload};
use crate::chat::{Card, Layout};
use crate::config::{Config, Project};
use crate::git::{self, Repository};
use crate::room::room_at;
use crate::store::{Lease, Result};
use crate::workflow::Ending;

impl Workers {
    pub(super) async fn tidy(&self, config: &Config, id: u64, lease: &Lease) -> Result<()> {
        let mut transaction = self.store().begin();
        transaction.finish(lease);
        let Some(task) = Task::load(self.store(), id).await?.filter(|task| task.state().has_ended()) else {
            return transaction.commit().await;
        };
        transaction.enqueue("audit:ended", &id); // The auditor decides whether it was long.
        let report = report::write(self.store(), config, &task).await?;
        if let Err(error) = work::write(&task.records(config), "report.md", report.as_bytes()) {
            tracing::warn!(%error, task = id, "cannot write the report");
        }
        let room =
            room_at(&mut self.store().begin(), config, &task.place).await?.filter(|_| task.state() != State::Cancelled);
        for (file, room) in task.artifacts(config).into_iter().zip(room.iter().cycle()) {
            let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let (folder, copy) = (config.home.join("data/outbox"), random::id());
            match tokio::fs::read(&file).await.and_then(|bytes| work::write(&folder, &copy, &bytes)) {
                Ok(()) => {
                    let author = task.owner.as_ref().unwrap_or(room.lead());
                    let mut delivery =
                        Delivery::new(&task.place, Card::spoken(Layout::Reply, author, format!("[file {name}]")));
                    delivery.file = Some(Upload { name, path: folder.join(copy) });
                    outbox::post(&mut transaction, &delivery);
                }
                Err(error) => tracing::warn!(%error, task = id, "cannot deliver an artifact"),
            }
        }
        let unmerged = match task.run.ending() {
            Some(Ending::OnBranch | Ending::Unverified) => {
                documents::all(&task, config, &task.log(self.store()).await?, false)
            }
            _ => Vec::new(),
        };
        let project = task.project.as_deref().and_then(|name| config.project(name));
        if let Some(project) =
            project.filter(|_| task.run.base.is_some() || task.run.workflow.turns().any(|turn| turn.checkout))
            && let Err(error) = self.clear_trees(config, project, &task, &unmerged).await
        {
            tracing::warn!(%error, task = id, "its worktrees stay");
        }
        transaction.commit().await
    }

    async fn clear_trees(
        &self,
        config: &Config,
        project: &Project,
        task: &Task,
        documents: &[(String, String)],
    ) -> git::Result<()> {
        let repository = Repository::open(&project.path).await?;
        repository.remove_tree(task.folder(config, "copy", Vec::new()).root()).await?;
        let folder = task.tree(config);
        let (Some(tree), Some(tip), Some(base)) =
            (repository.tree(folder.root()), repository.tip(&task.branch()).await?, &task.run.base)
        else {
            return self.sweep(config, project, &repository).await;
        };
        let (now, proven) =
            (tree.snapshot(&project.copy).await?, task.run.change.as_ref().map(|change| &change.commit));
        let merged = proven.filter(|_| matches!(task.run.ending(), Some(Ending::Merged { .. })));
        if now == repository.tree_of(merged.unwrap_or(&base.commit)).await? && (tip == *merged.unwrap_or(&base.commit))
        {
            repository.keep(&format!("refs/botfleet/task-{}", task.slug), &tip).await?;
            remove(config, &repository, task).await?;
            repository.delete_branch(&task.branch(), &tip).await?;
        } else {
            if now != repository.tree_of(&tip).await? {
                tree.point_at(
                    &repository
                        .commit(&now, &tip, "botfleet", &format!("Unfinished work of task #{}", task.id))
                        .await?,
                )
                .await?;
            }
            if !documents.is_empty() {
                let tip = tree.head().await?;
                let with_them = repository.with_files(&tip, documents).await?;
                if with_them != repository.tree_of(&tip).await? {
                    tree.reset(
                        &repository
                            .commit(&with_them, &tip, "botfleet", &format!("Documents of task #{}", task.id))
                            .await?,
                    )
                    .await?;
                }
            }
            tree.detach().await?;
        }
        self.sweep(config, project, &repository).await
    }

    /// Removes the worktrees of ended tasks whose branches a person has since merged or deleted.
    async fn sweep(&self, config: &Config, project: &Project, repository: &Repository) -> git::Result<()> {
        let folders = std::fs::read_dir(config.home.join("data/work/task")).into_iter().flatten().flatten();
        let slugs: Vec<_> = folders
            .filter(|it| it.path().join("tree").is_dir())
            .map(|it| it.file_name().to_string_lossy().into_owned())
            .collect();
        for slug in slugs {
            let id = slug.split('-').next().and_then(|id| id.parse().ok()).unwrap_or(0);
            let is_ours = |task: &Task| {
                task.slug == slug && task.state().has_ended() && task.project.as_ref() == Some(&project.name)
            };
            let Some(task) = Task::load(self.store(), id).await.ok().flatten().filter(is_ours) else { continue };
            let (Some(tree), Some(base)) = (repository.tree(task.tree(config).root()), &task.run.base) else {
                continue;
            };
            let is_settled = match repository.tip(&task.branch()).await? {
                Some(tip) => repository.contains(&format!("refs/heads/{}", base.branch), &tip).await?,
                None => true,
            };
            if is_settled && tree.snapshot(&project.copy).await? == repository.tree_of(&tree.head().await?).await? {
                remove(config, repository, &task).await?;
            }
        }
        Ok(())
    }
}

async fn remove(config: &Config, repository: &Repository, task: &Task) -> git::Result<()> {
    let folder = task.tree(config);
    repository.remove_tree(folder.root()).await?;
    // What is left beside it was fetched from the chat, or is kept as an artifact.
    let cleared = folder.drop_checkpoints().and_then(|()| folder.root().parent().map_or(Ok(()), remove_folder));
    cleared.map_err(|error| git::Error::Failed(error.to_string()))
}
