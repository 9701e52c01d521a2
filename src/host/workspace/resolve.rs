//! Resolves a path that a model wrote to a location that it may read or write.
//!
//! Links are resolved here, so that the real target is what gets checked. Opening the location
//! afterwards follows no link.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, Metadata};

use super::nofollow::{self, FolderId};
use super::{WORK_FOLDER, Workspace, create_private_folder};
use crate::base::text::truncate_end;

const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 1024;
/// How much of an unusable path an error message quotes.
const MAX_QUOTED_PATH_CHARS: usize = 60;
const MAX_SUGGESTIONS: usize = 3;
/// A name is suggested if its Jaro-Winkler similarity to the missing one is above this.
const SUGGESTION_THRESHOLD: f64 = 0.85;
/// The workspace's position in [`Roots::all`].
const WORKSPACE_INDEX: usize = 0;

/// The workspace or a readable folder, opened.
struct Root {
    /// The path by which the bot knows it.
    shown_path: PathBuf,
    /// The path with the owner's links resolved, as `pwd -P` shows it.
    real_path: PathBuf,
    handle: Dir,
}

/// All the folders that a bot may use.
pub struct Roots {
    /// The workspace first, then each readable folder that exists.
    all: Vec<Root>,
    /// The home and its `data/`, which a project may happen to contain.
    pub forbidden: Vec<FolderId>,
}

/// A path inside one of the [`Roots`]. It need not exist.
pub struct Location<'a> {
    roots: &'a Roots,
    root_index: usize,
    /// Relative to the root, without links, `.` or `..`.
    pub path: PathBuf,
}

impl Workspace {
    pub(super) fn open_roots(&self) -> Result<Roots, String> {
        let handle = self.open_root()?;
        let work = self.home.join(WORK_FOLDER);
        let real_work = work.canonicalize().unwrap_or(work);
        let forbidden: Vec<_> = [&self.home, &self.home.join("data")]
            .into_iter()
            .filter_map(|path| id_of(&open_trusted(path)?))
            .collect();

        let mut all = vec![Root {
            shown_path: self.root.clone(),
            real_path: real_work.join(&self.name),
            handle,
        }];
        for path in &self.readable {
            if let Some(root) = self.open_readable(path, &real_work, &forbidden) {
                all.push(root);
            }
        }
        Ok(Roots { all, forbidden })
    }

    /// Returns `None` if the folder is missing or forbidden.
    fn open_readable(&self, path: &Path, real_work: &Path, forbidden: &[FolderId]) -> Option<Root> {
        if let Some(mirror) = self.mirror_at(path) {
            // Paths are checked as the project's, and opened in the mirror.
            create_private_folder(&mirror.files_folder()).ok()?;
            return Some(Root {
                shown_path: mirror.project().into(),
                real_path: mirror.project().into(),
                handle: open_trusted(&mirror.files_folder())?,
            });
        }

        let root = match path.strip_prefix(self.home.join(WORK_FOLDER)) {
            // This is another workspace, so a bot may have put a link on the way to it.
            Ok(name) => {
                let work = self.open_work_folder().ok()?;
                Root {
                    shown_path: path.into(),
                    real_path: real_work.join(name),
                    handle: nofollow::open_folder_at(&work, name, &[]).ok()?,
                }
            }
            Err(_) => Root {
                shown_path: path.into(),
                real_path: path.canonicalize().ok()?,
                handle: open_trusted(path)?,
            },
        };
        if forbidden.contains(&id_of(&root.handle)?) {
            return None;
        }
        Some(root)
    }
}

/// Opens a folder whose path no bot controls, following links.
fn open_trusted(path: &Path) -> Option<Dir> {
    Dir::open_ambient_dir(path, ambient_authority()).ok()
}

fn id_of(folder: &Dir) -> Option<FolderId> {
    let metadata = folder.dir_metadata().ok()?;
    Some(nofollow::folder_id(&metadata))
}

