//! From a path as a model writes it to a place that it may use.
//!
//! Links are resolved here, to judge the true target. Opening then follows none.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, Metadata};

use super::beneath::{self, Identity};
use super::{WORK, Workspace};
use crate::base::text::head;

const MAX_LINKS: usize = 40;
const LONGEST_PATH: usize = 1024;
const MAX_SUGGESTIONS: usize = 3;

struct Root {
    given: PathBuf,
    /// Without the owner's links, as `pwd -P` shows it.
    real: PathBuf,
    handle: Dir,
}

/// The workspace first, then each readable folder that exists.
pub struct Roots {
    all: Vec<Root>,
    /// The home and its `data/`, which a project may happen to contain.
    pub closed: Vec<Identity>,
}

pub struct Place<'a> {
    roots: &'a Roots,
    index: usize,
    /// Below the root, in plain names.
    pub path: PathBuf,
}

impl Workspace {
    pub(super) fn roots(&self) -> Result<Roots, String> {
        let handle = self.open()?;
        let work = self.home.join(WORK);
        let real_work = work.canonicalize().unwrap_or_else(|_| work.clone());
        let ambient = |path: &Path| Dir::open_ambient_dir(path, ambient_authority());
        let identify =
            |path: &Path| Some(beneath::identity(&ambient(path).ok()?.dir_metadata().ok()?));
        let closed: Vec<_> = [&self.home, &self.home.join("data")]
            .into_iter()
            .filter_map(|it| identify(it))
            .collect();
        let open = |given: &PathBuf| {
            if let Some(mirror) = self.mirror_at(given) {
                // Paths are judged as the project's, and opened in the mirror.
                super::make_private(&mirror.files()).ok()?;
                let project = mirror.project().to_owned();
                return Some(Root {
                    given: project.clone(),
                    real: project,
                    handle: ambient(&mirror.files()).ok()?,
                });
            }
            let (real, handle) = match given.strip_prefix(&work) {
                Ok(name) => (
                    real_work.join(name),
                    beneath::folders(&self.open_work().ok()?, name, &[]).ok()?,
                ),
                Err(_) => (given.canonicalize().ok()?, ambient(given).ok()?),
            };
            let is_closed = closed.contains(&beneath::identity(&handle.dir_metadata().ok()?));
            (!is_closed).then(|| Root {
                given: given.clone(),
                real,
                handle,
            })
        };
        let own = Root {
            given: self.root.clone(),
            real: real_work.join(&self.name),
            handle,
        };
        let all = [own]
            .into_iter()
            .chain(self.readable.iter().filter_map(open))
            .collect();
        Ok(Roots { all, closed })
    }
}

