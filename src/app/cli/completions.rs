//! `botfleet completions`.

use std::io::{ErrorKind, Write};

use clap::CommandFactory;
use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Options {
    shell: Shell,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    // The generator panics if it cannot write, and a reader such as `head` may have had enough.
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
