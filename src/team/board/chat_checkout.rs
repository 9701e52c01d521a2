//! A checkout that a bot in a chat gets in its own folder, in order to run a project.

use std::path::Path;
use std::time::Duration;

use super::copied_files;
use super::environment::Environments;
use crate::agent::Agent;
use crate::base::time::DAY;
use crate::config::{Config, Project};
use crate::host::git::{self, Repository};
use crate::host::workspace::Workspace;

/// Below the bot's folder. Checkpoints leave it out.
const FOLDER: &str = ".checkouts";
const RETENTION: Duration = DAY.saturating_mul(7);

/// A clean checkout of one commit.
pub struct ChatCheckout {
    /// From the bot's folder.
    pub path: String,
    pub commit: String,
    /// No prepared environment suits it, so `setup` has to run in it.
    pub needs_setup: bool,
}

impl ChatCheckout {
    /// `revision` is what the bot has typed. By default it is the branch that tasks build on.
    pub async fn make(
        agent: &Agent<'_>,
        project: &Project,
        revision: Option<&str>,
    ) -> git::Result<Self> {
        let config = &agent.context.config;
        let repository = Repository::open_project(config, project).await?;
        let branch = repository.base_branch(project).await?;
        let revision = revision.unwrap_or(&branch);
        let Some(commit) = repository.find_revision(revision).await? else {
            return Err(git::Error::NoBranch(revision.into()));
        };
        repository.download(&commit).await?;

        let environments = Environments {
            config,
            sandbox: &agent.services.sandbox,
            project,
            repository: &repository,
        };
        let dependencies = environments.dependencies_of(&commit).await?;
        let environment = environments.find(&dependencies, &branch).await?;

        let path = format!("{FOLDER}/{}", project.name.replace(['/', '.'], "_"));
        let folder_name = format!("{}/{path}", agent.environment.workspace.name());
        let folder = Workspace::new(&config.home, &folder_name, Vec::new());
        folder.ensure_exists().map_err(git::Error::Failed)?;
        let keep = environment.folders_to_keep(project);
        let worktree = repository
            .clean_worktree(folder.root(), &commit, &keep)
            .await?;
        worktree.attach_to_mirror().await?;

        let cache = &agent.environment.package_cache;
        let is_installed = environment.install(&worktree, &folder, cache).await?;
        if !is_installed {
            let copying = copied_files::copy_into(&folder, project, &repository, &commit);
            copying.await.map_err(git::Error::Failed)?;
        }
        Ok(Self {
            path,
            commit,
            needs_setup: !is_installed && !project.setup.is_empty(),
        })
    }
}

/// Removes those that have not been made again for a week, or whose folders are gone.
pub(super) async fn remove_unused(config: &Config, project: &Project) -> git::Result<()> {
    let Ok(repository) = Repository::open(&project.path).await else {
        return Ok(());
    };
    let Ok(work_folder) = config.home.join("data/work").canonicalize() else {
        return Ok(());
    };
    for path in repository.worktree_paths() {
        let parent = path.parent().unwrap_or(&path);
        let is_chat_checkout = parent.starts_with(&work_folder) && parent.ends_with(FOLDER);
        // A bot may have put a link in the place of the folder.
        let is_behind_a_link = parent.canonicalize().is_ok_and(|real| real != parent);
        if is_chat_checkout && !is_behind_a_link && !is_recent(&path.join(".git")) {
            repository.remove_worktree(&path).await?;
        }
    }
    Ok(())
}

fn is_recent(file: &Path) -> bool {
    let modified = file.metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|modified| modified.elapsed().unwrap_or_default() < RETENTION)
}
