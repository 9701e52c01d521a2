//! Decides whether a tool call is allowed, denied, or needs a lead's approval. This code is pure:
//! it reads no file and runs nothing.
//!
//! The rules catch mistakes. The security boundary is the sandbox.

mod command;
mod outward;
mod paths;
mod pattern;
mod read_only;
mod reason;
mod script;
mod simple_command;
#[cfg(test)]
mod tests;
mod word;
mod wrappers;

use std::sync::Arc;

pub use self::reason::VerdictReason;
use crate::config::{
    Credentials, Harness, HarnessRule, Network, Project, RuleSubject, RuleVerdict,
};

/// What a tool call does, as far as the rules care.
#[derive(Clone, Debug, PartialEq)]
pub enum ToolAction {
    /// Reading, searching or viewing a skill.
    Read,
    Fetch,
    /// Hand-offs, proposals, sending a file and delegation.
    Team,
    /// Adding, changing or running a routine.
    Schedule,
    Write {
        /// Normalised, and relative to the workspace.
        path: String,
        /// How many lines of an existing file change; 0 for a new file.
        changed_lines: usize,
    },
    Command {
        line: String,
    },
    /// A command that a coding agent does not show.
    Unclear,
    /// A tool of an MCP server.
    External {
        destructive: bool,
    },
}

/// The configuration under which a call is judged.
pub struct ToolPolicy<'a> {
    pub harness: &'a Harness,
    pub projects: &'a [Arc<Project>],
    /// No sandbox is available, and no lead chose "off".
    pub unconfined: bool,
}

/// The verdict on a tool call, with its reason.
#[derive(Clone, Debug, PartialEq)]
pub struct PolicyDecision {
    pub verdict: RuleVerdict,
    pub reason: VerdictReason,
    /// The credentials that the command gets if a lead approves. Empty unless the verdict is to
    /// ask.
    pub credentials: Credentials,
    /// A part of the command pushes, publishes or deploys, whichever rule gave the verdict.
    pub is_outward: bool,
}

#[must_use]
pub fn judge(tool: &str, action: &ToolAction, policy: &ToolPolicy) -> PolicyDecision {
    let mut evaluation = Evaluation {
        tool,
        policy,
        decision: PolicyDecision::ordinary(),
    };
    match action {
        ToolAction::Fetch if policy.forbids_network() => {
            evaluation.record(RuleVerdict::Deny, VerdictReason::NoNetwork);
        }
        ToolAction::Read | ToolAction::Fetch | ToolAction::Team => {
            evaluation.apply_tool_rules(AllowRules::Apply);
        }
        // Each run of a routine has its own budget, so a bot that could schedule without asking
        // would escape every cap.
        ToolAction::Schedule => {
            let is_decided = evaluation.apply_tool_rules(AllowRules::Ignore);
            if !is_decided {
                evaluation.record(RuleVerdict::Ask, VerdictReason::Schedule);
            }
        }
        ToolAction::External { destructive } => {
            let is_decided = evaluation.apply_tool_rules(AllowRules::Apply);
            if !is_decided && *destructive {
                evaluation.record(RuleVerdict::Ask, VerdictReason::Destructive);
            }
        }
        ToolAction::Unclear => {
            let is_decided = evaluation.apply_tool_rules(AllowRules::Apply);
            if !is_decided {
                evaluation.record(RuleVerdict::Ask, VerdictReason::Unclear);
            }
        }
        ToolAction::Write {
            path,
            changed_lines,
        } => evaluation.judge_write(path, *changed_lines, AllowRules::Apply),
        ToolAction::Command { line } => command::judge(&mut evaluation, line),
    }

    let mut decision = evaluation.decision;
    if decision.verdict != RuleVerdict::Ask {
        decision.credentials = Credentials::default();
    }
    decision
}

impl ToolPolicy<'_> {
    fn forbids_network(&self) -> bool {
        self.projects
            .iter()
            .any(|project| project.network == Some(Network::Off))
    }
}

impl PolicyDecision {
    /// Whether a lead is asked about the call as one that acts outside the workspace, such as a
    /// push.
    pub fn needs_outward_approval(&self) -> bool {
        self.verdict == RuleVerdict::Ask
            && (self.is_outward || self.credentials != Credentials::default())
    }

    fn ordinary() -> Self {
        Self {
            verdict: RuleVerdict::Allow,
            reason: VerdictReason::Ordinary,
            credentials: Credentials::default(),
            is_outward: false,
        }
    }
}

/// Whether the home's `allow` rules count. They do not for a command or path that may turn out to
/// be something other than it reads.
#[derive(Clone, Copy, PartialEq)]
enum AllowRules {
    Apply,
    Ignore,
}

impl AllowRules {
    fn apply_if(condition: bool) -> Self {
        if condition { Self::Apply } else { Self::Ignore }
    }
}

/// One call that is being judged, with the strictest verdict so far.
struct Evaluation<'a> {
    tool: &'a str,
    policy: &'a ToolPolicy<'a>,
    decision: PolicyDecision,
}

impl Evaluation<'_> {
    /// Keeps the stricter verdict. Among equally strict ones, the first gives the reason.
    fn record(&mut self, verdict: RuleVerdict, reason: VerdictReason) {
        if verdict > self.decision.verdict || self.decision.reason == VerdictReason::Ordinary {
            self.decision.verdict = verdict;
            self.decision.reason = reason;
        }
    }

    /// Applies the home's rules that name the tool. Returns whether there were any.
    fn apply_tool_rules(&mut self, allow_rules: AllowRules) -> bool {
        self.apply_home_rules(allow_rules, |_| false)
    }

    /// Applies the home's rules that name the tool or that `matches` selects. Returns whether there
    /// were any, in which case they replace the built-in rules.
    fn apply_home_rules(
        &mut self,
        allow_rules: AllowRules,
        matches: impl Fn(&HarnessRule) -> bool,
    ) -> bool {
        let mut is_decided = false;
        for rule in &self.policy.harness.rules {
            let applies = match &rule.subject {
                RuleSubject::Tool(name) => pattern::matches(name, self.tool),
                RuleSubject::Command(_) | RuleSubject::Path(_) => matches(rule),
            };
            if applies && (allow_rules == AllowRules::Apply || rule.verdict != RuleVerdict::Allow) {
                self.record(rule.verdict, VerdictReason::Home(rule.reason.clone()));
                self.add_credentials(&rule.credentials);
                is_decided = true;
            }
        }
        is_decided
    }

    fn add_credentials(&mut self, credentials: &Credentials) {
        let Credentials { env, files } = &mut self.decision.credentials;
        for variable in &credentials.env {
            if !env.iter().any(|(name, _)| *name == variable.0) {
                env.push(variable.clone());
            }
        }
        for file in &credentials.files {
            if !files.contains(file) {
                files.push(file.clone());
            }
        }
    }

    fn judge_write(&mut self, path: &str, lines: usize, allow_rules: AllowRules) {
        let covers = |rule: &HarnessRule| matches!(&rule.subject, RuleSubject::Path(glob) if paths::covers(glob, path));
        let is_decided = self.apply_home_rules(allow_rules, covers);
        if is_decided {
            return;
        }

        let limit = self.policy.harness.max_edit_lines;
        if lines > limit {
            self.record(RuleVerdict::Deny, VerdictReason::LargeEdit { lines, limit });
        } else if paths::is_protected(path) {
            self.record(RuleVerdict::Ask, VerdictReason::ProtectedFile(path.into()));
        }
    }
}
