//! Finds and runs the gateway's own binary, whose hidden subcommands do the sandbox's work.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

/// The path of this binary, by which other programs can start it.
pub fn own_binary() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    // Linux adds this suffix once an upgrade has replaced the file.
    if let Some(text) = path.to_str()
        && let Some(original) = text.strip_suffix(" (deleted)")
    {
        return Ok(original.into());
    }
    Ok(path)
}

/// A command that runs this very binary, even if an upgrade has replaced its file.
pub fn own_subcommand(subcommand: &str) -> io::Result<Command> {
    let binary = if cfg!(target_os = "linux") {
        "/proc/self/exe".into()
    } else {
        std::env::current_exe()?
    };
    let mut command = Command::new(binary);
    command
        .arg0("botfleet")
        .arg(subcommand)
        .env_clear()
        .current_dir("/");
    Ok(command)
}
