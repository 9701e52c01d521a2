//! A checkout that a bot in a chat gets in its own folder, in order to run a project.
//!
//! The bot could put a link in the place of that checkout while the gateway's git works there. The
//! sandbox holds a shared lock on the bot's cache while a command lives, so that is locked first.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::copied_files;
use super::environment::{Environments, PreparedEnvironment};
use crate::agent::Agent;
use crate::base::lock_file;
use crate::base::time::{DAY, MINUTE};
use crate::config::{Config, Project};
use crate::host::git::{self, Repository};
use crate::host::workspace::Workspace;

/// Below the bot's folder. Checkpoints leave it out.
const FOLDER: &str = ".checkouts";
const RETENTION: Duration = DAY.saturating_mul(7);
const MAX_LOCK_WAIT: Duration = MINUTE;

/// A clean checkout of one commit.
pub struct ChatCheckout {
    /// From the bot's folder.
    pub path: String,
    pub revision: String,
    pub commit: String,
    /// No prepared environment suits it, so `setup` has to run in it.
    pub needs_setup: bool,
}

/// The part of the work that goes on after a stop, so that the lock is held until it has ended.
struct Filling {
    project: Arc<Project>,
    repository: Repository,
    commit: String,
    folder: Workspace,
    cache: PathBuf,
    environment: Option<PreparedEnvironment>,
}

impl ChatCheckout {
    /// `revision` is what the bot has typed. By default it is the branch that tasks build on.
    pub async fn make(
        agent: &Agent<'_>,
        project: &Arc<Project>,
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

        // `setup` may have written a secret into what it made, and a chat gets none.
        let mut environment = None;
        if project.public_variables().count() == project.env.env.len() {
            let environments = Environments {
                config,
                sandbox: &agent.services.sandbox,
                project,
                repository: &repository,
            };
            let dependencies = environments.dependencies_of(&commit).await?;
            environment = Some(environments.find(&dependencies, &branch).await?);
        }

        let path = format!("{FOLDER}/{}", project.name.replace(['/', '.'], "_"));
        let folder_name = format!("{}/{path}", agent.environment.workspace.name());
        let filling = Filling {
            project: project.clone(),
            repository,
            commit: commit.clone(),
            folder: Workspace::new(&config.home, &folder_name, Vec::new()),
            cache: agent.environment.package_cache.clone(),
            environment,
        };
        let is_installed = tokio::spawn(filling.run()).await.map_err(failure)??;
        Ok(Self {
            path,
            revision: revision.into(),
            commit,
            needs_setup: !is_installed && !project.setup.is_empty(),
        })
    }
}

impl Filling {
    /// Returns whether the checkout has got its prepared environment.
    async fn run(self) -> git::Result<bool> {
        let Self {
            project,
            repository,
            commit,
            folder,
            cache,
            environment,
        } = self;
        let _lock = keep_commands_out(&cache).await?;
        folder.ensure_exists().map_err(failure)?;

        let keep = match &environment {
            Some(environment) => environment.folders_to_keep(&project),
            None => project.keep.clone(),
        };
        let worktree = repository
            .clean_worktree(folder.root(), &commit, &keep)
            .await?;
        worktree.attach_to_mirror().await?;

        if let Some(environment) = environment
            && environment.install(&worktree, &folder, &cache).await?
        {
            return Ok(true);
        }
        let copying = copied_files::copy_into(&folder, &project, &repository, &commit);
        copying.await.map_err(failure)?;
        Ok(false)
    }
}

async fn keep_commands_out(cache: &Path) -> git::Result<File> {
    fs::create_dir_all(cache).map_err(failure)?;
    let locking = lock_file(File::open(cache).map_err(failure)?);
    match tokio::time::timeout(MAX_LOCK_WAIT, locking).await {
        Ok(lock) => lock.map_err(failure),
        Err(_) => Err(failure("another command of yours is running in this chat")),
    }
}

fn failure(error: impl ToString) -> git::Error {
    git::Error::Failed(error.to_string())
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
        if let Some(parent) = path.parent()
            && let Ok(name) = parent.strip_prefix(&work_folder)
            && name.ends_with(FOLDER)
            && !is_recent(&path.join(".git"))
        {
            // A bot's cache is named like its folder, and a sub-agent shares it.
            let bot_folder: PathBuf = name.iter().take(2).collect();
            let _lock = keep_commands_out(&config.home.join("data/cache").join(bot_folder)).await?;
            let is_behind_a_link = parent.canonicalize().is_ok_and(|real| real != parent);
            if !is_behind_a_link {
                repository.remove_worktree(&path).await?;
            }
        }
    }
    Ok(())
}

fn is_recent(file: &Path) -> bool {
    let modified = file.metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|modified| modified.elapsed().unwrap_or_default() < RETENTION)
}
