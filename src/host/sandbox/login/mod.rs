//! A coding agent's private copy of its login and settings.
//!
//! The gateway [plans](plan) the copy. The supervisor makes it, keeps its tokens in step with the
//! user's, and takes it away again, so a refreshed token is not lost even if the gateway is killed.
//! What the agent adds, such as its sessions, stays in the folder for its next start.

mod edit;
mod plan;
mod refresh;

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

pub use self::plan::LoginPlan;
use super::plan::about;
use crate::base::random;

/// A refresh often makes the old token worthless, so the user and other tasks need the new one
/// soon.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// A link to the home folder of the current start.
const HOME: &str = "botfleet-home";
const MAX_CREDENTIAL_BYTES: u64 = 256 << 10;

#[derive(Serialize, Deserialize)]
pub struct Login {
    /// The agent can write here, so nothing in it is trusted. All names below are relative to it.
    folder: PathBuf,
    /// Made even if nothing is copied into them.
    folders: Vec<PathBuf>,
    files: Vec<CopiedFile>,
    /// Removed before the copy is made, and when the agent has ended.
    cleared: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct CopiedFile {
    name: PathBuf,
    source: PathBuf,
    /// Takes the place of the source's text.
    edited: Option<String>,
}

/// A copy that is in use. Dropping it returns the last tokens and removes the copy.
pub struct Lent {
    stop: mpsc::Sender<()>,
    syncing: Option<JoinHandle<()>>,
}

struct Credential {
    name: PathBuf,
    source: PathBuf,
    /// What the user's file held when it was last seen.
    known: Vec<u8>,
}

impl Login {
    /// Its home folder, by a path that is the same at each start. Agents store the full paths of
    /// their sessions.
    pub fn home(&self) -> PathBuf {
        self.folder.join(HOME)
    }

    pub fn lend(&self, home: &Path) -> io::Result<Lent> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.folder)
            .map_err(about(&self.folder))?;
        // The supervisor of the last start may still be clearing up.
        let lock = lock(&self.folder)?;
        let folder = Dir::open_ambient_dir(&self.folder, cap_std::ambient_authority())?;
        clear(&folder, &self.cleared);
        clear(&folder, &[HOME.into()]);
        folder.symlink_contents(home, HOME)?;
        let mut credentials = self
            .copy_into(&folder)
            .inspect_err(|_| clear(&folder, &self.cleared))?;

        let cleared = self.cleared.clone();
        let (stop, stopped) = mpsc::channel();
        let syncing = thread::Builder::new().spawn(move || {
            let mut is_running = true;
            while is_running {
                is_running = stopped.recv_timeout(SYNC_INTERVAL) == Err(RecvTimeoutError::Timeout);
                for credential in &mut credentials {
                    // It is tried again in the next round.
                    let _ = credential.sync(&folder);
                }
            }
            clear(&folder, &cleared);
            drop(lock);
        })?;
        Ok(Lent {
            stop,
            syncing: Some(syncing),
        })
    }

    fn copy_into(&self, folder: &Dir) -> io::Result<Vec<Credential>> {
        for name in &self.folders {
            make_folders(folder, name).map_err(about(name))?;
        }
        let mut credentials = Vec::new();
        for CopiedFile {
            name,
            source,
            edited,
        } in &self.files
        {
            let bytes = match edited {
                Some(text) => text.clone().into_bytes(),
                None => fs::read(source).map_err(about(source))?,
            };
            let is_program = source
                .metadata()
                .map_err(about(source))?
                .permissions()
                .mode()
                & 0o111
                != 0;
            put(folder, name, &bytes, if is_program { 0o700 } else { 0o600 })
                .map_err(about(name))?;
            if refresh::is_credential(name) && !bytes.starts_with(b"#!") {
                credentials.push(Credential {
                    name: name.clone(),
                    source: source.clone(),
                    known: bytes,
                });
            }
        }
        Ok(credentials)
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        if let Some(syncing) = self.syncing.take() {
            let _ = syncing.join();
        }
    }
}

impl Credential {
    /// If both have changed, the user's file wins. One that the user has removed does not come
    /// back.
    fn sync(&mut self, folder: &Dir) -> io::Result<()> {
        let users = fs::read(&self.source)?;
        if users != self.known {
            put(folder, &self.name, &users, 0o600)?;
            self.known = users;
        } else if let Some(renewed) = refresh::merge(&self.name, &users, &read(folder, &self.name)?)
        {
            replace(&self.source, &renewed)?;
            self.known = renewed;
        }
        Ok(())
    }
}

/// Waits until the agent that used `folder` has ended, and its last tokens have gone back.
pub fn wait_for_login(folder: &Path) {
    let _ = lock(folder);
}

