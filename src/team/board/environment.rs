//! A prepared environment: all that a project's `setup` has made in a checkout.
//!
//! It is saved once for each state of the dependency files, and each bot's checkout gets a copy of
//! its own. The gateway's checks never use one.

use std::path::Path;

use tokio::task::spawn_blocking;

use super::copied_files;
use super::project_folders::ProjectFolders;
use crate::base::random;
use crate::config::{Config, Project};
use crate::host::git::{self, Repository, Worktree};
use crate::host::restore_points::Part;
use crate::host::sandbox::Sandbox;
use crate::host::workspace::Workspace;

/// The prepared environments of one project.
pub struct Environments<'a> {
    pub config: &'a Config,
    pub sandbox: &'a Sandbox,
    pub project: &'a Project,
    pub repository: &'a Repository,
}

/// The environment that suits a commit.
pub struct PreparedEnvironment {
    pub name: String,
    /// `None` until `setup` has run for it, or if the result could not be kept.
    saved: Option<Part>,
}

impl Environments<'_> {
    pub async fn dependencies_of(&self, commit: &str) -> git::Result<String> {
        let setup = &self.project.setup;
        self.repository.describe_dependencies(commit, setup).await
    }

    /// `origin` is the branch whose code `setup` may run for it. So what one task's unmerged code
    /// has made reaches no other task.
    pub async fn find(&self, dependencies: &str, origin: &str) -> git::Result<PreparedEnvironment> {
        let project = self.project;
        let variables = project.env.env.iter();
        let variables: Vec<_> = variables
            .map(|(name, value)| (name, value.expose()))
            .collect();
        let copied = copied_files::describe(project, self.repository).await;
        let conditions = serde_json::json!({
            "gateway": env!("CARGO_PKG_VERSION"),
            "dependencies": dependencies,
            "origin": origin,
            "folder": project.folder.to_string_lossy(),
            "setup": project.setup,
            "env": variables,
            "copy": copied.map_err(git::Error::Failed)?,
            "machine": self.sandbox.fingerprint().await,
        });
        Ok(self
            .open(random::fingerprint(&conditions.to_string()))
            .await)
    }

    pub async fn open(&self, name: String) -> PreparedEnvironment {
        let folders = ProjectFolders {
            home: &self.config.home,
            project: self.project,
        };
        let points = folders.restore_points();
        let part_name = name.clone();
        let opening = spawn_blocking(move || points.open_part(&part_name));
        PreparedEnvironment {
            name,
            saved: opening.await.unwrap_or_default(),
        }
    }
}

impl PreparedEnvironment {
    pub fn is_saved(&self) -> bool {
        self.saved.is_some()
    }

    /// The folders to leave when a checkout is cleaned, so that little has to be copied again.
    pub fn folders_to_keep(&self, project: &Project) -> Vec<String> {
        let paths = self.saved.iter().flat_map(Part::paths);
        paths.chain(project.keep.iter().cloned()).collect()
    }

    /// Copies it into `folder`, which is a clean checkout, and its downloads into `cache`. Returns
    /// false if it cannot, and `setup` has to run there instead.
    pub async fn install(
        self,
        worktree: &Worktree,
        folder: &Workspace,
        cache: &Path,
    ) -> git::Result<bool> {
        let Some(part) = self.saved else {
            return Ok(false);
        };
        if worktree.tracks_any(&part.paths()).await? {
            return Ok(false);
        }
        let roots = [folder.root().to_owned(), cache.to_owned()];
        let exporting = spawn_blocking(move || part.export(&roots));
        if let Err(error) = exporting.await.unwrap_or_else(|error| Err(error.into())) {
            tracing::info!(%error, "the prepared environment cannot be copied");
            // Half of an environment could pass for a whole one.
            worktree.clean(&[]).await?;
            return Ok(false);
        }
        worktree.record_setup(&self.name, &[]).await?;
        Ok(true)
    }
}