impl Roots {
    /// The location of each root itself.
    pub fn top_folders(&self) -> impl Iterator<Item = Location<'_>> {
        (0..self.all.len()).map(|root_index| Location {
            roots: self,
            root_index,
            path: PathBuf::new(),
        })
    }

    /// Finds something that exists: in the workspace, or else in the first readable folder that has
    /// it.
    pub fn resolve_for_reading(&self, path: &str) -> Result<(Location<'_>, Metadata), String> {
        let Some(first) = self.resolve(WORKSPACE_INDEX, path)? else {
            return Err(self.unreadable_message(path));
        };
        // A relative path is tried in each readable folder too.
        let root_count = if Path::new(path).is_relative() {
            self.all.len()
        } else {
            1
        };
        let others = (1..root_count).filter_map(|index| self.resolve(index, path).ok()?);

        let mut suggestions = Vec::new();
        for location in std::iter::once(first).chain(others) {
            match location.metadata() {
                Ok(metadata) => return Ok((location, metadata)),
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    suggestions.extend(location.suggestions());
                }
                Err(error) => {
                    return Err(format!("Cannot read {path}: {error}. Choose another path."));
                }
            }
        }

        if suggestions.is_empty() {
            return Err(format!(
                "{path} does not exist. Read its folder, or use search_files with a glob, to see \
                 what does."
            ));
        }
        suggestions.truncate(MAX_SUGGESTIONS);
        let suggestions = suggestions.join(" or ");
        Err(format!(
            "{path} does not exist. Did you mean {suggestions}?"
        ))
    }

    pub fn resolve_for_writing(&self, path: &str) -> Result<Location<'_>, String> {
        let workspace = self.all[WORKSPACE_INDEX].shown_path.display();
        match self.resolve(WORKSPACE_INDEX, path)? {
            Some(location) if location.is_in_workspace() => Ok(location),
            Some(_) => Err(self.read_only_message(path)),
            None => Err(format!(
                "{path} is, or links to, a place outside your workspace. Write under {workspace} \
                 instead."
            )),
        }
    }

    fn unreadable_message(&self, path: &str) -> String {
        let folders: Vec<_> = self
            .all
            .iter()
            .map(|root| root.shown_path.display().to_string())
            .collect();
        format!(
            "{path} is, or links to, a place outside what you may read. Use {}.",
            folders.join(" or ")
        )
    }

    pub fn read_only_message(&self, path: &str) -> String {
        format!(
            "{path} is outside your workspace, and read-only: a project changes only in a task's \
             worktree. Work on a copy under {}, or propose the change.",
            self.all[WORKSPACE_INDEX].shown_path.display()
        )
    }

    /// Follows `path` from the root at `start_index`. Returns `None` if it leads outside every
    /// root. Nothing out there is looked at, not even a link.
    fn resolve(&self, start_index: usize, path: &str) -> Result<Option<Location<'_>>, String> {
        check_syntax(path)?;

        let mut current = self.all[start_index].real_path.clone();
        let mut remaining = reversed_components(Path::new(path));
        let mut links_followed = 0;
        while let Some(name) = remaining.pop() {
            if name == "." {
                continue;
            }
            if name == ".." {
                current.pop();
                continue;
            }

            current.push(name);
            if let Some(root) = self.all.iter().find(|root| root.shown_path == current) {
                current.clone_from(&root.real_path);
            } else if let Some(location) = self.locate(&current)
                && let Some(target) = location.link_target()
            {
                links_followed += 1;
                if links_followed > MAX_LINKS {
                    return Err(format!(
                        "{path} is a loop of links. Give the path of the file itself."
                    ));
                }
                current.pop();
                remaining.extend(reversed_components(&target));
            }
        }
        Ok(self.locate(&current))
    }

    /// Locates `real_path` in the workspace if that contains it, or else in the innermost root.
    fn locate(&self, real_path: &Path) -> Option<Location<'_>> {
        let candidates = self.all.iter().enumerate().filter_map(|(index, root)| {
            Some(Location {
                roots: self,
                root_index: index,
                path: real_path.strip_prefix(&root.real_path).ok()?.into(),
            })
        });
        candidates
            .min_by_key(|location| (!location.is_in_workspace(), location.path.iter().count()))
    }
}

