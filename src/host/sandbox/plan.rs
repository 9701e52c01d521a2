//! The messages between the gateway and a reaper. They travel on a socket, since anyone can read a
//! process's arguments.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::host::{Host, find_program};
use super::limits::{ExceededLimit, ResourceLimits};
use super::network::{CommandNetwork, NetworkAccess, handover};
use super::scratch::Scratch;
use super::view::{Access, FileView, Layer};
use super::{SandboxKind, bubblewrap, own_binary, variables};
use crate::base::secret::Secret;

/// Tells a reaper what to run, and how.
#[derive(Serialize, Deserialize)]
pub struct ReaperPlan {
    pub launch: LaunchSpec,
    pub role: ProcessRole,
}

/// The kind of program that a reaper runs.
#[derive(Serialize, Deserialize)]
pub enum ProcessRole {
    /// It has no input, and its errors are mixed into its output. The reaper answers with an
    /// [`ExitReport`].
    Command {
        scratch: Scratch,
        #[serde(rename = "walls")]
        confinement: Confinement,
    },
    /// A coding agent or a git filter. It keeps its three streams apart, and the reaper exits with
    /// its exit code.
    Session {
        scratch: Scratch,
        #[serde(rename = "walls")]
        confinement: Confinement,
    },
    /// A trusted, long-lived program, which is not confined.
    Server,
}

/// A program with its arguments, environment and limits.
#[derive(Serialize, Deserialize)]
pub struct LaunchSpec {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
    /// A lead's own programs have none.
    pub limits: Option<ResourceLimits>,
}

/// The restrictions that a process puts on itself before it executes the program.
#[derive(Serialize, Deserialize)]
pub enum Confinement {
    /// The program is `bwrap`, and its arguments hold most of the restrictions.
    Bubblewrap,
    Landlock {
        layers: Vec<Layer>,
        reach: NetworkAccess,
    },
    /// No sandbox. At most the network is switched off.
    Open { network: bool },
}

/// Tells the gateway how a command ended.
#[derive(Serialize, Deserialize)]
pub enum ExitReport {
    Code(i32),
    Signal(i32),
    OverLimit(ExceededLimit),
    Failed(String),
}

impl ReaperPlan {
    pub fn for_trusted(host: &Host, command: &str, folder: &Path) -> io::Result<Self> {
        let env = host
            .env
            .iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        let launch = LaunchSpec {
            program: host.shell(),
            args: vec!["-c".into(), command.into()],
            env,
            cwd: folder.into(),
            limits: None,
        };
        let view = FileView::default();
        let scratch = Scratch::new()?;
        Self::confined(
            host,
            SandboxKind::Off,
            launch,
            view,
            scratch,
            &CommandNetwork::Open,
        )
    }

    /// An empty command that shows whether `kind` works. Its network is off, since some machines
    /// allow every namespace except a network's.
    pub fn for_probe(host: &Host, kind: SandboxKind) -> io::Result<Self> {
        let scratch = Scratch::new()?;
        let launch = LaunchSpec {
            program: "/bin/sh".into(),
            args: vec!["-c".into(), ":".into()],
            env: BTreeMap::new(),
            cwd: scratch.home(),
            limits: None,
        };
        let view = host.base_view(&[]);
        Self::confined(host, kind, launch, view, scratch, &CommandNetwork::Off)
    }

    pub fn for_server(
        host: &Host,
        program: &str,
        args: &[String],
        extra_env: &[(String, Secret)],
        cwd: &Path,
    ) -> io::Result<Self> {
        let cwd = cwd.canonicalize().map_err(with_path(cwd))?;
        let mut env = variables::for_server(host);
        env.extend(variables::expose(extra_env));
        let found = if program.contains('/') {
            Some(cwd.join(program)).filter(|file| file.is_file())
        } else {
            find_program(env.get("PATH").map_or("", String::as_str), program)
        };

        let launch = LaunchSpec {
            program: found.ok_or_else(|| program_not_found(program))?,
            args: args.iter().map(Into::into).collect(),
            env,
            cwd,
            limits: None,
        };
        Ok(Self {
            launch,
            role: ProcessRole::Server,
        })
    }

    /// The plan of a command that runs `launch` in a sandbox of this `kind`.
    pub fn confined(
        host: &Host,
        kind: SandboxKind,
        mut launch: LaunchSpec,
        view: FileView,
        scratch: Scratch,
        network: &CommandNetwork,
    ) -> io::Result<Self> {
        let confinement = launch.confine(host, kind, view, &scratch, network)?;
        let role = ProcessRole::Command {
            scratch,
            confinement,
        };
        Ok(Self { launch, role })
    }
}

impl LaunchSpec {
    /// Returns the confinement to launch this with. Under bubblewrap, it also wraps the program in
    /// `bwrap`.
    pub fn confine(
        &mut self,
        host: &Host,
        kind: SandboxKind,
        mut view: FileView,
        scratch: &Scratch,
        network: &CommandNetwork,
    ) -> io::Result<Confinement> {
        view.add_resolved(scratch.root.clone(), Access::Write);
        match kind {
            SandboxKind::Bubblewrap => {
                let bwrap = find_program(host.search_path(), "bwrap")
                    .ok_or_else(|| program_not_found("bwrap"))?;
                let mut args = bubblewrap::arguments(&view, &scratch.temp(), &self.cwd, network);
                if let Some((_, ports)) = network.handover() {
                    args.push(own_binary()?.into());
                    args.extend(handover::arguments(&ports));
                }
                let program = std::mem::replace(&mut self.program, bwrap);
                args.push(program.into());
                args.append(&mut self.args);
                self.args = args;
                Ok(Confinement::Bubblewrap)
            }
            SandboxKind::Landlock => Ok(Confinement::Landlock {
                layers: view.layers(),
                reach: network.access(),
            }),
            SandboxKind::None | SandboxKind::Off => Ok(Confinement::Open {
                network: matches!(network, CommandNetwork::Open),
            }),
        }
    }
}

/// A message is one line of JSON.
pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

pub fn decode<T: DeserializeOwned>(from: impl Read) -> io::Result<T> {
    let mut line = String::new();
    BufReader::new(from).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

/// For `map_err`: puts `path` before the error's message.
pub fn with_path(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

pub fn program_not_found(program: &str) -> io::Error {
    io::Error::new(
        io::ErrorKind::NotFound,
        format!("the program `{program}` was not found"),
    )
}
