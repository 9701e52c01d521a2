//! `botfleet sandbox` runs one command in the sandbox, as a bot would, so that a person can see
//! what it is allowed to do.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use clap::{Args, ValueEnum};

use crate::config::{Credentials, Env, HostRule, Network, SandboxChoice, SandboxSettings};
use crate::host::sandbox::{CommandExit, CommandSpec, FinishedCommand, Sandbox, SandboxKind};

const MAX_OUTPUT_CHARS: usize = 30_000;
const APPARMOR_PROFILE: &str = include_str!("../../../deploy/botfleet-bwrap.apparmor");

// The exit codes are those of a shell and of `timeout`.
const EXIT_TIMED_OUT: i32 = 124;
const EXIT_OVER_LIMIT: i32 = 125;
const EXIT_SIGNAL_BASE: i32 = 128;

#[derive(Args)]
pub struct Options {
    /// Which sandbox to use
    #[arg(long, value_enum, default_value = "auto")]
    kind: Choice,
    /// Cut the command off from the network
    #[arg(long)]
    no_network: bool,
    /// Give the command all of the machine's network, as `network = true` does
    #[arg(long, conflicts_with = "no_network")]
    open_network: bool,
    /// Another host that the command may reach, or a local port as localhost:5432
    #[arg(
        long,
        value_name = "HOST",
        value_parser = HostRule::parse,
        conflicts_with_all = ["no_network", "open_network"]
    )]
    allow: Vec<HostRule>,
    /// End the command above this much memory, such as 8GiB
    #[arg(long, value_name = "SIZE", value_parser = SandboxSettings::parse_memory)]
    max_memory: Option<u64>,
    /// End the command above this many processes and threads
    #[arg(long, value_name = "NUMBER")]
    max_processes: Option<u32>,
    /// Print the AppArmor profile that lets bubblewrap run on Ubuntu 24.04 and later, and run
    /// nothing
    #[arg(long)]
    apparmor_profile: bool,
    /// Another folder that the command may read
    #[arg(long, value_name = "DIR")]
    read: Vec<PathBuf>,
    /// Kill the command after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    timeout: u32,
    /// A shell command in quotes, or a program and its arguments
    #[arg(last = true, required_unless_present = "apparmor_profile")]
    command: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Choice {
    Auto,
    Bubblewrap,
    Landlock,
    Off,
}

/// Returns the code to exit with.
pub fn run(home: &Path, options: Options) -> anyhow::Result<i32> {
    if options.apparmor_profile {
        std::io::stdout().write_all(APPARMOR_PROFILE.as_bytes())?;
        return Ok(0);
    }

    let choice = match options.kind {
        Choice::Auto => SandboxChoice::Auto,
        Choice::Bubblewrap => SandboxChoice::Bubblewrap,
        Choice::Landlock => SandboxChoice::Landlock,
        Choice::Off => SandboxChoice::Off,
    };
    let mut settings = SandboxSettings::new(choice);
    settings.max_memory = options.max_memory;
    if let Some(max_processes) = options.max_processes {
        settings.max_processes = max_processes.into();
    }

    let network = if options.no_network {
        Network::Off
    } else if options.open_network {
        Network::Open
    } else {
        Network::Listed(options.allow)
    };
    let command = match options.command.as_slice() {
        [line] => line.clone(),
        words => shlex::try_join(words.iter().map(String::as_str))?,
    };
    for folder in &options.read {
        folder
            .metadata()
            .with_context(|| format!("--read {}", folder.display()))?;
    }

    let spec = CommandSpec {
        command: &command,
        workspace: &std::env::current_dir()?,
        readable: &options.read,
        cache: &home.join("data/cache/sandbox"),
        network: &network,
        credentials: &Credentials::default(),
        timeout: Duration::from_secs(options.timeout.into()),
        max_output_chars: MAX_OUTPUT_CHARS,
    };
    let sandbox = Sandbox::new(home, Env::from_process());
    let finished = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(run_command(&sandbox, settings, spec))?;
    print_result(finished)
}

async fn run_command(
    sandbox: &Sandbox,
    settings: SandboxSettings,
    spec: CommandSpec<'_>,
) -> anyhow::Result<FinishedCommand> {
    let kind = sandbox.kind(settings).await;
    if kind == SandboxKind::None {
        for kind in [SandboxKind::Bubblewrap, SandboxKind::Landlock] {
            let reason = sandbox.why_unavailable(kind).await.unwrap_or("it works");
            eprintln!("botfleet: {}: {reason}", kind_name(kind));
        }
        bail!("no such sandbox works here. Install bubblewrap, or pass `--kind off`");
    }
    eprintln!("botfleet: sandbox: {}", kind_name(kind));
    Ok(sandbox.run(settings, spec).await?)
}

fn kind_name(kind: SandboxKind) -> &'static str {
    match kind {
        SandboxKind::Bubblewrap => "bubblewrap",
        SandboxKind::Landlock => "landlock",
        SandboxKind::None => "none",
        SandboxKind::Off => "off",
    }
}

/// Prints the command's output and how it ended, and returns the code to exit with.
fn print_result(finished: FinishedCommand) -> anyhow::Result<i32> {
    let mut stdout = std::io::stdout();
    stdout.write_all(finished.output.as_bytes())?;
    stdout.flush()?;

    if let Some(file) = finished.output_file {
        eprintln!("botfleet: the whole output is in {file}");
    }
    if !finished.refused_hosts.is_empty() {
        let hosts = finished.refused_hosts.join(", ");
        eprintln!("botfleet: refused connections to {hosts}; --allow adds a host");
    }

    let (code, reason) = match finished.exit {
        CommandExit::Code(code) => return Ok(code),
        CommandExit::Signal(signal) => (
            EXIT_SIGNAL_BASE + signal,
            format!("killed by signal {signal}"),
        ),
        CommandExit::TimedOut => (EXIT_TIMED_OUT, "timed out".into()),
        CommandExit::TooMuchOutput => (EXIT_OVER_LIMIT, "killed for too much output".into()),
        CommandExit::OverLimit(limit) => (EXIT_OVER_LIMIT, format!("ended, because {limit},")),
    };
    eprintln!("botfleet: {reason} after {:.1?}", finished.duration);
    Ok(code)
}
