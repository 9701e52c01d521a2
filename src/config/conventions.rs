//! The files in which a repository tells coding agents how to work in it.

use std::path::Path;

use super::{Project, files};

/// Of these, the first that a folder has counts.
pub const CONVENTION_FILES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const CONTRIBUTING_FILES: [&str; 4] = [
    "CONTRIBUTING.md",
    ".github/CONTRIBUTING.md",
    "docs/CONTRIBUTING.md",
    "CONTRIBUTING.rst",
];

/// One file of conventions.
#[derive(Debug, PartialEq)]
pub struct Conventions {
    /// From the top of the repository.
    pub path: String,
    pub text: String,
}

impl Project {
    /// Those of the repository's top and of each folder down to the project's. They are read
    /// afresh, since the project changes while the gateway runs.
    pub fn read_conventions(&self) -> Vec<Conventions> {
        let mut found = Vec::new();
        for folder in self.folder.ancestors() {
            let mut paths = CONVENTION_FILES.iter().map(|name| folder.join(name));
            if let Some(conventions) = paths.find_map(|path| self.read_conventions_at(&path)) {
                found.insert(0, conventions);
            }
        }
        found
    }

    fn read_conventions_at(&self, path: &Path) -> Option<Conventions> {
        let target = self.path.join(path).canonicalize().ok()?;
        // A link in a repository may point anywhere, such as at the user's keys or the project's
        // `.env`.
        let is_markdown = target.is_file() && target.extension().unwrap_or_default() == "md";
        if !target.starts_with(&self.path) || !is_markdown {
            return None;
        }
        match files::read_prose(&target) {
            Ok(text) => Some(Conventions {
                path: path.display().to_string(),
                text,
            }),
            Err(error) => {
                tracing::warn!("{error}");
                None
            }
        }
    }

    /// The path of the guide for contributors that is nearest to the project.
    pub fn contributing_guide(&self) -> Option<String> {
        for folder in self.folder.ancestors() {
            for name in CONTRIBUTING_FILES {
                let path = folder.join(name);
                if self.path.join(&path).is_file() {
                    return Some(path.display().to_string());
                }
            }
        }
        None
    }
}
