//! Guesses a repository's `verify` command, for a person to confirm.

use std::path::Path;

use super::files;

const MAX_FILE_BYTES: u64 = 1024 * 1024;
const GRADLE_FILES: [&str; 4] = [
    "build.gradle",
    "build.gradle.kts",
    "settings.gradle",
    "settings.gradle.kts",
];
const PYTHON_SETTINGS_FILES: [&str; 5] = [
    "pyproject.toml",
    "setup.cfg",
    "tox.ini",
    "requirements.txt",
    "requirements-dev.txt",
];
const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

/// The command that runs a repository's tests, judged from the files at its top. It runs nothing.
pub fn detect_verify_command(repository: &Path) -> Option<String> {
    let root = RepositoryRoot(repository);
    let command = if root.has("Cargo.toml") {
        "cargo test"
    } else if root.has("go.mod") {
        "go test ./..."
    } else if root.has("pom.xml") {
        if root.has("mvnw") {
            "./mvnw -B test"
        } else {
            "mvn -B test"
        }
    } else if GRADLE_FILES.iter().any(|name| root.has(name)) {
        if root.has("gradlew") {
            "./gradlew test"
        } else {
            "gradle test"
        }
    } else if let Some(command) = root.node_command() {
        command
    } else if root.uses_pytest() {
        // As a module, pytest can import from the top folder.
        if root.has("uv.lock") {
            "uv run pytest"
        } else {
            "python3 -m pytest"
        }
    } else if root.has_make_test_rule() {
        "make test"
    } else {
        return None;
    };
    Some(command.into())
}

struct RepositoryRoot<'a>(&'a Path);

impl RepositoryRoot<'_> {
    fn has(&self, name: &str) -> bool {
        self.0.join(name).is_file()
    }

    /// Empty for what is missing, unreadable or not a regular file.
    fn read(&self, name: &str) -> String {
        if !self.has(name) {
            return String::new();
        }
        let bytes = files::read_at_most(&self.0.join(name), MAX_FILE_BYTES).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        text.trim_start_matches('\u{feff}').into()
    }

    /// A fresh worktree has no `node_modules`, so the command installs what the tests need.
    fn node_command(&self) -> Option<&'static str> {
        let package: serde_json::Value = serde_json::from_str(&self.read("package.json")).ok()?;
        let script = package["scripts"]["test"].as_str()?;
        // `npm init` writes a script that only fails.
        if script.trim().is_empty() || script.contains("no test specified") {
            return None;
        }

        let has_dependencies = ["dependencies", "devDependencies"]
            .into_iter()
            .filter_map(|key| package[key].as_object())
            .any(|packages| !packages.is_empty());
        let command = if self.has("pnpm-lock.yaml") {
            "pnpm install --frozen-lockfile && pnpm test"
        } else if self.has("yarn.lock") {
            "yarn install --frozen-lockfile && yarn test"
        } else if !has_dependencies {
            "npm test"
        } else if self.has("package-lock.json") {
            "npm ci && npm test"
        } else {
            "npm install --no-package-lock && npm test"
        };
        Some(command)
    }

    fn uses_pytest(&self) -> bool {
        let mentions_pytest = |name| self.read(name).contains("pytest");
        self.has("pytest.ini")
            || self.has("conftest.py")
            || PYTHON_SETTINGS_FILES.into_iter().any(mentions_pytest)
            || self.has_python_test_file()
    }

    fn has_python_test_file(&self) -> bool {
        ["", "tests", "test"]
            .into_iter()
            .flat_map(|folder| files::list_folder(&self.0.join(folder)))
            .map(|file| files::name_of(&file))
            .any(|name| name.starts_with("test_") && name.ends_with(".py"))
    }

    fn has_make_test_rule(&self) -> bool {
        MAKEFILES
            .iter()
            .any(|name| self.read(name).lines().any(is_test_rule))
    }
}

/// Whether a line of a makefile begins the rule for the target `test`.
fn is_test_rule(line: &str) -> bool {
    let (targets, rest) = line.split_once(':').unwrap_or_default();
    let is_recipe_or_comment = line.starts_with(['\t', '#']);
    let is_assignment = targets.contains('=') || rest.starts_with('=');
    if is_recipe_or_comment || is_assignment {
        return false;
    }
    targets.split_whitespace().any(|target| target == "test")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_files_at_the_top_choose_the_command() {
        let tested = ("package.json", r#"{"scripts": {"test": "node --test"}}"#);
        let with_packages = (
            "package.json",
            r#"{"scripts": {"test": "jest"}, "devDependencies": {"jest": "29"}}"#,
        );
        let untested = (
            "package.json",
            r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#,
        );
        let cases = [
            (vec![], None),
            (vec![("Cargo.toml", ""), tested], Some("cargo test")),
            (vec![("go.mod", "")], Some("go test ./...")),
            (vec![("pom.xml", "")], Some("mvn -B test")),
            (
                vec![("build.gradle.kts", ""), ("gradlew", "")],
                Some("./gradlew test"),
            ),
            (vec![tested], Some("npm test")),
            (
                vec![with_packages, ("package-lock.json", "")],
                Some("npm ci && npm test"),
            ),
            (
                vec![with_packages, ("pnpm-lock.yaml", "")],
                Some("pnpm install --frozen-lockfile && pnpm test"),
            ),
            (vec![untested], None),
            (vec![("package.json", "[not json")], None),
            (
                vec![untested, ("test_app.py", "")],
                Some("python3 -m pytest"),
            ),
            (
                vec![("Makefile", "all:\n\tcc a.c\ncheck test: all\n")],
                Some("make test"),
            ),
            (
                vec![("Makefile", ".PHONY: test\ntest := 1\n# test: no\n")],
                None,
            ),
        ];
        for (files, expected) in cases {
            let folder = tempfile::tempdir().unwrap();
            for (name, text) in &files {
                std::fs::write(folder.path().join(name), text).unwrap();
            }
            assert_eq!(
                detect_verify_command(folder.path()).as_deref(),
                expected,
                "{files:?}"
            );
        }
    }
}
