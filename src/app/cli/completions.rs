//! `botfleet completions` prints a completion script for a shell.

use std::io::{ErrorKind, Write};

use clap::CommandFactory;
use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Options {
    shell: Shell,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    // The generator panics if it cannot write, so it writes to a buffer: a reader such as `head`
    // may close the pipe early.
    let mut script = Vec::new();
    clap_complete::generate(
        options.shell,
        &mut super::Arguments::command(),
        "botfleet",
        &mut script,
    );
    match std::io::stdout().write_all(&script) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
