//! One command's private home and temporary folder. The gateway plans them, and the reaper creates
//! and removes them, so a crash of the gateway leaves none behind.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

use super::host::Host;
use super::login::{LoginCopy, LoginSync};
use crate::base::{lock, random, remove_folder};

/// Where the folders will be, and what to put in the home. Nothing exists until [`Self::create`].
#[derive(Serialize, Deserialize)]
pub struct Scratch {
    pub root: PathBuf,
    /// Names in the home, with their text.
    files: Vec<(PathBuf, String)>,
    /// Names in the home, with their targets.
    links: Vec<(PathBuf, PathBuf)>,
    /// A coding agent's login, which is copied for as long as the rest exists.
    pub login: Option<Box<LoginCopy>>,
    #[serde(skip)]
    login_sync: Mutex<Option<LoginSync>>,
    /// The command's package cache. The reaper holds a shared lock on it until it exits, so that
    /// whoever cleans the cache can wait for a stopped command to be dead.
    pub cache: Option<PathBuf>,
    #[serde(skip)]
    cache_lock: Mutex<Option<File>>,
}

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let root = std::env::temp_dir()
            .canonicalize()?
            .join(format!("botfleet-{}", random::id()));
        Ok(Self {
            root,
            files: Vec::new(),
            links: Vec::new(),
            login: None,
            login_sync: Mutex::default(),
            cache: None,
            cache_lock: Mutex::default(),
        })
    }

    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    pub fn temp(&self) -> PathBuf {
        self.root.join("tmp")
    }

    pub fn add_files(&mut self, files: Vec<(PathBuf, String)>) {
        self.files.extend(files);
    }

    /// Makes those of `files` that are in the user's home appear under the same names in this home,
    /// where programs look for them.
    pub fn add_credential_links(&mut self, host: &Host, files: &[PathBuf]) {
        let Some(user_home) = host.user_home() else {
            return;
        };
        for file in files {
            if let Ok(name) = file.strip_prefix(&user_home) {
                self.add_link(name, file);
            }
        }
    }

    pub fn add_link(&mut self, name: &Path, target: &Path) {
        self.links.push((name.into(), target.into()));
    }

    pub fn create(&self) -> io::Result<()> {
        if let Some(cache) = &self.cache
            && let Ok(folder) = File::open(cache)
        {
            // The gateway holds the lock alone while it writes where the command could.
            if let Err(TryLockError::WouldBlock) = folder.try_lock_shared() {
                return Err(io::Error::other("its folder is being prepared; try again"));
            }
            *lock(&self.cache_lock) = Some(folder);
        }
        for folder in [self.root.clone(), self.home(), self.temp()] {
            DirBuilder::new().mode(0o700).create(folder)?;
        }
        let home = Dir::open_ambient_dir(self.home(), cap_std::ambient_authority())?;
        let make_parent = |name: &Path| home.create_dir_all(name.parent().unwrap_or(name));
        for (name, text) in &self.files {
            make_parent(name).and_then(|()| home.write(name, text))?;
        }
        for (name, target) in &self.links {
            // A link replaces the filtered copy of a settings file. Inside a folder that is itself
            // linked, both steps fail, and neither is needed.
            let _ = home
                .remove_file(name)
                .or_else(|_| home.remove_dir_all(name));
            let _ = make_parent(name).and_then(|()| home.symlink_contents(target, name));
        }
        if let Some(login) = &self.login {
            *lock(&self.login_sync) = Some(login.install(&self.home())?);
        }
        Ok(())
    }

    pub fn remove(&self) {
        // This syncs the login one last time, and removes its copy.
        drop(lock(&self.login_sync).take());
        let _ = remove_folder(&self.root);
    }
}
