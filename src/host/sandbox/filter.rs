//! The hidden subcommand that git starts in place of a filter. It runs the filter in the sandbox,
//! and relays its streams.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;

use anyhow::{Context, Result, ensure};

use super::plan::{ProcessRole, ReaperPlan};
use super::request::{PreparedCommand, SandboxRequest};
use super::{Sandbox, SandboxKind, SpawnedProcess};
use crate::config::{Credentials, Env, Network};
use crate::host::git::FilterCommand;

const BUFFER_BYTES: usize = 64 * 1024;

pub fn main() -> ExitCode {
    match run_blocking() {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => {
            eprintln!(
                "botfleet: this filter failed in the sandbox, where it has only tracked files and \
                 no network"
            );
            ExitCode::FAILURE
        }
        Err(error) => {
            eprintln!("botfleet: the filter was not run: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run_blocking() -> Result<bool> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(run())
}

/// Returns whether the filter succeeded.
async fn run() -> Result<bool> {
    let mut arguments = std::env::args_os()
        .skip(2)
        .map(|argument| argument.to_string_lossy().into_owned());
    let filter_json = arguments.next().context("it has no orders")?;
    let filter: FilterCommand = serde_json::from_str(&filter_json)?;
    let command = match arguments.next() {
        Some(file) => expand_file_name(&filter.command, &shlex::try_quote(&file)?),
        None => filter.command.clone(),
    };

    let sandbox = Sandbox::new(&filter.home, environment(&filter.command));
    let kind = sandbox.kind(filter.sandbox).await;
    ensure!(
        kind != SandboxKind::None,
        "this machine has no sandbox; install bubblewrap, or set harness.sandbox = \"off\""
    );

    fs::create_dir_all(&filter.writable)?;
    fs::create_dir_all(&filter.folder)?;
    let request = SandboxRequest {
        command,
        workspace: filter.writable,
        readable: vec![filter.readable],
        cache: filter.cache,
        network: Network::Off,
        credentials: Credentials::default(),
        settings: filter.sandbox,
    };
    let PreparedCommand {
        mut launch,
        view,
        scratch,
        network,
    } = request.prepare(&sandbox.host, kind)?;
    let writable = std::mem::replace(&mut launch.cwd, filter.folder.canonicalize()?);
    launch.env.insert(
        "BOTFLEET_WRITABLE".into(),
        writable.to_string_lossy().into(),
    );
    let confinement = launch.confine(&sandbox.host, kind, view, &scratch, &network)?;

    let plan = ReaperPlan {
        launch,
        role: ProcessRole::Session {
            scratch,
            confinement,
        },
    };
    relay_streams(SpawnedProcess::start(&plan)?).await
}

/// Expands `%f` and `%%` as git does.
fn expand_file_name(command: &str, quoted_file: &str) -> String {
    command
        .split("%%")
        .map(|part| part.replace("%f", quoted_file))
        .collect::<Vec<_>>()
        .join("%")
}

/// This process's environment, with the folder of the filter's program added to `PATH`. A tool
/// often installs itself with the full path of a virtual environment's Python, and the sandbox
/// shows what is on `PATH`.
fn environment(command: &str) -> Env {
    let mut env: Vec<_> = Env::from_process()
        .iter()
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect();
    if let Some(program) = shlex::Shlex::new(command).next().map(PathBuf::from)
        && program.is_absolute()
        && let Some(folder) = program.parent()
        && folder.ends_with("bin")
        && let Some((_, search_path)) = env.iter_mut().find(|(name, _)| name == "PATH")
    {
        *search_path += &format!(":{}", folder.display());
    }
    env.into_iter().collect()
}

/// Returns whether the filter succeeded.
async fn relay_streams(mut process: SpawnedProcess) -> Result<bool> {
    let input = File::from(process.stdin.into_owned_fd()?);
    let output = File::from(process.stdout.into_owned_fd()?);
    let errors = File::from(process.stderr.into_owned_fd()?);
    let unbuffered_stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);

    // This thread is never joined, because a filter need not read all of its input.
    thread::spawn(move || copy_stream(io::stdin(), input));
    let error_thread = thread::spawn(move || copy_stream(errors, io::stderr()));
    copy_stream(output, unbuffered_stdout)?;

    let status = process.reaper.wait().await?;
    // Losing the filter's messages does not change its result.
    let _ = error_thread.join();
    Ok(status.success())
}

/// Like `io::copy`, but without `splice`. While that call waits for input, it holds the lock of the
/// output pipe, which git also writes to.
fn copy_stream(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(count) => to.write_all(&buffer[..count])?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
