//! The checkout and the package cache in which all of a project's checks run, one at a time.
//!
//! Whatever a run writes there is undone before the next. A commit starts from the restore point
//! that its own checks left, or else from that of its nearest ancestor. So builds are incremental,
//! and code reaches another commit's checks only by being in that commit's history.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::OwnedRwLockWriteGuard;

use super::command::{RunPlace, on_disk};
use crate::base::random;
use crate::host::git::Worktree;
use crate::host::restore_points::RestorePoints;
use crate::host::workspace::{Workspace, sha256_hex};
use crate::team::board::project_folders::CHECKS_FOLDER;
use crate::team::board::step::outcome::StepResult;
use crate::team::board::step::project::OpenProject;
use crate::team::workflow::BlockReason;

const MAX_COMPARED_BYTES: u64 = 4 << 20;

/// A project's checkout for checks, locked for one worker until this is dropped.
pub struct SharedCheckout<'a> {
    project: &'a OpenProject<'a>,
    pub folder: Workspace,
    cache: PathBuf,
    restore_points: RestorePoints,
    /// Blocking file work holds a clone, since that goes on when the step is stopped.
    lock: Arc<OwnedRwLockWriteGuard<()>>,
}

/// Changes to a commit's files, for one run.
#[derive(Default)]
pub struct Edits {
    pub removed: Vec<String>,
    /// The files to put back as the base has them.
    pub from_base: Vec<String>,
    /// Paths with their new texts.
    pub written: Vec<(String, String)>,
}

impl Edits {
    pub fn paths(&self) -> Vec<String> {
        let written = self.written.iter().map(|(path, _)| path);
        let paths = self.from_base.iter().chain(written).chain(&self.removed);
        paths.cloned().collect()
    }
}

impl OpenProject<'_> {
    pub(super) async fn lock_checkout(&self) -> SharedCheckout<'_> {
        SharedCheckout {
            project: self,
            folder: self.folders().checkout(CHECKS_FOLDER),
            cache: self.folders().cache(CHECKS_FOLDER),
            restore_points: self.folders().restore_points(),
            lock: Arc::new(
                self.worker
                    .locks
                    .lock(&self.folders().path(CHECKS_FOLDER))
                    .await,
            ),
        }
    }

    /// The newest commit in the history of `commit` that has a restore point.
    async fn nearest_point(&self, commit: &str) -> Option<String> {
        let names = self.folders().restore_points().names();
        if names.iter().any(|name| name == commit) {
            return Some(commit.into());
        }
        // What a reverted commit has left behind goes with it.
        let newest = match &self.worker.task.run.reverts {
            Some(reverted) => format!("{reverted}^"),
            None => commit.into(),
        };

        let mut nearest: Option<String> = None;
        for name in names {
            let is_commit = name.chars().all(|c| c.is_ascii_hexdigit());
            if !is_commit || !self.contains(&newest, &name).await {
                continue;
            }
            match &nearest {
                Some(other) if self.contains(other, &name).await => {}
                _ => nearest = Some(name),
            }
        }
        nearest
    }

    /// False too if git has removed one of the commits.
    async fn contains(&self, descendant: &str, ancestor: &str) -> bool {
        let repository = &self.repository;
        matches!(repository.contains(descendant, ancestor).await, Ok(true))
    }
}

impl SharedCheckout<'_> {
    pub fn place<'p>(&'p self, commit: &'p str) -> RunPlace<'p> {
        RunPlace::new(&self.folder, &self.cache, commit)
    }

    /// Makes it a clean checkout of `commit`.
    pub async fn open(&self, commit: &str) -> StepResult<Worktree> {
        self.forget_other_setups().await?;
        self.restore(self.project.nearest_point(commit).await)
            .await?;
        self.project.check_out(&self.folder, commit).await
    }

    /// A `setup` that skips what is installed already would take another command's work for its
    /// own, or that of another version of its tools.
    async fn forget_other_setups(&self) -> StepResult<()> {
        let setup = &self.project.settings.setup;
        if setup.is_empty() {
            return Ok(());
        }
        let sandbox = &self.project.worker.supervisor.services.sandbox;
        let recipe = random::fingerprint(&format!("{setup:?} {}", sandbox.fingerprint().await));
        let points = self.restore_points.clone();
        on_disk("cleaning the checkout", move || points.use_recipe(&recipe)).await
    }

    /// Makes it a checkout of `commit` with `edits`.
    pub async fn open_edited(&self, commit: &str, base: &str, edits: &Edits) -> StepResult<()> {
        let worktree = self.open(commit).await?;
        for path in &edits.removed {
            self.folder.remove_file(path.as_ref());
        }
        if !edits.from_base.is_empty() {
            worktree.restore(base, &edits.from_base).await?;
        }
        let root = self.folder.root().canonicalize().unwrap_or_default();
        for (path, text) in &edits.written {
            // A submodule has no text, and neither has what is a link or lies behind one.
            let file = root.join(path);
            if file.canonicalize().is_ok_and(|real| real == file)
                && let Ok(metadata) = file.metadata()
                && metadata.is_file()
            {
                let mode = metadata.permissions().mode();
                let written = self.folder.put_file(path.as_ref(), text.as_bytes(), mode);
                written.map_err(|problem| BlockReason::CannotVerify.because(problem))?;
            }
        }
        Ok(())
    }

    /// The checksum of each of `paths` that is a file of at most [`MAX_COMPARED_BYTES`].
    pub async fn checksums(&self, paths: Vec<String>) -> StepResult<BTreeMap<String, String>> {
        let folder = self.folder.clone();
        let read = move || {
            let mut checksums = BTreeMap::new();
            for path in paths {
                if let Ok((_, bytes)) = folder.load_file(&path, MAX_COMPARED_BYTES) {
                    checksums.insert(path, sha256_hex(&bytes));
                }
            }
            Ok(checksums)
        };
        on_disk("reading the checkout", read).await
    }

    /// Saves the state under `name`, and returns whether that worked. If it did not, later runs
    /// only have more to build.
    pub async fn save(&self, name: &str) -> bool {
        let name = name.to_owned();
        self.save_with(move |points| points.save(&name)).await
    }

    /// Saves `paths` and the cache, for copies in other checkouts.
    pub async fn save_part(&self, name: &str, paths: Vec<String>) -> bool {
        let name = name.to_owned();
        self.save_with(move |points| points.save_part(&name, &paths))
            .await
    }

    async fn save_with(
        &self,
        save: impl FnOnce(&RestorePoints) -> std::io::Result<()> + Send + 'static,
    ) -> bool {
        let points = self.restore_points.clone();
        let lock = self.lock.clone();
        let saving = tokio::task::spawn_blocking(move || {
            let _lock = lock;
            save(&points)
        });
        let result = saving.await.unwrap_or_else(|error| Err(error.into()));
        if let Err(error) = &result {
            tracing::warn!(%error, "cannot keep a build");
        }
        result.is_ok()
    }

    pub async fn restore(&self, name: Option<String>) -> StepResult<()> {
        let points = self.restore_points.clone();
        let lock = self.lock.clone();
        let restore = move || {
            let _lock = lock;
            points.restore(name.as_deref())
        };
        on_disk("cleaning the checkout", restore).await
    }

    pub fn has_point(&self, name: &str) -> bool {
        self.restore_points.names().iter().any(|own| own == name)
    }

    pub fn forget(&self, name: &str) {
        // If this fails, newer points push it out in time.
        let _ = self.restore_points.forget(name);
    }
}
