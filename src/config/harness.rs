//! The `[harness]` table and its `[[harness.rules]]`: the sandbox for the bots' commands, and the
//! rules that allow a tool call, deny it or ask a lead.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::{ByteSize, MIB};
use globset::GlobMatcher;
use serde::{Deserialize, Serialize};

use super::Error;
use super::globs::compile_glob;
use super::network::{self, Network};
use super::secrets;
use super::source::{Source, collapse_whitespace};
use crate::base::secret::Secret;

const DEFAULT_MAX_EDIT_LINES: usize = 50;
const DEFAULT_APPROVAL_TIMEOUT_SECONDS: u32 = 600;
const MAX_APPROVAL_TIMEOUT_SECONDS: u64 = 86_400;
const DEFAULT_MAX_PROCESSES: u64 = 4096;
const MIN_PROCESSES: u64 = 16;
const MAX_PROCESSES: u64 = 1_000_000;
const MIN_MEMORY_BYTES: u64 = 32 * MIB;

/// The limits and rules under which the bots use their tools.
#[derive(Debug)]
pub struct Harness {
    pub sandbox: SandboxSettings,
    /// The network of a command that has no project, or whose project does not set one.
    pub network: Network,
    /// The most lines that one edit may change in an existing file.
    pub max_edit_lines: usize,
    /// How long a tool call waits for a lead's approval.
    pub approval_timeout: Duration,
    pub rules: Vec<HarnessRule>,
}

/// The settings of the sandbox that apply to every command of a home.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SandboxSettings {
    pub choice: SandboxChoice,
    /// In bytes. If it is not set, it is derived from the machine's memory.
    pub max_memory: Option<u64>,
    pub max_processes: u64,
    /// Where the store listens, if it is a Redis without a password.
    pub unprotected_store_port: Option<u16>,
}

impl SandboxSettings {
    pub fn new(choice: SandboxChoice) -> Self {
        Self {
            choice,
            max_memory: None,
            max_processes: DEFAULT_MAX_PROCESSES,
            unprotected_store_port: None,
        }
    }

    /// Reads a size such as `8GiB` as bytes. The error holds the fix.
    pub fn parse_memory(text: &str) -> Result<u64, String> {
        match text.trim().parse() {
            Ok(ByteSize(bytes @ MIN_MEMORY_BYTES..)) => Ok(bytes),
            _ => Err("write a size of 32 MiB or more with its unit, like \"8GiB\"".into()),
        }
    }
}

/// Which mechanism confines commands.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SandboxChoice {
    /// Bubblewrap where it works, else Landlock, else none.
    Auto,
    Bubblewrap,
    Landlock,
    Off,
}

/// What a rule says about a tool call, ordered from the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RuleVerdict {
    Allow,
    Ask,
    Deny,
}

impl RuleVerdict {
    /// The verdict as the audit log spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        }
    }
}

/// One of the `[[harness.rules]]`.
#[derive(Debug)]
pub struct HarnessRule {
    pub subject: RuleSubject,
    pub verdict: RuleVerdict,
    pub reason: String,
    /// What the command gets once a lead approves it. Only a command rule that asks has any.
    pub credentials: Credentials,
}

/// What a rule applies to.
#[derive(Debug)]
pub enum RuleSubject {
    /// One simple command, its words joined by single spaces. `*` matches anything.
    Command(String),
    /// A path relative to the workspace.
    Path(GlobMatcher),
    /// A tool's name. `*` matches anything.
    Tool(String),
}

