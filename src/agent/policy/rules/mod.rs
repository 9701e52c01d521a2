//! The verdict on a tool call. Pure: it reads no file and runs nothing.
//!
//! These rules catch mistakes. The boundary is the sandbox.

mod command;
mod outward;
mod paths;
mod pattern;
mod read_only;
mod reason;
mod script;
#[cfg(test)]
mod tests;
mod word;
mod wrappers;

use std::sync::Arc;

pub use self::reason::Reason;
use crate::config::{Credentials, Harness, Network, Project, Rule, Subject, Verdict};

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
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
        /// In an existing file; 0 for a new one.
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

pub struct Policy<'a> {
    pub harness: &'a Harness,
    pub projects: &'a [Arc<Project>],
    /// No sandbox is available, and no lead chose "off".
    pub unconfined: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ruling {
    pub verdict: Verdict,
    pub reason: Reason,
    /// Empty unless the verdict is to ask.
    pub lends: Credentials,
    /// A part of the command pushes, publishes or deploys, whichever rule gave the verdict.
    pub is_outward: bool,
}

#[must_use]
pub fn judge(tool: &str, action: &Action, policy: &Policy) -> Ruling {
    let mut case = Case {
        tool,
        policy,
        ruling: Ruling::ordinary(),
    };
    match action {
        Action::Fetch
            if policy
                .projects
                .iter()
                .any(|project| project.network == Some(Network::Off)) =>
        {
            case.find(Verdict::Deny, Reason::NoNetwork);
        }
        Action::Read | Action::Fetch | Action::Team => _ = case.apply_home(true, |_| false),
        // Each run has a budget of its own, so a bot that could schedule unasked would be past
        // every cap.
        Action::Schedule => {
            if !case.apply_home(false, |_| false) {
                case.find(Verdict::Ask, Reason::Schedule);
            }
        }
        Action::External { destructive } => {
            if !case.apply_home(true, |_| false) && *destructive {
                case.find(Verdict::Ask, Reason::Destructive);
            }
        }
        Action::Unclear => {
            if !case.apply_home(true, |_| false) {
                case.find(Verdict::Ask, Reason::Unclear);
            }
        }
        Action::Write {
            path,
            changed_lines,
        } => case.write(path, *changed_lines, true),
        Action::Command { line } => command::judge(&mut case, line),
    }
    if case.ruling.verdict != Verdict::Ask {
        case.ruling.lends = Credentials::default();
    }
    case.ruling
}

impl Ruling {
    /// A lead is asked about it as something that goes outside, such as a push.
    pub fn asks_to_go_outside(&self) -> bool {
        self.verdict == Verdict::Ask && (self.is_outward || self.lends != Credentials::default())
    }

    fn ordinary() -> Self {
        Self {
            verdict: Verdict::Allow,
            reason: Reason::Ordinary,
            lends: Credentials::default(),
            is_outward: false,
        }
    }
}

/// One call under judgement, with the strictest finding so far.
struct Case<'a> {
    tool: &'a str,
    policy: &'a Policy<'a>,
    ruling: Ruling,
}

impl Case<'_> {
    /// Among equally strict findings the first gives the reason.
    fn find(&mut self, verdict: Verdict, reason: Reason) {
        if verdict > self.ruling.verdict || self.ruling.reason == Reason::Ordinary {
            (self.ruling.verdict, self.ruling.reason) = (verdict, reason);
        }
    }

    /// Applies the home's rules that name the tool or that `matches` picks. If any did, the
    /// built-in ones have no say.
    fn apply_home(&mut self, may_allow: bool, matches: impl Fn(&Rule) -> bool) -> bool {
        let mut decided = false;
        for rule in &self.policy.harness.rules {
            let applies = match &rule.subject {
                Subject::Tool(name) => pattern::matches(name, self.tool),
                Subject::Command(_) | Subject::Path(_) => matches(rule),
            };
            if applies && (may_allow || rule.verdict != Verdict::Allow) {
                self.find(rule.verdict, Reason::Home(rule.reason.clone()));
                self.lend(&rule.lends);
                decided = true;
            }
        }
        decided
    }

    fn lend(&mut self, more: &Credentials) {
        let Credentials { env, files } = &mut self.ruling.lends;
        for variable in &more.env {
            if !env.iter().any(|(name, _)| *name == variable.0) {
                env.push(variable.clone());
            }
        }
        for file in &more.files {
            if !files.contains(file) {
                files.push(file.clone());
            }
        }
    }

    fn write(&mut self, path: &str, lines: usize, may_allow: bool) {
        let covers =
            |rule: &Rule| matches!(&rule.subject, Subject::Path(glob) if paths::covers(glob, path));
        if self.apply_home(may_allow, covers) {
            return;
        }
        let most = self.policy.harness.max_edit_lines;
        if lines > most {
            self.find(Verdict::Deny, Reason::LargeEdit { lines, most });
        } else if paths::is_protected(path) {
            self.find(Verdict::Ask, Reason::ProtectedFile(path.into()));
        }
    }
}
