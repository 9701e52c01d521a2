//! A guess at a repository's `verify` command, for a person to confirm.

use std::fs::File;
use std::io::Read;
use std::path::Path;

const MAX_BYTES: u64 = 1024 * 1024;

/// The command that runs a repository's tests, judged from the files at its top. It runs nothing.
pub fn propose_verify(repository: &Path) -> Option<String> {
    let top = Top(repository);
    let by_manifest = |manifest, command| top.has(&[manifest]).then_some(command);
    by_manifest("Cargo.toml", "cargo test")
        .or_else(|| by_manifest("go.mod", "go test ./..."))
        .or_else(|| {
            by_manifest(
                "pom.xml",
                if top.has(&["mvnw"]) {
                    "./mvnw -B test"
                } else {
                    "mvn -B test"
                },
            )
        })
        .or_else(|| top.gradle())
        .or_else(|| top.node())
        .or_else(|| top.pytest())
        .or_else(|| top.make())
        .map(String::from)
}

struct Top<'a>(&'a Path);

impl Top<'_> {
    fn has(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.0.join(name).is_file())
    }

    /// Empty for what is missing or no plain file.
    fn text(&self, name: &str) -> String {
        let mut bytes = Vec::new();
        let read = self.has(&[name]).then(|| {
            File::open(self.0.join(name))?
                .take(MAX_BYTES)
                .read_to_end(&mut bytes)
        });
        match read {
            Some(Ok(_)) => String::from_utf8_lossy(&bytes)
                .trim_start_matches('\u{feff}')
                .into(),
            _ => String::new(),
        }
    }

    fn gradle(&self) -> Option<&'static str> {
        let command = if self.has(&["gradlew"]) {
            "./gradlew test"
        } else {
            "gradle test"
        };
        self.has(&[
            "build.gradle",
            "build.gradle.kts",
            "settings.gradle",
            "settings.gradle.kts",
        ])
        .then_some(command)
    }

    /// A fresh worktree has no `node_modules`, so the command installs what the tests need.
    fn node(&self) -> Option<&'static str> {
        let package: serde_json::Value = serde_json::from_str(&self.text("package.json")).ok()?;
        // `npm init` writes a script that only fails.
        let is_real =
            |script: &&str| !script.trim().is_empty() && !script.contains("no test specified");
        package["scripts"]["test"].as_str().filter(is_real)?;
        let lists = |key| {
            package[key]
                .as_object()
                .is_some_and(|packages| !packages.is_empty())
        };
        Some(if self.has(&["pnpm-lock.yaml"]) {
            "pnpm install --frozen-lockfile && pnpm test"
        } else if self.has(&["yarn.lock"]) {
            "yarn install --frozen-lockfile && yarn test"
        } else if !["dependencies", "devDependencies"].into_iter().any(lists) {
            "npm test"
        } else if self.has(&["package-lock.json"]) {
            "npm ci && npm test"
        } else {
            "npm install --no-package-lock && npm test"
        })
    }

    fn pytest(&self) -> Option<&'static str> {
        let settings = [
            "pyproject.toml",
            "setup.cfg",
            "tox.ini",
            "requirements.txt",
            "requirements-dev.txt",
        ];
        let names = ["", "tests", "test"]
            .into_iter()
            .flat_map(|folder| self.0.join(folder).read_dir())
            .flatten();
        let mut names = names
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        let is_used = self.has(&["pytest.ini", "conftest.py"])
            || settings
                .iter()
                .any(|name| self.text(name).contains("pytest"))
            || names.any(|name| name.starts_with("test_") && name.ends_with(".py"));
        // As a module, pytest can import from the top folder.
        is_used.then(|| {
            if self.has(&["uv.lock"]) {
                "uv run pytest"
            } else {
                "python3 -m pytest"
            }
        })
    }

    fn make(&self) -> Option<&'static str> {
        let is_rule = |line: &str| {
            let (targets, rest) = line.split_once(':').unwrap_or_default();
            let is_other =
                line.starts_with(['\t', '#']) || targets.contains('=') || rest.starts_with('=');
            !is_other && targets.split_whitespace().any(|target| target == "test")
        };
        let has_rule = |name: &&str| self.text(name).lines().any(is_rule);
        ["GNUmakefile", "makefile", "Makefile"]
            .iter()
            .any(has_rule)
            .then_some("make test")
    }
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
        for (files, expected) in [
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
        ] {
            let folder = tempfile::tempdir().unwrap();
            files
                .iter()
                .for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
            assert_eq!(
                propose_verify(folder.path()).as_deref(),
                expected,
                "{files:?}"
            );
        }
    }
}
