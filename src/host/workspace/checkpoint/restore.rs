//! Restores files from a checkpoint, for `botfleet restore`. The errors here are for a person.

use std::io;
use std::path::Path;

use cap_std::fs::Dir;

use super::history::{Checkpoint, Content, History};
use super::store::CheckpointStore;
use super::{LIMITS, Limits, scan};
use crate::host::workspace::{Workspace, nofollow};

/// A restore prunes nothing, since the oldest checkpoint may be the one that is wanted.
const LIMITS_WITHOUT_PRUNING: Limits = Limits {
    max_checkpoints: usize::MAX,
    max_stored_bytes: u64::MAX,
    ..LIMITS
};

/// What a restore did.
pub struct RestoreReport {
    pub from: Checkpoint,
    pub files: Vec<String>,
    /// The files that could not be restored, each with the reason.
    pub failures: Vec<(String, String)>,
}

/// A file whose content at some checkpoint differs from its present content.
struct ChangedFile<'a> {
    path: &'a str,
    old_content: &'a Content,
    /// Whether what is at the path now is in the newest checkpoint.
    is_saved: bool,
}

impl Workspace {
    /// Restores a file, or the files of a folder, from checkpoint `at`, or else from the last one
    /// that differs from now. Nothing is deleted, and nothing is overwritten that is not saved.
    pub fn restore(&self, path: &Path, at: Option<u64>) -> Result<RestoreReport, String> {
        let root = self.open_root()?;
        let store = CheckpointStore::lock(&self.home, &self.name).map_err(save_error)?;
        let history =
            scan::take_checkpoint(&store, &root, "before restore", &LIMITS_WITHOUT_PRUNING)
                .map_err(save_error)?;
        let from = self.choose_checkpoint(&history, path, at)?;

        let mut report = RestoreReport {
            from: from.clone(),
            files: Vec::new(),
            failures: Vec::new(),
        };
        for file in changed_since(&history, path, from.number) {
            match restore_file(&store, &root, &file) {
                Ok(()) => report.files.push(file.path.into()),
                Err(error) => report.failures.push((file.path.into(), error.to_string())),
            }
        }

        let label = format!("restored from checkpoint {}", from.number);
        if let Err(error) = scan::take_checkpoint(&store, &root, &label, &LIMITS_WITHOUT_PRUNING) {
            tracing::warn!("no checkpoint could be taken after the restore: {error}");
        }
        Ok(report)
    }

    fn choose_checkpoint<'a>(
        &self,
        history: &'a History,
        path: &Path,
        at: Option<u64>,
    ) -> Result<&'a Checkpoint, String> {
        let shown = self.root.join(path).display().to_string();
        let mut newest_first = history.checkpoints.iter().rev();
        let Some(number) = at else {
            return newest_first
                .find(|checkpoint| !changed_since(history, path, checkpoint.number).is_empty())
                .ok_or_else(|| format!("{shown} has no earlier version"));
        };

        let holds_path = history
            .files_under(path)
            .any(|(_, file)| file.content_at(number).is_some());
        match newest_first.find(|checkpoint| checkpoint.number == number) {
            Some(checkpoint) if holds_path => Ok(checkpoint),
            _ => Err(format!(
                "no checkpoint {number} holds {shown}; --list shows those that do"
            )),
        }
    }
}

/// The files under `path` that `checkpoint` holds, and that have since been changed or deleted.
fn changed_since<'a>(
    history: &'a History,
    path: &'a Path,
    checkpoint: u64,
) -> Vec<ChangedFile<'a>> {
    let mut changed = Vec::new();
    for (path, file) in history.files_under(path) {
        let newest = file.newest_content();
        if let Some(old_content) = file.content_at(checkpoint)
            && Some(old_content) != newest
        {
            changed.push(ChangedFile {
                path,
                old_content,
                is_saved: newest.is_some(),
            });
        }
    }
    changed
}

fn restore_file(store: &CheckpointStore, root: &Dir, file: &ChangedFile) -> io::Result<()> {
    let (parent, name) = nofollow::split_path(Path::new(file.path))?;
    let parent = nofollow::create_folders(root, parent)?;
    if !file.is_saved && parent.symlink_metadata(name).is_ok() {
        return Err(io::Error::other(
            "what is there now is in no checkpoint; move it away first",
        ));
    }
    let bytes = store.read_object(&file.old_content.hash)?;
    nofollow::write_atomically(&parent, name, &bytes, Some(file.old_content.mode))
}

fn save_error(error: io::Error) -> String {
    format!("nothing was restored, since the present state cannot be saved: {error}")
}
