//! One workspace's folder under `data/checkpoints/`: its history, and its contents named by their
//! hashes.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::history::History;
use crate::base::random;
use crate::base::time::{DAY, Timestamp};
use crate::host::workspace::{WORK, hash, make_private};

const FOLDER: &str = "data/checkpoints";
const HISTORY: &str = "history.json";
const OBJECTS: &str = "objects";
/// How long checkpoints outlast a workspace that was removed.
const KEPT_DAYS: u32 = 30;

pub struct Store {
    folder: PathBuf,
    workspace: String,
    /// Keeps out other turns and other processes.
    _lock: File,
}

impl Store {
    pub fn lock(home: &Path, workspace: &str) -> io::Result<Self> {
        let folder = folder_of(home, workspace);
        make_private(&folder.join(OBJECTS))?;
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

    pub fn history(&self) -> io::Result<History> {
        let file = self.folder.join(HISTORY);
        match fs::read(&file).map(|bytes| serde_json::from_slice(&bytes)) {
            Ok(Ok(history)) => return Ok(history),
            // A damaged history must not stop the bot for good.
            Ok(Err(error)) => {
                tracing::warn!(
                    "{} is damaged, so checkpoints start afresh: {error}",
                    file.display()
                );
                fs::rename(&file, file.with_extension("damaged"))?;
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        Ok(History {
            workspace: self.workspace.clone(),
            ..History::default()
        })
    }

    pub fn write_history(&self, history: &History) -> io::Result<()> {
        let draft = self.folder.join("draft");
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(history)?)?;
        file.sync_data()?;
        fs::rename(draft, self.folder.join(HISTORY))
    }

    /// Saves a content, and returns its hash.
    pub fn put(&self, bytes: &[u8]) -> io::Result<String> {
        let hash = hash(bytes);
        let (draft, object) = (
            self.folder.join("draft"),
            self.folder.join(OBJECTS).join(&hash),
        );
        if !object
            .metadata()
            .is_ok_and(|held| held.len() == bytes.len() as u64)
        {
            fs::write(&draft, bytes)?;
            fs::rename(draft, object)?;
        }
        Ok(hash)
    }

    pub fn get(&self, wanted: &str) -> io::Result<Vec<u8>> {
        let bytes = fs::read(self.folder.join(OBJECTS).join(wanted))?;
        if hash(&bytes) == wanted {
            Ok(bytes)
        } else {
            Err(io::Error::other("the saved copy is damaged"))
        }
    }

    /// Removes the contents that `history` no longer names.
    pub fn collect(&self, history: &History) -> io::Result<()> {
        let needed = history.contents();
        for object in fs::read_dir(self.folder.join(OBJECTS))?.flatten() {
            if !needed.contains_key(&*object.file_name().to_string_lossy()) {
                fs::remove_file(object.path())?;
            }
        }
        Ok(())
    }
}

pub fn folder_of(home: &Path, workspace: &str) -> PathBuf {
    home.join(FOLDER).join(random::fingerprint(workspace))
}

/// Needs no lock, since a history is replaced whole.
pub fn histories(home: &Path) -> impl Iterator<Item = History> + use<> {
    let stores = fs::read_dir(home.join(FOLDER))
        .into_iter()
        .flatten()
        .flatten();
    stores.filter_map(|store| {
        serde_json::from_slice(&fs::read(store.path().join(HISTORY)).ok()?).ok()
    })
}

pub fn remove_abandoned(home: &Path, now: Timestamp) {
    for history in histories(home) {
        let is_old = history
            .checkpoints
            .last()
            .is_some_and(|last| now.since(last.time) > DAY * KEPT_DAYS);
        if is_old
            && home
                .join(WORK)
                .join(&history.workspace)
                .try_exists()
                .is_ok_and(|exists| !exists)
        {
            // What cannot be removed now is tried again next time.
            let _ = fs::remove_dir_all(folder_of(home, &history.workspace));
        }
    }
}
