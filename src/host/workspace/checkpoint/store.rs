//! One workspace's folder under `data/checkpoints/`. It holds the history, and each saved content
//! as an object: a file named by its hash.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::history::History;
use crate::base::random;
use crate::base::time::{DAY, Timestamp};
use crate::host::workspace::{WORK_FOLDER, create_private_folder, sha256_hex};

const CHECKPOINTS_FOLDER: &str = "data/checkpoints";
const HISTORY_FILE: &str = "history.json";
const OBJECTS_FOLDER: &str = "objects";
/// Every file is written under this name first, and then renamed.
const TEMPORARY_FILE: &str = "draft";
/// How long checkpoints outlast a workspace that was removed.
const RETENTION_DAYS: u32 = 30;

/// Exclusive access to one workspace's checkpoints.
pub struct CheckpointStore {
    folder: PathBuf,
    workspace: String,
    /// Keeps out other turns and other processes.
    _lock: File,
}

impl CheckpointStore {
    pub fn lock(home: &Path, workspace: &str) -> io::Result<Self> {
        let folder = folder_of(home, workspace);
        create_private_folder(&folder.join(OBJECTS_FOLDER))?;
        let lock = File::options()
            .append(true)
            .create(true)
            .open(folder.join("lock"))?;
        lock.lock()?;
        Ok(Self {
            folder,
            workspace: workspace.into(),
            _lock: lock,
        })
    }

    pub fn read_history(&self) -> io::Result<History> {
        let file = self.folder.join(HISTORY_FILE);
        let bytes = match fs::read(&file) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(self.empty_history()),
            Err(error) => return Err(error),
        };

        match serde_json::from_slice(&bytes) {
            Ok(history) => Ok(history),
            // A damaged history must not stop the bot for good.
            Err(error) => {
                tracing::warn!(
                    "{} is damaged, so checkpoints start afresh: {error}",
                    file.display()
                );
                fs::rename(&file, file.with_extension("damaged"))?;
                Ok(self.empty_history())
            }
        }
    }

    fn empty_history(&self) -> History {
        History {
            workspace: self.workspace.clone(),
            ..History::default()
        }
    }

    pub fn write_history(&self, history: &History) -> io::Result<()> {
        let temporary = self.folder.join(TEMPORARY_FILE);
        let mut file = File::create(&temporary)?;
        file.write_all(&serde_json::to_vec(history)?)?;
        file.sync_data()?;
        fs::rename(temporary, self.folder.join(HISTORY_FILE))
    }

    /// Saves `bytes` unless they are saved already, and returns their hash.
    pub fn write_object(&self, bytes: &[u8]) -> io::Result<String> {
        let name = sha256_hex(bytes);
        let object = self.folder.join(OBJECTS_FOLDER).join(&name);
        let is_saved = object
            .metadata()
            .is_ok_and(|metadata| metadata.len() == bytes.len() as u64);
        if !is_saved {
            let temporary = self.folder.join(TEMPORARY_FILE);
            fs::write(&temporary, bytes)?;
            fs::rename(temporary, object)?;
        }
        Ok(name)
    }

    pub fn read_object(&self, expected_hash: &str) -> io::Result<Vec<u8>> {
        let bytes = fs::read(self.folder.join(OBJECTS_FOLDER).join(expected_hash))?;
        if sha256_hex(&bytes) != expected_hash {
            return Err(io::Error::other("the saved copy is damaged"));
        }
        Ok(bytes)
    }

    /// Removes the objects that `history` does not refer to.
    pub fn remove_unused_objects(&self, history: &History) -> io::Result<()> {
        let needed = history.sizes_by_hash();
        for object in fs::read_dir(self.folder.join(OBJECTS_FOLDER))?.flatten() {
            if !needed.contains_key(&*object.file_name().to_string_lossy()) {
                fs::remove_file(object.path())?;
            }
        }
        Ok(())
    }
}

pub fn folder_of(home: &Path, workspace: &str) -> PathBuf {
    home.join(CHECKPOINTS_FOLDER)
        .join(random::fingerprint(workspace))
}

/// The history of each workspace, one at a time. This needs no lock, since a history is replaced
/// whole.
pub fn read_all_histories(home: &Path) -> impl Iterator<Item = History> + use<> {
    let folders = fs::read_dir(home.join(CHECKPOINTS_FOLDER))
        .into_iter()
        .flatten();
    folders.filter_map(|folder| {
        let bytes = fs::read(folder.ok()?.path().join(HISTORY_FILE)).ok()?;
        serde_json::from_slice(&bytes).ok()
    })
}

/// Removes the old checkpoints of workspaces that no longer exist.
pub fn remove_abandoned(home: &Path, now: Timestamp) {
    for history in read_all_histories(home) {
        let is_old = history
            .checkpoints
            .last()
            .is_some_and(|last| now.since(last.time) > DAY * RETENTION_DAYS);
        let root = home.join(WORK_FOLDER).join(&history.workspace);
        if is_old && root.try_exists().is_ok_and(|exists| !exists) {
            // What cannot be removed is tried again next time.
            let _ = fs::remove_dir_all(folder_of(home, &history.workspace));
        }
    }
}
