//! A coding agent's private copy of the user's login and settings.
//!
//! The gateway [plans](plan) the copy. The reaper makes it, keeps its tokens in sync with the
//! user's, and removes it again, so a refreshed token is not lost even if the gateway is killed.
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
use super::plan::with_path;
use crate::base::random;

/// A refresh often invalidates the old token, so the user and other tasks need the new one soon.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// The name of a link to the agent's scratch home, whose own path differs at each start.
const HOME_LINK: &str = "botfleet-home";
const MAX_CREDENTIAL_BYTES: u64 = 256 << 10;

/// What to copy, and where to.
#[derive(Serialize, Deserialize)]
pub struct LoginCopy {
    /// The agent can write here, so nothing in it is trusted. All names below are relative to it.
    folder: PathBuf,
    /// These are created even if nothing is copied into them.
    folders: Vec<PathBuf>,
    files: Vec<CopiedFile>,
    /// Removed before the copy is made, and when the agent has ended.
    cleared: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct CopiedFile {
    name: PathBuf,
    source: PathBuf,
    /// If set, this is written instead of the source's content.
    edited: Option<String>,
}

/// The thread that keeps a copy's tokens in sync. Dropping it syncs once more and removes the copy.
pub struct LoginSync {
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

/// A copied file that holds tokens.
struct CredentialFile {
    name: PathBuf,
    source: PathBuf,
    /// What the user's file held when it was last seen.
    last_seen: Vec<u8>,
}

impl LoginCopy {
    /// The agent's home folder, by a path that is the same at each start. Agents store the full
    /// paths of their sessions.
    pub fn home(&self) -> PathBuf {
        self.folder.join(HOME_LINK)
    }

    /// Makes the copy, and starts to sync its tokens. `home` is the agent's scratch home.
    pub fn install(&self, home: &Path) -> io::Result<LoginSync> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.folder)
            .map_err(with_path(&self.folder))?;
        // The reaper of the last start may still be cleaning up.
        let lock = lock(&self.folder)?;
        let folder = Dir::open_ambient_dir(&self.folder, cap_std::ambient_authority())?;
        remove_all(&folder, &self.cleared);
        remove_all(&folder, &[HOME_LINK.into()]);
        folder.symlink_contents(home, HOME_LINK)?;
        let mut credentials = match self.copy_into(&folder) {
            Ok(credentials) => credentials,
            Err(error) => {
                remove_all(&folder, &self.cleared);
                return Err(error);
            }
        };

        let cleared = self.cleared.clone();
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().spawn(move || {
            let mut is_running = true;
            while is_running {
                is_running = stopped.recv_timeout(SYNC_INTERVAL) == Err(RecvTimeoutError::Timeout);
                for credential in &mut credentials {
                    // A failure is tried again in the next round.
                    let _ = credential.sync(&folder);
                }
            }
            remove_all(&folder, &cleared);
            drop(lock);
        })?;
        Ok(LoginSync {
            stop,
            thread: Some(thread),
        })
    }

    /// Returns those of the copied files that hold tokens.
    fn copy_into(&self, folder: &Dir) -> io::Result<Vec<CredentialFile>> {
        for name in &self.folders {
            create_folders(folder, name).map_err(with_path(name))?;
        }

        let mut credentials = Vec::new();
        for file in &self.files {
            let CopiedFile { name, source, .. } = file;
            let bytes = match &file.edited {
                Some(text) => text.clone().into_bytes(),
                None => fs::read(source).map_err(with_path(source))?,
            };
            let metadata = source.metadata().map_err(with_path(source))?;
            let is_program = metadata.permissions().mode() & 0o111 != 0;
            let mode = if is_program { 0o700 } else { 0o600 };
            write_atomically(folder, name, &bytes, mode).map_err(with_path(name))?;

            if refresh::is_credential(name) && !bytes.starts_with(b"#!") {
                credentials.push(CredentialFile {
                    name: name.clone(),
                    source: source.clone(),
                    last_seen: bytes,
                });
            }
        }
        Ok(credentials)
    }
}