fn lock(folder: &Path) -> io::Result<File> {
    let file = File::open(folder)?;
    file.lock()?;
    Ok(file)
}

fn clear(folder: &Dir, names: &[PathBuf]) {
    for name in names {
        let _ = folder
            .remove_file(name)
            .or_else(|_| folder.remove_dir_all(name));
    }
}

/// Whatever else the agent has left under one of the names gives way.
fn make_folders(folder: &Dir, name: &Path) -> io::Result<()> {
    let mut path = PathBuf::new();
    for part in name {
        path.push(part);
        if !folder
            .symlink_metadata(&path)
            .is_ok_and(|found| found.is_dir())
        {
            let _ = folder.remove_file(&path);
            folder.create_dir(&path)?;
        }
    }
    Ok(())
}

fn put(folder: &Dir, name: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    make_folders(folder, name.parent().unwrap_or(Path::new("")))?;
    let draft = name.with_file_name(random::id());
    let mut file = folder.open_with(
        &draft,
        OpenOptions::new().write(true).create_new(true).mode(mode),
    )?;
    let written = file
        .write_all(bytes)
        .and_then(|()| folder.rename(&draft, folder, name));
    written.inspect_err(|_| drop(folder.remove_file(&draft)))
}

fn read(folder: &Dir, name: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would otherwise wait for ever.
    let file = folder.open_with(
        name,
        OpenOptions::new()
            .read(true)
            .custom_flags(OFlags::NONBLOCK.bits() as i32),
    )?;
    let found = file.metadata()?;
    if !found.is_file() || found.len() > MAX_CREDENTIAL_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut bytes = Vec::new();
    file.take(MAX_CREDENTIAL_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The user's file keeps its mode, and a link to it stays a link.
fn replace(file: &Path, bytes: &[u8]) -> io::Result<()> {
    let file = file.canonicalize()?;
    let permissions: Permissions = file.metadata()?.permissions();
    let Ok(mut draft) = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file)) else {
        return fs::write(&file, bytes);
    };
    draft.write_all(bytes)?;
    draft.as_file().set_permissions(permissions)?;
    draft.as_file().sync_all()?;
    // A file that is mounted by itself, as in a container, cannot be renamed over.
    draft
        .persist(&file)
        .map(drop)
        .or_else(|_| fs::write(&file, bytes))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    const NAME: &str = ".agent/auth.json";

    fn login(root: &Path) -> Login {
        fs::write(root.join("auth.json"), r#"{"token": "first"}"#).unwrap();
        let file = CopiedFile {
            name: NAME.into(),
            source: root.join("auth.json"),
            edited: None,
        };
        Login {
            folder: root.join("private"),
            folders: Vec::new(),
            files: vec![file],
            cleared: vec![NAME.into()],
        }
    }

    #[test]
    fn the_users_newer_token_wins_and_a_logout_is_not_undone() {
        let root = tempfile::tempdir().unwrap();
        let login = login(root.path());
        let users = root.path().join("auth.json");
        fs::create_dir(&login.folder).unwrap();
        let folder = Dir::open_ambient_dir(&login.folder, cap_std::ambient_authority()).unwrap();
        let mut credential = login.copy_into(&folder).unwrap().remove(0);

        folder.write(NAME, r#"{"token": "agents"}"#).unwrap();
        fs::write(&users, r#"{"token": "users"}"#).unwrap();
        credential.sync(&folder).unwrap();
        assert_eq!(
            folder.read_to_string(NAME).unwrap(),
            r#"{"token": "users"}"#
        );
        assert_eq!(fs::read_to_string(&users).unwrap(), r#"{"token": "users"}"#);

        fs::remove_file(&users).unwrap();
        folder.write(NAME, r#"{"token": "agents"}"#).unwrap();
        assert!(credential.sync(&folder).is_err() && !users.exists());
    }

    #[test]
    fn a_link_in_the_copy_leads_no_read_or_write_out_of_it() {
        let root = tempfile::tempdir().unwrap();
        let login = login(root.path());
        let outside = root.path().join("outside");
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("auth.json"), r#"{"token": "outside"}"#).unwrap();

        let lent = login.lend(root.path()).unwrap();
        fs::remove_dir_all(login.folder.join(".agent")).unwrap();
        symlink(&outside, login.folder.join(".agent")).unwrap();
        drop(lent);
        let _lent = login.lend(root.path()).unwrap();
        assert_eq!(
            fs::read_to_string(login.folder.join(NAME)).unwrap(),
            r#"{"token": "first"}"#
        );
        assert_eq!(
            fs::read_to_string(outside.join("auth.json")).unwrap(),
            r#"{"token": "outside"}"#
        );
    }
}
