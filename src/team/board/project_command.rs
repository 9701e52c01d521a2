//! How a project's commands are run, and how their results become checks.
//!
//! Tasks and `botfleet doctor` share this, so that a dry run shows what a task would get.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::base::text::truncate_output;
use crate::config::{Network, Project};
use crate::host::sandbox::{CommandExit, CommandSpec, FinishedCommand};
use crate::host::workspace::Workspace;
use crate::team::workflow::{Check, EXIT_CANNOT_EXECUTE};

pub const MAX_OUTPUT_CHARS: usize = 6000;

/// A shell reports death by signal `n` as this plus `n`.
const EXIT_SIGNAL_BASE: i32 = 128;

/// What the sandbox needs to run one of the project's commands in `folder`.
pub fn spec<'a>(
    project: &'a Project,
    command: &'a str,
    folder: &'a Workspace,
    readable: &'a [PathBuf],
    cache: &'a Path,
    network: &'a Network,
) -> CommandSpec<'a> {
    CommandSpec {
        command,
        workspace: folder.root(),
        readable,
        cache,
        network,
        credentials: &project.env,
        timeout: project.timeout,
        // The tests are counted from all of it, and it is cut afterwards.
        max_output_chars: usize::MAX,
    }
}

impl Check {
    pub(super) fn from_finished(command: &str, commit: &str, finished: FinishedCommand) -> Self {
        let mut output = truncate_output(&finished.output, MAX_OUTPUT_CHARS);
        if let CommandExit::OverLimit(limit) = finished.exit {
            output += &format!("\nIt was ended, because {limit}.");
        }
        output += &explain_sandbox(&finished);
        let exit = match finished.exit {
            CommandExit::Code(code) => Some(code),
            CommandExit::Signal(signal) => Some(EXIT_SIGNAL_BASE + signal),
            CommandExit::TimedOut | CommandExit::TooMuchOutput | CommandExit::OverLimit(_) => None,
        };
        Self {
            command: command.into(),
            commit: commit.into(),
            exit,
            millis: finished.duration.as_millis() as u64,
            output,
        }
    }

    /// A failed check for a command that was not started, with the reason as its output.
    pub(super) fn not_run(command: &str, commit: &str, problem: String) -> Self {
        Self {
            command: command.into(),
            commit: commit.into(),
            exit: Some(EXIT_CANNOT_EXECUTE),
            millis: 0,
            output: problem,
        }
    }
}

/// What the sandbox has kept from a command, with the fix. It is empty if there is no sign of that.
fn explain_sandbox(finished: &FinishedCommand) -> String {
    let mut text = String::new();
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