impl Drop for LoginSync {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

impl CredentialFile {
    /// Carries a change in either file over to the other. If both have changed, the user's file
    /// wins. A file that the user has removed does not come back.
    fn sync(&mut self, folder: &Dir) -> io::Result<()> {
        let user_bytes = fs::read(&self.source)?;
        if user_bytes != self.last_seen {
            write_atomically(folder, &self.name, &user_bytes, 0o600)?;
            self.last_seen = user_bytes;
            return Ok(());
        }

        let agent_bytes = read_untrusted(folder, &self.name)?;
        if let Some(renewed) = refresh::merge(&self.name, &user_bytes, &agent_bytes) {
            replace_user_file(&self.source, &renewed)?;
            self.last_seen = renewed;
        }
        Ok(())
    }
}

/// Blocks until the agent that used `folder` has ended, and its last tokens have been synced.
pub fn wait_for_login_sync(folder: &Path) {
    let _ = lock(folder);
}

fn lock(folder: &Path) -> io::Result<File> {
    let file = File::open(folder)?;
    file.lock()?;
    Ok(file)
}

/// Removes each file or folder, if it can. A name need not exist.
fn remove_all(folder: &Dir, names: &[PathBuf]) {
    for name in names {
        let _ = folder
            .remove_file(name)
            .or_else(|_| folder.remove_dir_all(name));
    }
}

/// Replaces any file or link that the agent has left in the place of one of the folders.
fn create_folders(folder: &Dir, name: &Path) -> io::Result<()> {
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

fn write_atomically(folder: &Dir, name: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    create_folders(folder, name.parent().unwrap_or(Path::new("")))?;
    let temporary = name.with_file_name(random::id());
    let mut file = folder.open_with(
        &temporary,
        OpenOptions::new().write(true).create_new(true).mode(mode),
    )?;
    let written = file
        .write_all(bytes)
        .and_then(|()| folder.rename(&temporary, folder, name));
    if written.is_err() {
        // The first error is the one to report.
        let _ = folder.remove_file(&temporary);
    }
    written
}

/// Reads a file that the agent may have replaced with anything.
fn read_untrusted(folder: &Dir, name: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would otherwise wait for ever.
    let flags = OFlags::NONBLOCK.bits() as i32;
    let file = folder.open_with(name, OpenOptions::new().read(true).custom_flags(flags))?;
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_CREDENTIAL_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }

    let mut bytes = Vec::new();
    file.take(MAX_CREDENTIAL_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The user's file keeps its mode, and a link to it stays a link.
fn replace_user_file(file: &Path, bytes: &[u8]) -> io::Result<()> {
    let file = file.canonicalize()?;
    let permissions: Permissions = file.metadata()?.permissions();
    let Ok(mut temporary) = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file)) else {
        return fs::write(&file, bytes);
    };
    temporary.write_all(bytes)?;
    temporary.as_file().set_permissions(permissions)?;
    temporary.as_file().sync_all()?;
    match temporary.persist(&file) {
        Ok(_) => Ok(()),
        // A file that is mounted by itself, as in a container, cannot be renamed over.
        Err(_) => fs::write(&file, bytes),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    const NAME: &str = ".agent/auth.json";

    fn login(root: &Path) -> LoginCopy {
        fs::write(root.join("auth.json"), r#"{"token": "first"}"#).unwrap();
        let file = CopiedFile {
            name: NAME.into(),
            source: root.join("auth.json"),
            edited: None,
        };
        LoginCopy {
            folder: root.join("private"),
            folders: Vec::new(),
            files: vec![file],
            cleared: vec![NAME.into()],
        }
    }

    #[test]
    fn users_newer_token_wins_and_a_logout_is_not_undone() {
        let root = tempfile::tempdir().unwrap();
        let login = login(root.path());
        let user_file = root.path().join("auth.json");
        fs::create_dir(&login.folder).unwrap();
        let folder = Dir::open_ambient_dir(&login.folder, cap_std::ambient_authority()).unwrap();
        let mut credential = login.copy_into(&folder).unwrap().remove(0);

        folder.write(NAME, r#"{"token": "agents"}"#).unwrap();
        fs::write(&user_file, r#"{"token": "users"}"#).unwrap();
        credential.sync(&folder).unwrap();
        assert_eq!(
            folder.read_to_string(NAME).unwrap(),
            r#"{"token": "users"}"#
        );
        assert_eq!(
            fs::read_to_string(&user_file).unwrap(),
            r#"{"token": "users"}"#
        );

        fs::remove_file(&user_file).unwrap();
        folder.write(NAME, r#"{"token": "agents"}"#).unwrap();
        assert!(credential.sync(&folder).is_err() && !user_file.exists());
    }

    #[test]
    fn link_in_the_copy_is_not_followed_out_of_it() {
        let root = tempfile::tempdir().unwrap();
        let login = login(root.path());
        let outside = root.path().join("outside");
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("auth.json"), r#"{"token": "outside"}"#).unwrap();

        let sync = login.install(root.path()).unwrap();
        fs::remove_dir_all(login.folder.join(".agent")).unwrap();
        symlink(&outside, login.folder.join(".agent")).unwrap();
        drop(sync);
        let _sync = login.install(root.path()).unwrap();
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
