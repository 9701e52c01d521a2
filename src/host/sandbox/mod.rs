//! Runs a bot's shell commands. `docs/sandbox.md` says what each kind stops.
//!
//! The gateway makes a [`plan::Plan`] and re-runs its own binary as a [`supervisor`], which
//! outlives the gateway just long enough to kill what the command started. The supervisor re-runs
//! the binary once more, to [`confine`] itself and become the command.

mod bubblewrap;
mod confine;
mod filter;
mod gradle;
mod host;
mod kept;
mod limits;
#[cfg(target_os = "linux")]
mod linux;
mod login;
mod maven;
mod network;
mod output;
mod plain;
mod plan;
mod process;
mod scratch;
mod session;
mod settings;
mod stand_in;
mod supervisor;
mod variables;
mod view;

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use self::host::Host;
pub use self::limits::Limit;
pub use self::login::wait_for_login;
pub use self::network::RefusedHosts;
use self::output::Output;
use self::plan::{Plan, Request};
pub use self::process::Supervised;
pub use self::session::{Session, own_binary, pane_command};
use crate::base::secret::Secret;
use crate::base::text::ends;
use crate::config::{Credentials, Env, Network, SandboxChoice, SandboxSettings};

const PROBE_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Bubblewrap,
    Landlock,
    /// None is available, so the harness asks.
    None,
    /// A lead chose so.
    Off,
}

pub struct Job<'a> {
    pub command: &'a str,
    /// The current folder, and the only lasting writable place besides `cache`.
    pub workspace: &'a Path,
    pub readable: &'a [PathBuf],
    /// For package caches. Jobs that share it can change what the others build.
    pub cache: &'a Path,
    pub network: &'a Network,
    pub credentials: &'a Credentials,
    pub timeout: Duration,
    pub most_characters: usize,
}

#[derive(Debug)]
pub struct Finished {
    pub exit: Exit,
    pub output: String,
    /// If the output was cut: the file that has all of it, relative to the workspace.
    pub kept: Option<String>,
    pub took: Duration,
    /// The hosts that it tried to reach and was not allowed to.
    pub refused: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Code(i32),
    /// Bubblewrap reports a signal as a shell does, as the code 128 + n.
    Signal(i32),
    TimedOut,
    TooMuchOutput,
    OverLimit(Limit),
}

pub struct Sandbox {
    host: Arc<Host>,
    /// What each kind's probe said.
    bubblewrap: OnceCell<Result<(), String>>,
    landlock: OnceCell<Result<(), String>>,
}

impl Sandbox {
    /// No command sees `home`, apart from the folders in it that its job names.
    pub fn new(home: &Path, env: Env) -> Self {
        network::allow_many_open_files();
        let host = Arc::new(Host {
            home: home.to_owned(),
            env,
        });
        Self {
            host,
            bubblewrap: OnceCell::new(),
            landlock: OnceCell::new(),
        }
    }

    pub async fn kind(&self, settings: SandboxSettings) -> Kind {
        let candidates: &[Kind] = match settings.choice {
            SandboxChoice::Off => return Kind::Off,
            SandboxChoice::Auto => &[Kind::Bubblewrap, Kind::Landlock],
            SandboxChoice::Bubblewrap => &[Kind::Bubblewrap],
            SandboxChoice::Landlock => &[Kind::Landlock],
        };
        for kind in candidates {
            if self.why_unavailable(*kind).await.is_none() {
                return *kind;
            }
        }
        Kind::None
    }

    /// Under [`Kind::None`] the command runs unconfined. Dropping the future kills every
    /// descendant.
    pub async fn run(&self, settings: SandboxSettings, job: Job<'_>) -> io::Result<Finished> {
        let kind = self.kind(settings).await;
        let started = Instant::now();
        let (host, request) = (self.host.clone(), Request::of(&job, settings));
        let (plan, link) =
            spawn_blocking(move || Plan::for_command(&host, kind, &request)).await??;
        let refused = RefusedHosts::default();
        let proxy = link.serve(refused.clone());
        let mut output = Output::new(job.most_characters);
        let exit = process::run(&plan, job.timeout, &mut output).await?;
        drop(proxy);
        let workspace = plan.launch.cwd;
        let (output, kept) = spawn_blocking(move || output.finish(&workspace)).await?;
        Ok(Finished {
            exit,
            output,
            kept,
            took: started.elapsed(),
            refused: refused.take(),
        })
    }

