//! Applies the rules for tool calls to what a bot gets done without such a call: the files in its
//! commit, and the commands of its review's cases.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::agent::Agent;
use crate::agent::policy::rules::{self, PolicyDecision, ToolAction, ToolPolicy};
use crate::config::{Config, Project, RuleVerdict};
use crate::host::git::manifests_of;
use crate::team::workflow::Case;

/// Whether a lead must see a change to a file before it merges.
pub enum Protection {
    None,
    /// A lead may have allowed it for the whole task already.
    ByRule,
    /// The gateway's own git obeys the file, or the project's checks do not cover it.
    Always,
}

/// A shell can write what the file tools would have asked about, so every changed file is judged
/// here. It is an error if the rules deny one.
pub fn protection_of(
    config: &Config,
    project: &Arc<Project>,
    path: &str,
    trusted_files: &[PathBuf],
) -> Result<Protection, String> {
    let action = ToolAction::Write {
        path: path.into(),
        changed_lines: 0,
    };
    let projects = std::slice::from_ref(project);
    let decision = judge(config, projects, "submit_work", &action);
    if decision.verdict == RuleVerdict::Deny {
        return Err(format!(
            "{path} may not be changed ({}). Put it back as it was.",
            decision.reason
        ));
    }

    // A prefix counts, since a link may replace a folder on the way to a trusted file.
    let is_trusted = trusted_files
        .iter()
        .any(|trusted| trusted.starts_with(path));
    // The members of a workspace share one lock file, above their folders.
    let is_shared_lock = !manifests_of(path).is_empty()
        && Path::new(path)
            .parent()
            .is_some_and(|parent| project.folder.starts_with(parent));
    let is_outside = !Path::new(path).starts_with(&project.folder) && !is_shared_lock;
    if is_trusted || is_outside {
        Ok(Protection::Always)
    } else if decision.verdict == RuleVerdict::Ask {
        Ok(Protection::ByRule)
    } else {
        Ok(Protection::None)
    }
}

/// The gateway runs a case without asking anyone, so its command must need no approval.
pub fn check_cases(agent: &Agent, cases: &[Case]) -> Result<(), String> {
    let config = &agent.context.config;
    for case in cases {
        let action = ToolAction::Command {
            line: case.command.clone(),
        };
        let decision = judge(config, &agent.room.projects, "terminal", &action);
        if decision.verdict != RuleVerdict::Allow {
            return Err(format!(
                "The case `{}` cannot be run ({}). Give another.",
                case.case, decision.reason
            ));
        }
    }
    Ok(())
}

fn judge(
    config: &Config,
    projects: &[Arc<Project>],
    tool: &str,
    action: &ToolAction,
) -> PolicyDecision {
    let policy = ToolPolicy {
        harness: &config.harness,
        projects,
        unconfined: false,
    };
    rules::judge(tool, action, &policy)
}
