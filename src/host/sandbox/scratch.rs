//! One command's private home and temporary folder. The supervisor makes and removes them, so a
//! crash leaves none.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

use super::host::Host;
use super::login::{Lent, Login};
use crate::base::{lock, random, remove_folder};

#[derive(Serialize, Deserialize)]
pub struct Scratch {
    pub root: PathBuf,
    /// Names in the home, with their text.
    files: Vec<(PathBuf, String)>,
    /// Names in the home, with their targets.
    links: Vec<(PathBuf, PathBuf)>,
    /// A coding agent's login, which is copied for as long as the rest exists.
    pub login: Option<Box<Login>>,
    #[serde(skip)]
    lent: Mutex<Option<Lent>>,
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
            lent: Mutex::default(),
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

    /// Has what is lent from the user's home appear under the same name, where programs look for
    /// it.
    pub fn link(&mut self, host: &Host, lent: &[PathBuf]) {
        let Some(home) = host.user_home() else { return };
        let named = lent
            .iter()
            .filter_map(|file| Some((file.strip_prefix(&home).ok()?.to_owned(), file.clone())));
        self.links.extend(named);
    }

    pub fn link_as(&mut self, name: &Path, target: &Path) {
        self.links.push((name.into(), target.into()));
    }

    pub fn create(&self) -> io::Result<()> {
        for folder in [self.root.clone(), self.home(), self.temp()] {
            DirBuilder::new().mode(0o700).create(folder)?;
        }
        let home = Dir::open_ambient_dir(self.home(), cap_std::ambient_authority())?;
        let make_parent = |name: &Path| home.create_dir_all(name.parent().unwrap_or(name));
        for (name, text) in &self.files {
            make_parent(name).and_then(|()| home.write(name, text))?;
        }
        for (name, target) in &self.links {
            // It replaces a filtered copy. Inside a folder that is lent too this fails, and is not
            // needed.
            let _ = home
                .remove_file(name)
                .or_else(|_| home.remove_dir_all(name));
            let _ = make_parent(name).and_then(|()| home.symlink_contents(target, name));
        }
        if let Some(login) = &self.login {
            *lock(&self.lent) = Some(login.lend(&self.home())?);
        }
        Ok(())
    }

    pub fn remove(&self) {
        drop(lock(&self.lent).take());
        let _ = remove_folder(&self.root);
    }
}
