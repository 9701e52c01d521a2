//! What a project's `setup` has put into a worktree.
//!
//! Some of it may be files that no `.gitignore` names. They are nobody's work, so a snapshot leaves
//! them out for as long as they are untouched.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::snapshot::usual_excludes;
use super::{Error, Result, Worktree};

/// It lies in the worktree's git folder, where no bot can write.
const RECORD_FILE: &str = "botfleet-setup.json";

#[derive(Default, Serialize, Deserialize)]
struct SetupRecord {
    environment: String,
    /// Each with its size and its modification time.
    files: BTreeMap<String, (u64, i64, i64)>,
}

impl Worktree {
    /// The topmost paths that git does not track, whether it ignores them or not.
    pub async fn untracked_paths(&self) -> Result<Vec<String>> {
        let paths = self.list_untracked(&["--directory".into()]).await?;
        let paths = paths.iter().map(|path| path.trim_end_matches('/').into());
        Ok(paths.collect())
    }

    /// The untracked files that neither git ignores nor `setup` has made.
    pub async fn own_new_files(&self) -> Result<Vec<String>> {
        let made_by_setup = self.untouched_files_of_setup();
        let mut files = self.list_untracked(&usual_excludes()).await?;
        files.retain(|file| !made_by_setup.contains(Path::new(file)));
        Ok(files)
    }

    async fn list_untracked(&self, options: &[String]) -> Result<Vec<String>> {
        let list = self.reading_git(["ls-files", "-z", "--others"]);
        let listing = list.args(options).run().await?;
        let mut paths: Vec<_> = listing.split_terminator('\0').map(String::from).collect();
        if self.path.join(".gitmodules").exists() {
            for submodule in self.present_submodules().await? {
                paths.extend(submodule.untracked(options).await?);
            }
        }
        Ok(paths)
    }

    /// Whether git tracks a file at or below any of `paths`.
    pub async fn tracks_any(&self, paths: &[String]) -> Result<bool> {
        let paths: HashSet<_> = paths.iter().map(Path::new).collect();
        let listing = self.reading_git(["ls-files", "-z"]).run().await?;
        let mut files = listing.split_terminator('\0').map(Path::new);
        Ok(files.any(|file| file.ancestors().any(|path| paths.contains(path))))
    }

    /// The name that was last given to [`Self::record_setup`].
    pub fn environment(&self) -> String {
        self.read_record().environment
    }

    /// Notes that the worktree has `environment` now. `own_files` are what
    /// [`Self::own_new_files`] gave before it got that.
    pub async fn record_setup(&self, environment: &str, own_files: &[String]) -> Result<()> {
        let own_files: HashSet<_> = own_files.iter().collect();
        let mut record = SetupRecord {
            environment: environment.into(),
            files: BTreeMap::new(),
        };
        for file in self.list_untracked(&usual_excludes()).await? {
            if !own_files.contains(&file)
                && let Some(signature) = self.signature(&file)
            {
                record.files.insert(file, signature);
            }
        }
        let json = serde_json::to_vec(&record).unwrap_or_default();
        fs::write(self.git_folder.join(RECORD_FILE), json)
            .map_err(|error| Error::Failed(format!("cannot write {RECORD_FILE}: {error}")))
    }

    pub(super) fn untouched_files_of_setup(&self) -> HashSet<PathBuf> {
        let mut untouched = HashSet::new();
        for (file, signature) in self.read_record().files {
            if self.signature(&file) == Some(signature) {
                untouched.insert(file.into());
            }
        }
        untouched
    }

    fn signature(&self, file: &str) -> Option<(u64, i64, i64)> {
        let metadata = self.path.join(file).symlink_metadata().ok()?;
        Some((metadata.len(), metadata.mtime(), metadata.mtime_nsec()))
    }

    fn read_record(&self) -> SetupRecord {
        let json = fs::read(self.git_folder.join(RECORD_FILE)).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }
}
