//! The files of a commit that decide what its `setup` installs.

use super::diff::is_manifest_or_lock;
use super::{Repository, Result, SUBMODULE_MODE};

/// Besides the manifests that have lock files.
const NAMES: &str = "setup.py setup.cfg tox.ini environment.yml .python-version uv.toml \
                     pnpm-workspace.yaml .npmrc .yarnrc .yarnrc.yml .nvmrc .node-version \
                     .tool-versions mise.toml rust-toolchain rust-toolchain.toml go.work pom.xml \
                     settings.gradle settings.gradle.kts gradle.properties libs.versions.toml \
                     gradle-wrapper.properties maven-wrapper.properties Makefile justfile";
const ENDINGS: &str = ".csproj .fsproj .gemspec .cabal";

/// Whether the file at `path` declares or pins dependencies.
fn is_dependency_file(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let is_list = path.contains("requirements") || name.contains("constraints");
    is_manifest_or_lock(name)
        || NAMES.split(' ').any(|known| known == name)
        || ENDINGS.split(' ').any(|ending| name.ends_with(ending))
        || (is_list && (name.ends_with(".txt") || name.ends_with(".in")))
        || (path.contains("patches/") && name.ends_with(".patch"))
}

impl Repository {
    /// A text that changes with the commit's dependency files, its submodules, and the files that
    /// `commands` name, such as a script that they run.
    pub async fn describe_dependencies(&self, commit: &str, commands: &[String]) -> Result<String> {
        let commands = commands.join(" ");
        let words = commands.split(|c: char| c.is_whitespace() || "\"'=;&|<>()".contains(c));
        let named: Vec<_> = words.map(file_name).collect();

        let listing = self.git(["ls-tree", "-r", "-z", commit]).run().await?;
        let mut description = String::new();
        for entry in listing.split_terminator('\0') {
            let (header, path) = entry.split_once('\t').unwrap_or_default();
            let is_submodule = header.starts_with(SUBMODULE_MODE);
            if is_submodule || is_dependency_file(path) || named.contains(&file_name(path)) {
                description += entry;
            }
        }
        Ok(description)
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dependency_files_are_known_by_name() {
        let known = "package.json web/yarn.lock dev-requirements.txt requirements/test.in pom.xml \
                     patches/left-pad.patch App/App.csproj";
        for path in known.split(' ') {
            assert!(is_dependency_file(path), "{path}");
        }
        for path in ["src/requirements.py", "notes.txt", "tests/a.patch"] {
            assert!(!is_dependency_file(path), "{path}");
        }
    }
}
