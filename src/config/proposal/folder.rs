//! Reads a folder of a repository as a clean checkout would have it: without what git ignores.

use std::path::{Component, Path, PathBuf};

use ignore::WalkBuilder;
use ignore::gitignore::Gitignore;

use crate::config::files;

const MAX_FILE_BYTES: u64 = 1024 * 1024;
const MAX_WALK_DEPTH: usize = 4;
const MAX_WALK_ENTRIES: usize = 5000;
/// Installed packages, which a repository may have forgotten to ignore.
const INSTALLED_FOLDERS: [&str; 3] = ["node_modules", "site-packages", "venv"];

/// The project's folder, or one of its parents within the repository.
#[derive(Clone)]
pub struct Folder {
    top: PathBuf,
    path: PathBuf,
    /// How many levels this lies above the project's folder.
    levels_up: usize,
}

impl Folder {
    pub fn new(top: &Path, project: &Path) -> Self {
        let mut path = top.to_owned();
        path.extend(project.components().filter(is_name));
        Self {
            top: top.to_owned(),
            path,
            levels_up: 0,
        }
    }

    pub fn is_project(&self) -> bool {
        self.levels_up == 0
    }

    /// The nearest folder that `is_wanted`, from this one up to the top.
    pub fn find_upwards(&self, is_wanted: impl Fn(&Self) -> bool) -> Option<Self> {
        let mut folder = self.clone();
        while !is_wanted(&folder) {
            folder = folder.parent()?;
        }
        Some(folder)
    }

    pub fn parent(&self) -> Option<Self> {
        if self.path == self.top {
            return None;
        }
        Some(Self {
            top: self.top.clone(),
            path: self.path.parent()?.to_owned(),
            levels_up: self.levels_up + 1,
        })
    }

    /// The path by which a command in the project's folder reaches `name` in this one.
    pub fn path_to(&self, name: &str) -> String {
        "../".repeat(self.levels_up) + name
    }

    /// The path from `ancestor` down to this folder.
    pub fn path_from(&self, ancestor: &Self) -> String {
        let path = self.path.strip_prefix(&ancestor.path).unwrap_or(&self.path);
        path.to_string_lossy().into_owned()
    }

    pub fn has(&self, name: &str) -> bool {
        self.path.join(name).is_file() && !self.is_ignored(name)
    }

    pub fn has_folder(&self, name: &str) -> bool {
        self.path.join(name).is_dir() && !self.is_ignored(name)
    }

    pub fn is_executable(&self, name: &str) -> bool {
        rustix::fs::access(self.path.join(name), rustix::fs::Access::EXEC_OK).is_ok()
    }

    /// Empty for what is missing, unreadable or not a regular file.
    pub fn read(&self, name: &str) -> String {
        if !self.has(name) {
            return String::new();
        }
        let bytes = files::read_at_most(&self.path.join(name), MAX_FILE_BYTES).unwrap_or_default();
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        text.into_owned()
    }

    /// `Null` for what is missing or malformed.
    pub fn read_json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(name)).unwrap_or_default()
    }

    /// The file as JSON, in which a missing key can be indexed. `Null` if it is malformed.
    pub fn read_toml(&self, name: &str) -> serde_json::Value {
        toml::from_str(&self.read(name)).unwrap_or_default()
    }

    /// The relative paths of the files in the first few levels, in order, without hidden ones.
    pub fn files(&self) -> Vec<String> {
        let walk = WalkBuilder::new(&self.path)
            .max_depth(Some(MAX_WALK_DEPTH))
            .git_global(false)
            .sort_by_file_name(Ord::cmp)
            .filter_entry(|entry| {
                !INSTALLED_FOLDERS
                    .iter()
                    .any(|name| entry.file_name() == *name)
            })
            .build();
        let mut names = Vec::new();
        for entry in walk.take(MAX_WALK_ENTRIES).flatten() {
            if entry.path().is_file()
                && let Ok(name) = entry.path().strip_prefix(&self.path)
            {
                names.push(name.to_string_lossy().into_owned());
            }
        }
        names
    }

    /// The nearest `.gitignore` that has a rule for the path decides.
    fn is_ignored(&self, name: &str) -> bool {
        let path = self.path.join(name);
        let folders = path.ancestors().skip(1);
        for folder in folders.take_while(|folder| folder.starts_with(&self.top)) {
            let file = folder.join(".gitignore");
            let is_readable =
                |meta: std::fs::Metadata| meta.is_file() && meta.len() <= MAX_FILE_BYTES;
            if !file.metadata().is_ok_and(is_readable) {
                continue;
            }
            let (rules, _) = Gitignore::new(file);
            let inner = path.strip_prefix(folder).unwrap_or(&path);
            let rule = rules.matched_path_or_any_parents(inner, path.is_dir());
            if !rule.is_none() {
                return rule.is_ignore();
            }
        }
        false
    }
}

fn is_name(part: &Component) -> bool {
    matches!(part, Component::Normal(_))
}
