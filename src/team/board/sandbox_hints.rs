//! Says what the sandbox has kept from a project's command that failed, and how to allow it.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::config::{GENERATED_FOLDERS, Project};
use crate::host::sandbox::{CommandExit, FinishedCommand};

const MAX_ERROR_LINES: usize = 20;
const MAX_WORDS_PER_LINE: usize = 50;
const MAX_FILES_NAMED: usize = 5;

/// The files that the command has missed in `checkout`, and that the person's own checkout has.
pub fn missed_files(
    project: &Project,
    checkout: &Path,
    finished: &FinishedCommand,
) -> Vec<PathBuf> {
    static MISSING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)no such file|ENOENT|not ?found|(cannot|can't) (find|open)").unwrap()
    });
    let mut missed = Vec::new();
    if finished.exit == CommandExit::Code(0) {
        return missed;
    }
    let errors = finished
        .output
        .lines()
        .filter(|line| MISSING.is_match(line));
    for line in errors.take(MAX_ERROR_LINES) {
        let line = line.replace(&format!("{}/", checkout.display()), "/");
        let words = line.split(|c: char| c.is_whitespace() || "'\"`:,()".contains(c));
        for word in words.take(MAX_WORDS_PER_LINE) {
            let path: PathBuf = match word.strip_prefix('/') {
                Some(from_top) => from_top.into(),
                None => project.folder.join(word.trim_start_matches("./")),
            };
            let original = project.path.join(&path);
            if is_plain(&path)
                && original.is_file()
                && !checkout.join(&path).exists()
                && !missed.contains(&original)
            {
                missed.push(original);
            }
        }
    }
    missed.truncate(MAX_FILES_NAMED);
    missed
}

/// False for a path that leaves the checkout, and for one that `setup` should make.
fn is_plain(path: &Path) -> bool {
    let generated = GENERATED_FOLDERS.map(|pattern| pattern.trim_matches('/'));
    let is_special = |name| name == ".." || generated.iter().any(|folder| name == *folder);
    path.is_relative() && !path.iter().any(is_special)
}

/// What the sandbox has kept from a command, with the fix. It is empty if there is no sign of that.
pub fn explain(finished: &FinishedCommand) -> String {
    let mut text = String::new();
    if finished.exit == CommandExit::TimedOut {
        text += &format!(
            "\nIt was ended after {} s. If it does not hang, raise the project's `timeout`.",
            finished.duration.as_secs()
        );
    }
    if !finished.refused_hosts.is_empty() {
        text += &format!(
            "\nThe sandbox refused connections to {}. To allow a host, list it in the project's \
             `network`.",
            finished.refused_hosts.join(", ")
        );
    }
    if finished.exit != CommandExit::Code(0)
        && let Some(port) = refused_local_port(&finished.output)
    {
        text += &format!(
            "\nIf port {port} is a server of this machine, the sandbox hides it. To allow it, list \
             \"localhost:{port}\" in the project's `network`."
        );
    }
    if !finished.hidden_paths.is_empty() {
        let paths = finished
            .hidden_paths
            .iter()
            .map(|path| path.to_string_lossy());
        text += &format!(
            "\nThe sandbox hides {}. If that is needed, list it in the project's `read`, or in \
             `copy` if it lies in the checkout.",
            paths.collect::<Vec<_>>().join(", ")
        );
    }
    text
}

/// A connection to loopback does not pass the sandbox's proxy, so only the output tells of it.
fn refused_local_port(output: &str) -> Option<&str> {
    static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)refused|EACCES|permission denied|(failed to|n't|not) connect").unwrap()
    });
    static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)(localhost|127\.0\.0\.1)[ -~]{0,20}?(:|port[ =])([0-9]{2,5})\b").unwrap()
    });
    let mut refusals = output.lines().filter(|line| REFUSAL.is_match(line));
    let address = refusals.find_map(|line| ADDRESS.captures(line))?;
    Some(address.get(3)?.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_local_port_is_read_from_the_usual_errors() {
        let cases = [
            ("Error: connect ECONNREFUSED 127.0.0.1:6379", Some("6379")),
            (
                "server at \"localhost\" (127.0.0.1), port 5432 failed: Connection refused",
                Some("5432"),
            ),
            (
                "curl: (7) Failed to connect to localhost port 8080",
                Some("8080"),
            ),
            ("listening on localhost:3000\nthe request was refused", None),
        ];
        for (output, expected) in cases {
            assert_eq!(refused_local_port(output), expected, "{output}");
        }
    }
}