/// The variables and files that a command gets beyond what the sandbox usually shows it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Credentials {
    pub env: Vec<(String, Secret)>,
    /// Files and folders that it may read.
    pub files: Vec<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Table {
    sandbox: Option<String>,
    network: Option<network::Setting>,
    max_memory: Option<String>,
    max_processes: Option<u64>,
    max_edit_lines: Option<usize>,
    approval_timeout: Option<u32>,
    rules: Vec<RuleTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleTable {
    command: Option<String>,
    path: Option<String>,
    tool: Option<String>,
    verdict: String,
    reason: Option<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    files: Vec<String>,
}

impl Harness {
    pub(super) fn check(
        source: &Source,
        table: Table,
        unprotected_store_port: Option<u16>,
    ) -> Result<Self, Error> {
        let choice = check_sandbox_choice(source, table.sandbox.as_deref())?;
        let max_memory = table
            .max_memory
            .as_deref()
            .map(SandboxSettings::parse_memory)
            .transpose()
            .map_err(|fix| source.error("harness.max_memory", fix))?;
        let max_processes = table.max_processes.unwrap_or(DEFAULT_MAX_PROCESSES);
        source.check_range(
            "harness.max_processes",
            max_processes,
            MIN_PROCESSES..=MAX_PROCESSES,
        )?;
        let sandbox = SandboxSettings {
            choice,
            max_memory,
            max_processes,
            unprotected_store_port,
        };

        let network = match table.network {
            Some(setting) => Network::check(source, "harness.network", setting)?,
            None => Network::Listed(Vec::new()),
        };

        let max_edit_lines = table.max_edit_lines.unwrap_or(DEFAULT_MAX_EDIT_LINES);
        if max_edit_lines == 0 {
            return Err(source.error("harness.max_edit_lines", "write 1 or more"));
        }

        let seconds = table
            .approval_timeout
            .unwrap_or(DEFAULT_APPROVAL_TIMEOUT_SECONDS);
        let approval_timeout = source.check_seconds(
            "harness.approval_timeout",
            seconds.into(),
            MAX_APPROVAL_TIMEOUT_SECONDS,
        )?;

        let mut rules = Vec::new();
        for (index, rule) in table.rules.into_iter().enumerate() {
            rules.push(check_rule(source, index, rule)?);
        }
        Ok(Self {
            sandbox,
            network,
            max_edit_lines,
            approval_timeout,
            rules,
        })
    }
}

fn check_sandbox_choice(source: &Source, word: Option<&str>) -> Result<SandboxChoice, Error> {
    match word.unwrap_or("auto").to_lowercase().as_str() {
        "auto" => Ok(SandboxChoice::Auto),
        "bubblewrap" | "bwrap" => Ok(SandboxChoice::Bubblewrap),
        "landlock" => Ok(SandboxChoice::Landlock),
        "off" => Ok(SandboxChoice::Off),
        _ => {
            let fix = "write \"auto\", \"bubblewrap\", \"landlock\" or \"off\"";
            Err(source.error("harness.sandbox", fix))
        }
    }
}

fn check_rule(source: &Source, index: usize, table: RuleTable) -> Result<HarnessRule, Error> {
    let error =
        |key: &str, problem: &str| source.error(format!("harness.rules[{index}]{key}"), problem);
    let subject = match (table.command, table.path, table.tool) {
        (Some(command), None, None) if !command.is_empty() => {
            RuleSubject::Command(collapse_whitespace(&command))
        }
        (None, None, Some(tool)) if !tool.is_empty() => RuleSubject::Tool(tool),
        (None, Some(path), None) if !path.is_empty() => {
            let problem = "not a pattern; write it like \"migrations/**\"";
            RuleSubject::Path(compile_glob(&path).ok_or_else(|| error(".path", problem))?)
        }
        _ => {
            return Err(error(
                "",
                "give exactly one of `command`, `path` and `tool`",
            ));
        }
    };
    let verdict = match table.verdict.to_lowercase().as_str() {
        "allow" => RuleVerdict::Allow,
        "ask" => RuleVerdict::Ask,
        "deny" => RuleVerdict::Deny,
        _ => return Err(error(".verdict", "write \"allow\", \"ask\" or \"deny\"")),
    };

    let credentials = Credentials {
        env: secrets::redact_all(table.env),
        files: table
            .files
            .iter()
            .map(|file| source.resolve_path(file))
            .collect(),
    };
    let can_have_credentials =
        verdict == RuleVerdict::Ask && matches!(subject, RuleSubject::Command(_));
    if credentials != Credentials::default() && !can_have_credentials {
        let problem = "only a `command` rule with the verdict \"ask\" can lend `env` or `files`";
        return Err(error("", problem));
    }
    Ok(HarnessRule {
        subject,
        verdict,
        reason: table
            .reason
            .unwrap_or_else(|| "a rule in fleet.toml".into()),
        credentials,
    })
}
