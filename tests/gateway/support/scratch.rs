//! A user's folder, for subcommands that need no gateway. The home is its `.botfleet`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

/// A temporary folder that stands in for `$HOME`.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let scratch = Self(TempDir::new().unwrap());
        for (name, text) in files {
            scratch.write(name, text);
        }
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Everything beneath a folder, to tell whether it has changed.
    pub fn tree(&self, name: &str) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let all = ignore::WalkBuilder::new(self.path(name))
            .standard_filters(false)
            .build()
            .flatten();
        all.map(|entry| (entry.path().into(), fs::read(entry.path()).ok()))
            .collect()
    }

    /// A command that sees none of the real user's environment.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .env("HOME", self.0.path())
            .current_dir(self.0.path());
        command
    }

    #[track_caller]
    fn botfleet(&self, line: &str, code: i32) -> String {
        let output = self
            .command(env!("CARGO_BIN_EXE_botfleet"))
            .args(shlex::split(line).unwrap())
            .output()
            .unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "{line}: {text}");
        text
    }

    #[track_caller]
    pub fn succeeds(&self, line: &str) -> String {
        self.botfleet(line, 0)
    }

    /// Runs a subcommand that must fail without changing any file.
    #[track_caller]
    pub fn fails(&self, line: &str) -> String {
        let before = self.tree("");
        let text = self.botfleet(line, 1);
        assert!(
            self.tree("") == before,
            "{line} failed, and left changes: {text}"
        );
        text
    }

    #[track_caller]
    pub fn profile(&self, name: &str) -> Value {
        serde_json::from_str(&self.succeeds(&format!("profile show {name} --json"))).unwrap()
    }
}
