//! `[harness]` and its `[[harness.rules]]`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::{ByteSize, MIB};
use globset::GlobMatcher;
use serde::{Deserialize, Serialize};

use super::Error;
use super::globs::glob;
use super::network::{self, Network};
use super::source::Source;
use crate::base::secret::Secret;

const DEFAULT_MAX_EDIT_LINES: usize = 50;
const DEFAULT_APPROVAL_SECONDS: u32 = 600;
const DEFAULT_MAX_PROCESSES: u64 = 4096;
const MIN_PROCESSES: u64 = 16;
const MIN_MEMORY: u64 = 32 * MIB;

#[derive(Debug)]
pub struct Harness {
    pub sandbox: SandboxSettings,
    /// For a command that has no project, or whose project does not say.
    pub network: Network,
    /// The most lines that one edit may change in an existing file.
    pub max_edit_lines: usize,
    /// How long a call waits for a lead.
    pub approval_timeout: Duration,
    pub rules: Vec<Rule>,
}

/// What holds for every command of a home.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SandboxSettings {
    pub choice: SandboxChoice,
    /// In bytes. With none, it follows from the machine's.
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

    /// The error holds the fix.
    pub fn parse_memory(text: &str) -> Result<u64, String> {
        match text.trim().parse() {
            Ok(ByteSize(bytes @ MIN_MEMORY..)) => Ok(bytes),
            _ => Err("write a size of 32 MiB or more with its unit, like \"8GiB\"".into()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SandboxChoice {
    /// Bubblewrap where it works, else Landlock, else none.
    Auto,
    Bubblewrap,
    Landlock,
    Off,
}

/// From the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Allow,
    Ask,
    Deny,
}

#[derive(Debug)]
pub struct Rule {
    pub subject: Subject,
    pub verdict: Verdict,
    pub reason: String,
    /// Empty unless it is a command rule that asks.
    pub lends: Credentials,
}

#[derive(Debug)]
pub enum Subject {
    /// One simple command, its words joined by single spaces. `*` matches anything.
    Command(String),
    /// A path relative to the workspace.
    Path(GlobMatcher),
    /// A tool's name. `*` matches anything.
    Tool(String),
}

/// What a command gets beyond the sandbox's usual view.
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
        let choice = match table.sandbox.map(|choice| choice.to_lowercase()).as_deref() {
            None | Some("auto") => SandboxChoice::Auto,
            Some("bubblewrap" | "bwrap") => SandboxChoice::Bubblewrap,
            Some("landlock") => SandboxChoice::Landlock,
            Some("off") => SandboxChoice::Off,
            Some(_) => {
                return Err(source.error(
                    "harness.sandbox",
                    "write \"auto\", \"bubblewrap\", \"landlock\" or \"off\"",
                ));
            }
        };
        let max_memory = table
            .max_memory
            .as_deref()
            .map(SandboxSettings::parse_memory)
            .transpose();
        let max_memory = max_memory.map_err(|fix| source.error("harness.max_memory", fix))?;
        let max_processes = table.max_processes.unwrap_or(DEFAULT_MAX_PROCESSES);
        if !(MIN_PROCESSES..=1_000_000).contains(&max_processes) {
            return Err(source.error("harness.max_processes", "write a number from 16 to 1000000"));
        }
        let network = match table.network {
            Some(setting) => Network::check(source, "harness.network", setting)?,
            None => Network::Listed(Vec::new()),
        };
        if table.max_edit_lines == Some(0) {
            return Err(source.error("harness.max_edit_lines", "write 1 or more"));
        }
        if table
            .approval_timeout
            .is_some_and(|seconds| !(1..=86_400).contains(&seconds))
        {
            return Err(source.error("harness.approval_timeout", "write 1 to 86400 seconds"));
        }
        let rules = table
            .rules
            .into_iter()
            .enumerate()
            .map(|(index, rule)| check_rule(source, index, rule));
        Ok(Self {
            sandbox: SandboxSettings {
                choice,
                max_memory,
                max_processes,
                unprotected_store_port,
            },
            network,
            max_edit_lines: table.max_edit_lines.unwrap_or(DEFAULT_MAX_EDIT_LINES),
            approval_timeout: Duration::from_secs(
                table
                    .approval_timeout
                    .unwrap_or(DEFAULT_APPROVAL_SECONDS)
                    .into(),
            ),
            rules: rules.collect::<Result<_, _>>()?,
        })
    }
}

fn check_rule(source: &Source, index: usize, table: RuleTable) -> Result<Rule, Error> {
    let bad =
        |key: &str, problem: &str| source.error(format!("harness.rules[{index}]{key}"), problem);
    let subject = match (table.command, table.path, table.tool) {
        (Some(command), None, None) if !command.is_empty() => Subject::Command(words(&command)),
        (None, None, Some(tool)) if !tool.is_empty() => Subject::Tool(tool),
        (None, Some(path), None) if !path.is_empty() => Subject::Path(
            glob(&path)
                .ok_or_else(|| bad(".path", "not a pattern; write it like \"migrations/**\""))?,
        ),
        _ => return Err(bad("", "give exactly one of `command`, `path` and `tool`")),
    };
    let verdict = match table.verdict.to_lowercase().as_str() {
        "allow" => Verdict::Allow,
        "ask" => Verdict::Ask,
        "deny" => Verdict::Deny,
        _ => return Err(bad(".verdict", "write \"allow\", \"ask\" or \"deny\"")),
    };
    let lends = Credentials {
        env: secrets(table.env),
        files: table.files.iter().map(|file| source.path(file)).collect(),
    };
    if lends != Credentials::default()
        && (verdict != Verdict::Ask || !matches!(subject, Subject::Command(_)))
    {
        return Err(bad(
            "",
            "only a `command` rule with the verdict \"ask\" can lend `env` or `files`",
        ));
    }
    Ok(Rule {
        subject,
        verdict,
        reason: table
            .reason
            .unwrap_or_else(|| "a rule in fleet.toml".into()),
        lends,
    })
}

pub(super) fn words(pattern: &str) -> String {
    pattern.split_whitespace().collect::<Vec<_>>().join(" ")
}

pub(super) fn secrets(variables: BTreeMap<String, String>) -> Vec<(String, Secret)> {
    variables
        .into_iter()
        .map(|(name, value)| (name, Secret::new(value)))
        .collect()
}