fn check_syntax(path: &str) -> Result<(), String> {
    if path.contains('\0') || path.len() > MAX_PATH_BYTES {
        return Err(format!(
            "{:?} is not a usable path. Give a short one, like notes/plan.md.",
            truncate_end(path, MAX_QUOTED_PATH_CHARS)
        ));
    }
    if path == "~" || path.starts_with("~/") {
        return Err(format!(
            "{path}: `~` is not expanded. Give a path relative to your workspace."
        ));
    }
    Ok(())
}

fn reversed_components(path: &Path) -> Vec<OsString> {
    path.iter().rev().map(OsString::from).collect()
}

impl Location<'_> {
    pub fn is_in_workspace(&self) -> bool {
        self.root_index == WORKSPACE_INDEX
    }

    pub fn root(&self) -> &Dir {
        &self.roots.all[self.root_index].handle
    }

    pub fn root_id(&self) -> Option<FolderId> {
        id_of(self.root())
    }

    /// The path to show to the model: relative in the workspace, and absolute elsewhere.
    pub fn shown_path(&self) -> String {
        self.shown_path_of(&self.path)
    }

    /// Like [`Self::shown_path`], for another path below the same root.
    pub fn shown_path_of(&self, path: &Path) -> String {
        if !self.is_in_workspace() {
            let root = &self.roots.all[self.root_index];
            root.shown_path.join(path).display().to_string()
        } else if path.as_os_str().is_empty() {
            ".".into()
        } else {
            path.display().to_string()
        }
    }

    pub fn open_folder(&self) -> io::Result<Dir> {
        self.open_folder_at(&self.path)
    }

    pub fn open_file(&self) -> io::Result<File> {
        nofollow::open_file_at(self.root(), &self.path, &self.roots.forbidden)
    }

    fn open_folder_at(&self, path: &Path) -> io::Result<Dir> {
        nofollow::open_folder_at(self.root(), path, &self.roots.forbidden)
    }

    fn metadata(&self) -> io::Result<Metadata> {
        let Ok((parent, name)) = nofollow::split_path(&self.path) else {
            return self.root().dir_metadata();
        };
        self.open_folder_at(parent)?.symlink_metadata(name)
    }

    fn link_target(&self) -> Option<PathBuf> {
        let (parent, name) = nofollow::split_path(&self.path).ok()?;
        let parent = self.open_folder_at(parent).ok()?;
        parent.read_link_contents(name).ok()
    }

    /// Existing paths whose last name resembles the first missing name in this one.
    fn suggestions(&self) -> Vec<String> {
        for path in self.path.ancestors() {
            if let Ok((parent, missing)) = nofollow::split_path(path)
                && let Ok(folder) = self.open_folder_at(parent)
            {
                return similar_names(&folder, missing)
                    .iter()
                    .map(|name| self.shown_path_of(&parent.join(name)))
                    .collect();
            }
        }
        Vec::new()
    }
}

/// The names in `folder` that most resemble `wanted`, best first.
fn similar_names(folder: &Dir, wanted: &OsStr) -> Vec<OsString> {
    let wanted = wanted.to_string_lossy().to_lowercase();
    let mut scored = Vec::new();
    for name in nofollow::list_names(folder).unwrap_or_default() {
        let score = strsim::jaro_winkler(&wanted, &name.to_string_lossy().to_lowercase());
        if score > SUGGESTION_THRESHOLD {
            scored.push((score, name));
        }
    }

    scored.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    scored.truncate(MAX_SUGGESTIONS);
    scored.into_iter().map(|(_, name)| name).collect()
}