    /// Runs a lead's own command as they would: in `folder`, with the gateway's environment and no
    /// walls.
    pub async fn run_trusted(
        &self,
        command: &str,
        folder: &Path,
        timeout: Duration,
        most_characters: usize,
    ) -> io::Result<Finished> {
        let (started, plan) = (
            Instant::now(),
            Plan::for_trusted(&self.host, command, folder)?,
        );
        let mut output = Output::new(usize::MAX);
        let exit = process::run(&plan, timeout, &mut output).await?;
        let output = ends(&output.into_text(), most_characters);
        Ok(Finished {
            exit,
            output,
            kept: None,
            took: started.elapsed(),
            refused: Vec::new(),
        })
    }

    /// Starts a trusted, long-lived program: unconfined, but with a clean environment and no way to
    /// outlive us.
    pub fn spawn_supervised(
        &self,
        program: &str,
        args: &[String],
        env: &[(String, Secret)],
        cwd: &Path,
    ) -> io::Result<Supervised> {
        Supervised::start(&Plan::for_server(&self.host, program, args, env, cwd)?)
    }

    /// Starts a coding agent.
    pub async fn open(
        &self,
        settings: SandboxSettings,
        session: Session,
    ) -> io::Result<Supervised> {
        let (host, kind) = (self.host.clone(), self.kind(settings).await);
        if kind == Kind::None {
            return Err(io::Error::other(
                "this machine has no sandbox; install bubblewrap, or set harness.sandbox = \"off\"",
            ));
        }
        let refused = session.refused.clone();
        let (plan, link) = spawn_blocking(move || session.plan(&host, kind, settings)).await??;
        let mut supervised = Supervised::start(&plan)?;
        supervised.guard.proxy = link.serve(refused);
        Ok(supervised)
    }

    /// A program of this machine, by name or path.
    pub fn locate(&self, program: &str) -> io::Result<PathBuf> {
        session::locate(&self.host, program)
    }

    /// Why bubblewrap or Landlock does not work here. Each is tried once.
    pub async fn why_unavailable(&self, kind: Kind) -> Option<&str> {
        if !cfg!(target_os = "linux") {
            return Some("it needs Linux");
        }
        let probe = || async {
            let outcome = self.probe(kind).await.map_err(|error| error.to_string());
            outcome
                .inspect_err(|error| tracing::info!(?kind, error, "this sandbox is not available"))
        };
        let known = if kind == Kind::Bubblewrap {
            &self.bubblewrap
        } else {
            &self.landlock
        };
        known
            .get_or_init(probe)
            .await
            .as_ref()
            .err()
            .map(String::as_str)
    }

    /// Only running something tells: a container may have `bwrap` and forbid its namespaces.
    async fn probe(&self, kind: Kind) -> io::Result<()> {
        let host = self.host.clone();
        let plan = spawn_blocking(move || Plan::for_probe(&host, kind)).await??;
        let mut output = Output::new(usize::MAX);
        match process::run(&plan, PROBE_TIMEOUT, &mut output).await? {
            Exit::Code(0) => Ok(()),
            exit => Err(io::Error::other(format!(
                "{exit:?}: {}",
                output.into_text().trim()
            ))),
        }
    }
}

/// Plays the part of a hidden subcommand, if this process was started as one. Call it before any
/// thread starts.
pub fn confine_main() -> Option<ExitCode> {
    match std::env::args_os().nth(1)?.to_str()? {
        supervisor::SUBCOMMAND => Some(supervisor::main()),
        confine::SUBCOMMAND => Some(confine::not_run(confine::become_command())),
        network::handover::SUBCOMMAND => Some(confine::not_run(
            network::handover::listen_and_become_command(),
        )),
        network::ssh::SUBCOMMAND => Some(network::ssh::main()),
        crate::host::git::FILTER_SUBCOMMAND => Some(filter::main()),
        _ => None,
    }
}
