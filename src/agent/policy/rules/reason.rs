//! Why a call got its verdict.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The rule behind a verdict. Its `Display` form is written for the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "detail", rename_all = "snake_case")]
pub enum VerdictReason {
    /// No rule applies.
    Ordinary,
    /// The `reason` of a home's rule.
    Home(String),
    ProtectedFile(String),
    /// The part of a command that pushes, publishes, deploys, opens a remote shell or takes more
    /// rights.
    Outward(String),
    /// The part of a command that matches a project's `production` patterns.
    Production(String),
    LargeEdit {
        lines: usize,
        #[serde(rename = "most")]
        limit: usize,
    },
    LongCommand {
        bytes: usize,
        #[serde(rename = "most")]
        limit: usize,
    },
    NoSandbox,
    NoNetwork,
    /// The command cannot be understood well enough, and something guarded may hide in it.
    Unclear,
    /// An MCP server marks the tool as destructive.
    Destructive,
    Schedule,
}

impl fmt::Display for VerdictReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ordinary => f.write_str("no rule guards it"),
            Self::Home(reason) => f.write_str(reason),
            Self::ProtectedFile(path) => write!(f, "it changes {path}, a protected file"),
            Self::Outward(command) => write!(f, "`{command}` acts outside the workspace"),
            Self::Production(command) => write!(f, "`{command}` touches production"),
            Self::LargeEdit { lines, limit } => {
                write!(
                    f,
                    "the edit changes {lines} lines and the limit is {limit}; split it into \
                     smaller edits"
                )
            }
            Self::LongCommand { bytes, limit } => {
                write!(
                    f,
                    "the command has {bytes} bytes and the limit is {limit}; put long text in a \
                     file first"
                )
            }
            Self::NoSandbox => {
                f.write_str("this machine has no sandbox, and the command is not plainly read-only")
            }
            Self::NoNetwork => f.write_str("the project does not allow the network"),
            Self::Unclear => {
                f.write_str("the command is hard to follow and may run something guarded")
            }
            Self::Schedule => f.write_str("a routine works with nobody watching"),
            Self::Destructive => f.write_str("its server marks this tool as destructive"),
        }
    }
}
