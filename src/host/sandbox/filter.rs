//! The process that git starts in a filter's place. It runs the filter in the sandbox, and passes
//! its streams on.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread;

use anyhow::{Context, Result, ensure};

use super::plan::{Layout, Plan, Request, Role};
use super::{Kind, Sandbox, Supervised};
use crate::config::{Credentials, Env, Network};
use crate::host::git::Filter;

pub fn main() -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    match runtime
        .map_err(Into::into)
        .and_then(|runtime| runtime.block_on(run()))
    {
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

/// Returns whether the filter succeeded.
async fn run() -> Result<bool> {
    let mut arguments = std::env::args_os()
        .skip(2)
        .map(|argument| argument.to_string_lossy().into_owned());
    let filter: Filter = serde_json::from_str(&arguments.next().context("it has no orders")?)?;
    let command = match arguments.next() {
        Some(file) => with_file(&filter.command, &shlex::try_quote(&file)?),
        None => filter.command.clone(),
    };
    let sandbox = Sandbox::new(&filter.home, environment(&filter.command));
    let kind = sandbox.kind(filter.sandbox).await;
    ensure!(
        kind != Kind::None,
        "this machine has no sandbox; install bubblewrap, or set harness.sandbox = \"off\""
    );

    fs::create_dir_all(&filter.writable)?;
    fs::create_dir_all(&filter.folder)?;
    let request = Request {
        command,
        workspace: filter.writable,
        readable: vec![filter.readable],
        cache: filter.cache,
        network: Network::Off,
        credentials: Credentials::default(),
        settings: filter.sandbox,
    };
    let Layout {
        mut launch,
        view,
        scratch,
        link,
    } = request.lay_out(&sandbox.host, kind)?;
    let writable = std::mem::replace(&mut launch.cwd, filter.folder.canonicalize()?);
    launch.env.insert(
        "BOTFLEET_WRITABLE".into(),
        writable.to_string_lossy().into(),
    );
    let walls = launch.wall_in(&sandbox.host, kind, view, &scratch, &link)?;
    relay(Supervised::start(&Plan {
        launch,
        role: Role::Session { scratch, walls },
    })?)
    .await
}

/// Expands `%f` and `%%` as git does.
fn with_file(command: &str, quoted_file: &str) -> String {
    command
        .split("%%")
        .map(|part| part.replace("%f", quoted_file))
        .collect::<Vec<_>>()
        .join("%")
}

/// A tool often installs itself with the full path of a virtual environment's Python. What is on
/// the PATH is visible.
fn environment(command: &str) -> Env {
    let mut env: Vec<_> = Env::of_process()
        .iter()
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect();
    let program = shlex::Shlex::new(command)
        .next()
        .map(PathBuf::from)
        .filter(|program| program.is_absolute());
    if let Some(folder) = program
        .as_deref()
        .and_then(Path::parent)
        .filter(|folder| folder.ends_with("bin"))
        && let Some((_, search)) = env.iter_mut().find(|(name, _)| name == "PATH")
    {
        *search += &format!(":{}", folder.display());
    }
    env.into_iter().collect()
}

async fn relay(
    Supervised {
        stdin,
        stdout,
        stderr,
        guard: _guard,
        mut supervisor,
    }: Supervised,
) -> Result<bool> {
    let input = File::from(stdin.into_owned_fd()?);
    let output = File::from(stdout.into_owned_fd()?);
    let errors = File::from(stderr.into_owned_fd()?);
    let unbuffered = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    // A filter need not read all of its input.
    thread::spawn(move || pump(io::stdin(), input));
    let complaining = thread::spawn(move || pump(errors, io::stderr()));
    pump(output, unbuffered)?;
    let status = supervisor.wait().await?;
    let _ = complaining.join();
    Ok(status.success())
}

/// `io::copy` would splice, and hold the lock of a pipe that git writes too for as long as it
/// waits.
fn pump(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(count) => to.write_all(&buffer[..count])?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
