//! `botfleet sandbox`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};

use crate::config::{Credentials, Env, SandboxChoice};
use crate::sandbox::{Exit, Job, Kind, Sandbox};

const MOST_CHARACTERS: usize = 30_000;

#[derive(Args)]
pub struct Options {
    /// Which sandbox to use
    #[arg(long, value_enum, default_value = "auto")]
    kind: Choice,
    /// Cut the command off from the network
    #[arg(long)]
    no_network: bool,
    /// Another folder that the command may read
    #[arg(long, value_name = "DIR")]
    read: Vec<PathBuf>,
    /// Kill the command after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    timeout: u32,
    /// A shell command in quotes, or a program and its arguments
    #[arg(last = true, required = true)]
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
    let choice = match options.kind {
        Choice::Auto => SandboxChoice::Auto,
        Choice::Bubblewrap => SandboxChoice::Bubblewrap,
        Choice::Landlock => SandboxChoice::Landlock,
        Choice::Off => SandboxChoice::Off,
    };
    let command = match options.command.as_slice() {
        [line] => line.clone(),
        words => shlex::try_join(words.iter().map(String::as_str))?,
    };
    for folder in &options.read {
        folder.metadata().with_context(|| format!("--read {}", folder.display()))?;
    }
    let job = Job {
        command: &command,
        workspace: &std::env::current_dir()?,
        readable: &options.read,
        cache: &home.join("data/cache/sandbox"),
        network: !options.no_network,
        credentials: &Credentials::default(),
        timeout: Duration::from_secs(options.timeout.into()),
        most_characters: MOST_CHARACTERS,
    };
    let sandbox = Sandbox::new(home, Env::of_process());
    let finished = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let kind = sandbox.kind(choice).await;
        ensure!(kind != Kind::None, "no such sandbox works here. Install bubblewrap, or pass `--kind off`");
        eprintln!("botfleet: sandbox: {}", format!("{kind:?}").to_lowercase());
        Ok(sandbox.run(choice, job).await?)
    })?;
    let mut stdout = std::io::stdout();
    stdout.write_all(finished.output.as_bytes()).and_then(|()| stdout.flush())?;
    if let Some(kept) = finished.kept {
        eprintln!("botfleet: the whole output is in {kept}");
    }
    // The codes are those of a shell and of `timeout`.
    let (code, why) = match finished.exit {
        Exit::Code(code) => return Ok(code),
        Exit::Signal(signal) => (128 + signal, format!("killed by signal {signal}")),
        Exit::TimedOut => (124, "timed out".into()),
        Exit::TooMuchOutput => (125, "killed for too much output".into()),
    };
    eprintln!("botfleet: {why} after {:.1?}", finished.took);
    Ok(code)
}