impl Roots {
    pub fn tops(&self) -> impl Iterator<Item = Place<'_>> {
        (0..self.all.len()).map(|index| Place {
            roots: self,
            index,
            path: PathBuf::new(),
        })
    }

    /// Something that exists: in the workspace, or else in the first readable folder that has it.
    pub fn for_reading(&self, path: &str) -> Result<(Place<'_>, Metadata), String> {
        let first = self.resolve(0, path)?.ok_or_else(|| {
            let folders: Vec<_> = self
                .all
                .iter()
                .map(|root| root.given.display().to_string())
                .collect();
            format!(
                "{path} is, or links to, a place outside what you may read. Use {}.",
                folders.join(" or ")
            )
        })?;
        let others = (1..self.all.len()).filter(|_| Path::new(path).is_relative());
        let mut near = Vec::new();
        for place in [first]
            .into_iter()
            .chain(others.filter_map(|index| self.resolve(index, path).ok()?))
        {
            match place.metadata() {
                Ok(metadata) => return Ok((place, metadata)),
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    near.extend(place.near_names())
                }
                Err(error) => {
                    return Err(format!("Cannot read {path}: {error}. Choose another path."));
                }
            }
        }
        near.truncate(MAX_SUGGESTIONS);
        Err(if near.is_empty() {
            format!(
                "{path} does not exist. Read its folder, or use search_files with a glob, to see \
                 what does."
            )
        } else {
            format!("{path} does not exist. Did you mean {}?", near.join(" or "))
        })
    }

    pub fn for_writing(&self, path: &str) -> Result<Place<'_>, String> {
        let own = self.all[0].given.display();
        match self.resolve(0, path)? {
            Some(place) if place.is_own() => Ok(place),
            Some(_) => Err(self.read_only(path)),
            None => Err(format!(
                "{path} is, or links to, a place outside your workspace. Write under {own} \
                 instead."
            )),
        }
    }

    pub fn read_only(&self, path: &str) -> String {
        format!(
            "{path} is outside your workspace, and read-only: a project changes only in a task's \
             worktree. Work on a copy under {}, or propose the change.",
            self.all[0].given.display()
        )
    }

    /// `None` if the path leads outside every root. Nothing out there is looked at.
    fn resolve(&self, from: usize, path: &str) -> Result<Option<Place<'_>>, String> {
        if path.contains('\0') || path.len() > LONGEST_PATH {
            return Err(format!(
                "{:?} is not a usable path. Give a short one, like notes/plan.md.",
                head(path, 60)
            ));
        }
        if path == "~" || path.starts_with("~/") {
            return Err(format!(
                "{path}: `~` is not expanded. Give a path relative to your workspace."
            ));
        }
        let reversed = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
        let (mut current, mut pending, mut links) =
            (self.all[from].real.clone(), reversed(Path::new(path)), 0);
        while let Some(name) = pending.pop() {
            if name == ".." {
                current.pop();
            } else if name != "." {
                current.push(name);
                if let Some(root) = self.all.iter().find(|root| root.given == current) {
                    current.clone_from(&root.real);
                } else if let Some(target) = self.place(&current).and_then(|place| place.link()) {
                    links += 1;
                    if links > MAX_LINKS {
                        return Err(format!(
                            "{path} is a loop of links. Give the path of the file itself."
                        ));
                    }
                    current.pop();
                    pending.extend(reversed(&target));
                }
            }
        }
        Ok(self.place(&current))
    }

    /// In the workspace if that holds it, or else in the innermost root.
    fn place(&self, real: &Path) -> Option<Place<'_>> {
        let holders = self.all.iter().enumerate();
        let holders =
            holders.filter_map(|(index, root)| Some((index, real.strip_prefix(&root.real).ok()?)));
        let (index, path) =
            holders.min_by_key(|(index, path)| (*index != 0, path.iter().count()))?;
        Some(Place {
            roots: self,
            index,
            path: path.into(),
        })
    }
}

impl Place<'_> {
    pub fn is_own(&self) -> bool {
        self.index == 0
    }

    pub fn root(&self) -> &Dir {
        &self.roots.all[self.index].handle
    }

    /// The name that finds it again: relative in the workspace, absolute elsewhere.
    pub fn shown(&self) -> String {
        self.show(&self.path)
    }

    /// The same for another path below this root.
    pub fn show(&self, path: &Path) -> String {
        match (self.is_own(), path.as_os_str().is_empty()) {
            (true, true) => ".".into(),
            (true, false) => path.display().to_string(),
            (false, _) => self.roots.all[self.index]
                .given
                .join(path)
                .display()
                .to_string(),
        }
    }

    pub fn folder(&self) -> io::Result<Dir> {
        beneath::folders(self.root(), &self.path, &self.roots.closed)
    }

    pub fn file(&self) -> io::Result<File> {
        beneath::file_at(self.root(), &self.path, &self.roots.closed)
    }

    fn metadata(&self) -> io::Result<Metadata> {
        let Ok((parent, name)) = beneath::split(&self.path) else {
            return self.root().dir_metadata();
        };
        beneath::folders(self.root(), parent, &self.roots.closed)?.symlink_metadata(name)
    }

    fn link(&self) -> Option<PathBuf> {
        let (parent, name) = beneath::split(&self.path).ok()?;
        beneath::folders(self.root(), parent, &self.roots.closed)
            .ok()?
            .read_link_contents(name)
            .ok()
    }

    /// Names like the first one in the path that is missing.
    fn near_names(&self) -> Vec<String> {
        let deepest = self.path.ancestors().find_map(|path| {
            let (parent, name) = beneath::split(path).ok()?;
            Some((
                parent,
                name,
                beneath::folders(self.root(), parent, &self.roots.closed).ok()?,
            ))
        });
        let Some((parent, typed, folder)) = deepest else {
            return Vec::new();
        };
        let typed = typed.to_string_lossy().to_lowercase();
        let score =
            |name: &OsString| strsim::jaro_winkler(&typed, &name.to_string_lossy().to_lowercase());
        let names = beneath::names(&folder).unwrap_or_default().into_iter();
        let mut near: Vec<_> = names
            .map(|name| (score(&name), name))
            .filter(|(score, _)| *score > 0.85)
            .collect();
        near.sort_by(|a, b| b.0.total_cmp(&a.0));
        near.iter()
            .take(MAX_SUGGESTIONS)
            .map(|(_, name)| self.show(&parent.join(name)))
            .collect()
    }
}
