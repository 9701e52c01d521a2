//! Applies the rules for tool calls to what a bot gets done without such a call: the files in its
//! commit, and the commands of its review's cases.

use std::path::PathBuf;
use std::sync::Arc;

use crate::agent::Agent;
use crate::agent::policy::rules::{self, PolicyDecision, ToolAction, ToolPolicy};
use crate::config::{Config, Project, RuleVerdict};
use crate::host::git::ChangedFile;
use crate::team::workflow::Case;

const MAX_PROTECTED_FILES_NAMED: usize = 20;

/// The changed files that a lead must see before a merge. It is an error if the rules deny one.
///
/// A shell can write what the file tools would have asked about, so every file is judged here.
pub fn protected_files(
    config: &Config,
    project: &Arc<Project>,
    files: &[ChangedFile],
    trusted_files: &[PathBuf],
) -> Result<Vec<String>, String> {
    let projects = std::slice::from_ref(project);
    let mut protected = Vec::new();
    for file in files {
        let path = &file.path;
        let action = ToolAction::Write {
            path: path.clone(),
            changed_lines: 0,
        };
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
        let is_protected = decision.verdict == RuleVerdict::Ask || is_trusted;
        if is_protected && protected.len() < MAX_PROTECTED_FILES_NAMED {
            protected.push(path.clone());
        }
    }
    Ok(protected)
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
