//! A fake forge's repository, and git's smart HTTP in front of it.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use axum::http::request::Parts;
use axum::response::Response;

/// Only the gateway comes by HTTP, and so has a `REMOTE_USER`.
const UPDATE_HOOK: &str = r#"#!/bin/sh
[ -z "$REMOTE_USER" ] && exit 0
[ "$1" = refs/heads/main ] && { echo "main is protected"; exit 1; }
case $2 in *[!0]*) git merge-base --is-ancestor "$2" "$3" || { echo "a forced push"; exit 1; } ;; esac
"#;

#[derive(Clone)]
pub struct Bare(pub PathBuf);

impl Bare {
    pub fn create(path: PathBuf) -> Self {
        std::fs::create_dir_all(path.join("hooks")).unwrap();
        let hook = path.join("hooks/update");
        std::fs::write(&hook, UPDATE_HOOK).unwrap();
        std::fs::set_permissions(hook, PermissionsExt::from_mode(0o755)).unwrap();
        let bare = Self(path);
        bare.run(&["init", "-q", "--bare", "-b", "main"]).unwrap();
        bare
    }

    /// `None` if git fails.
    pub fn run(&self, arguments: &[&str]) -> Option<String> {
        let mut command = git_in(&self.0);
        command.args([
            "-c",
            "user.name=forge",
            "-c",
            "user.email=forge@example.invalid",
        ]);
        let output = command.args(arguments).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        output.status.success().then(|| text.trim_end().into())
    }

    pub fn tip(&self, branch: &str) -> Option<String> {
        self.run(&[
            "rev-parse",
            "-q",
            "--verify",
            &format!("refs/heads/{branch}"),
        ])
    }

    /// `None` if the two conflict.
    pub fn merged_tree(&self, base: &str, head: &str) -> Option<String> {
        self.run(&["merge-tree", "--write-tree", base, head])
    }

    /// `None` unless the diff shows the new file's `line`, and otherwise whether it is unchanged.
    pub fn is_context_line(&self, base: &str, head: &str, path: &str, line: u64) -> Option<bool> {
        let shows = |context: &str| {
            let patch = self.run(&["diff", context, &format!("{base}...{head}"), "--", path]);
            let patch = patch.unwrap();
            let mut headers = patch.lines().filter(|line| line.starts_with("@@"));
            headers.any(|header| {
                let range = header.split(' ').nth(2).unwrap();
                let (start, length) = range.split_once(',').unwrap_or((range, "1"));
                let start: u64 = start.parse().unwrap();
                (start..start + length.parse::<u64>().unwrap()).contains(&line)
            })
        };
        shows("-U3").then(|| !shows("-U0"))
    }

    /// `service` is what follows the repository's name in the request's path.
    pub fn serve(&self, request: &Parts, service: &str, body: &[u8]) -> Response {
        let header = |name: &str| {
            request
                .headers
                .get(name)
                .map_or("", |it| it.to_str().unwrap())
        };
        let mut backend = git_in(&self.0)
            .arg("http-backend")
            .env("GIT_PROJECT_ROOT", &self.0)
            .env("GIT_HTTP_EXPORT_ALL", "1")
            .env("REMOTE_USER", "bots")
            .env("PATH_INFO", service)
            .env("REQUEST_METHOD", request.method.as_str())
            .env("QUERY_STRING", request.uri.query().unwrap_or_default())
            .env("CONTENT_TYPE", header("content-type"))
            .env("HTTP_CONTENT_ENCODING", header("content-encoding"))
            .env("GIT_PROTOCOL", header("git-protocol"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        backend.stdin.take().unwrap().write_all(body).unwrap();
        let output = backend.wait_with_output().unwrap().stdout;

        let end = output
            .windows(4)
            .position(|bytes| bytes == b"\r\n\r\n")
            .unwrap();
        let mut response = Response::builder();
        for line in str::from_utf8(&output[..end]).unwrap().lines() {
            response = match line.split_once(": ").unwrap() {
                ("Status", status) => response.status(&status[..3]),
                (name, value) => response.header(name, value),
            };
        }
        response.body(output[end + 4..].to_vec().into()).unwrap()
    }
}

fn git_in(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command
        .current_dir(folder)
        .env("GIT_CONFIG_GLOBAL", "/dev/null");
    command
}
