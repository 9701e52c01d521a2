//! The folders that all the tasks of one project share on this machine.

use std::path::{Path, PathBuf};

use crate::base::random;
use crate::config::Project;
use crate::host::restore_points::RestorePoints;
use crate::host::workspace::Workspace;

/// The name of the checkout, and of the package cache, in which the checks run.
pub const CHECKS_FOLDER: &str = "verify";
/// How much of a project's name goes into the name of its folder.
const MAX_FOLDER_NAME_CHARS: usize = 20;

/// Only computes paths.
#[derive(Clone, Copy)]
pub struct ProjectFolders<'a> {
    pub home: &'a Path,
    pub project: &'a Project,
}

impl ProjectFolders<'_> {
    /// The relative path of the folder `name`. It also names its lock.
    pub fn path(self, name: &str) -> String {
        let safe_name: String = self
            .project
            .name
            .chars()
            .filter(|c| c.is_alphanumeric())
            .take(MAX_FOLDER_NAME_CHARS)
            .collect();
        let fingerprint = random::fingerprint(&self.project.path.to_string_lossy());
        let suffix = self.project.folder_suffix();
        format!("project/{safe_name}-{fingerprint:.6}{suffix}/{name}")
    }

    pub fn checkout(self, name: &str) -> Workspace {
        Workspace::new(self.home, &self.path(name), Vec::new())
    }

    pub fn cache(self, name: &str) -> PathBuf {
        self.home.join("data/cache").join(self.path(name))
    }

    /// The saved states of the checks' checkout and cache.
    pub fn restore_points(self) -> RestorePoints {
        RestorePoints {
            folder: self.cache("restore-points"),
            roots: vec![
                self.checkout(CHECKS_FOLDER).root().into(),
                self.cache(CHECKS_FOLDER),
            ],
        }
    }
}
