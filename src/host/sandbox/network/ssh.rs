//! The hidden subcommand that carries ssh through the gateway's proxy. ssh ignores the proxy
//! variables, so git has it start this binary as its `ProxyCommand`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, ensure};

pub const SUBCOMMAND: &str = "__tunnel";

/// What to add to an ssh command line.
pub fn option(binary: &Path, proxy_port: u16) -> io::Result<String> {
    let quote = |text: &str| {
        shlex::try_quote(text)
            .map(String::from)
            .map_err(io::Error::other)
    };
    let command = format!(
        "ProxyCommand={} {SUBCOMMAND} {proxy_port} %h:%p",
        quote(&binary.to_string_lossy())?
    );
    Ok(format!("-o {}", quote(&command)?))
}

pub fn main() -> ExitCode {
    let Err(error) = tunnel() else {
        return ExitCode::SUCCESS;
    };
    eprintln!("botfleet: {error:#}");
    ExitCode::FAILURE
}

/// Joins standard input and output to the host that the arguments name.
fn tunnel() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(2);
    let proxy_port: u16 = arguments.next().context("no proxy")?.parse()?;
    let target = arguments.next().context("no host")?;

    let mut to_server = TcpStream::connect((Ipv4Addr::LOCALHOST, proxy_port))?;
    to_server
        .write_all(format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n").as_bytes())?;
    let mut from_server = BufReader::new(to_server.try_clone()?);
    let lines = from_server.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let status = head.first().context("the proxy hung up")?;
    ensure!(
        status.contains(" 200"),
        "the sandbox's proxy answered {status:?} for {target}"
    );

    std::thread::spawn(move || {
        io::copy(&mut io::stdin(), &mut to_server)?;
        to_server.shutdown(Shutdown::Write)
    });
    // `io::stdout` would buffer until a line ends.
    let mut stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    io::copy(&mut from_server, &mut stdout)?;
    Ok(())
}
