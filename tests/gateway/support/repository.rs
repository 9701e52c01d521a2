//! A small git repository.

use std::process::Command;

use tempfile::TempDir;

/// Creates a repository with one commit, which holds `files`.
pub fn repository(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    for line in [
        "init -q -b main",
        "add .",
        "-c user.name=Lena -c user.email=lena@example.com commit -q -m first",
    ] {
        let mut git = Command::new("git");
        git.current_dir(folder.path())
            .args(line.split(' '))
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        assert!(git.status().unwrap().success(), "git {line}");
    }
    folder
}
