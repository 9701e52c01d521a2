//! How a project's commands are run, and how their results become checks.
//!
//! Tasks and `botfleet doctor` share this, so that a dry run shows what a task would get.

use std::path::{Path, PathBuf};

use super::sandbox_hints;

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
        output += &sandbox_hints::explain(&finished);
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
