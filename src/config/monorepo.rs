//! A project that is one folder of a repository. Its settings are written as seen from that folder,
//! and are turned here into paths from the repository's top.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const MANIFESTS: &str = "package.json pyproject.toml setup.py Cargo.toml go.mod pom.xml \
                         build.gradle build.gradle.kts";

/// Splits a canonical `path` into the top of its repository and the folder below that. A folder
/// that no repository tracks is a top of its own.
pub fn split(path: &Path, user_home: Option<&Path>) -> (PathBuf, PathBuf) {
    if let Some(top) = path.ancestors().find(|folder| folder.join(".git").exists())
        && let Ok(folder) = path.strip_prefix(top)
        // Some people keep their whole home in git.
        && !user_home.is_some_and(|home| home.starts_with(top))
        && top != path
        && is_tracked(path)
    {
        return (top.into(), folder.into());
    }
    (path.into(), PathBuf::new())
}

/// The project that somebody who works in `folder` probably means: that folder if it is a package
/// of its own, and otherwise its repository. `None` for one that holds the user's whole home.
pub fn project_around(folder: &Path, user_home: Option<&Path>) -> Option<PathBuf> {
    let top = folder.ancestors().find(|top| top.join(".git").exists())?;
    if user_home.is_some_and(|home| home.starts_with(top)) {
        return None;
    }
    let is_package = MANIFESTS.split(' ').any(|name| folder.join(name).is_file());
    if is_package && is_tracked(folder) {
        return Some(folder.into());
    }
    Some(top.into())
}

fn is_tracked(folder: &Path) -> bool {
    let status = Command::new("git")
        .args(["rev-parse", "-q", "--verify", "HEAD:./"])
        .current_dir(folder)
        .env_remove("GIT_DIR")
        .env_remove("GIT_WORK_TREE")
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status();
    status.is_ok_and(|status| status.success())
}

pub(super) fn paths_from_top(folder: &Path, paths: Vec<String>) -> Vec<String> {
    let joined = paths.iter().map(|path| folder.join(path));
    joined.map(|path| path.display().to_string()).collect()
}

/// Each name in `folder` and in every folder above it, where a workspace keeps what its members
/// share.
pub(super) fn in_each_parent(folder: &Path, names: Vec<String>) -> Vec<String> {
    folder
        .ancestors()
        .flat_map(|parent| paths_from_top(parent, names.clone()))
        .collect()
}

/// A bare name matches in any folder, and stays as it is.
pub(super) fn patterns_from_top(folder: &Path, patterns: Vec<String>) -> Vec<String> {
    if folder.as_os_str().is_empty() {
        return patterns;
    }
    let folder = globset::escape(&folder.to_string_lossy());
    let mut moved = Vec::new();
    for pattern in patterns {
        let path = pattern.trim_start_matches("./");
        if path.trim_end_matches('/').contains('/') {
            moved.push(format!("{folder}/{}", path.trim_start_matches('/')));
        } else {
            moved.push(pattern);
        }
    }
    moved
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_moved_to_the_top() {
        let list = |text: &str| text.split(' ').map(String::from).collect::<Vec<_>>();
        let folder = Path::new("apps/web");
        assert_eq!(
            in_each_parent(folder, list("node_modules")),
            list("apps/web/node_modules apps/node_modules node_modules")
        );
        assert_eq!(
            patterns_from_top(folder, list("tests/ src/auth/** /e2e")),
            list("tests/ apps/web/src/auth/** apps/web/e2e")
        );
        assert_eq!(in_each_parent(Path::new(""), list("a b")), list("a b"));
    }
}
