//! Lets the gateway listen on ports inside a sandbox's private network.
//!
//! The first program in the sandbox opens the ports, passes their sockets out over a Unix socket,
//! and executes the command. A socket stays in the network in which it was made, so no relay has to
//! run beside the command.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Context;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use tempfile::TempDir;
use tokio::io::Interest;

pub const SUBCOMMAND: &str = "__listen";
/// Where the Unix socket is, as the sandbox sees it.
pub const SOCKET_INSIDE: &str = "/run/botfleet-network";
const SOCKET_NAME: &str = "socket";
#[cfg(target_os = "linux")]
const CLOSE_ON_EXEC: RecvFlags = RecvFlags::CMSG_CLOEXEC;
#[cfg(not(target_os = "linux"))]
const CLOSE_ON_EXEC: RecvFlags = RecvFlags::empty();

/// The gateway's end of the Unix socket. It accepts one connection, and is gone before the command
/// starts.
pub struct Handover {
    folder: TempDir,
    listener: UnixListener,
}

impl Handover {
    pub fn open() -> io::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("botfleet-network-")
            .tempdir()?;
        std::fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;

        // A socket's path may have only 107 bytes. The folder's own path may be longer, so it is
        // named through a descriptor.
        let opened = File::open(&folder)?;
        let short_path = format!("/proc/self/fd/{}/{SOCKET_NAME}", opened.as_raw_fd());
        let listener = UnixListener::bind(short_path)?;
        Ok(Self { folder, listener })
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join(SOCKET_NAME)
    }

    /// Waits for the sandbox to connect, and returns the listeners that it sends.
    pub async fn receive(self) -> io::Result<Vec<TcpListener>> {
        self.listener.set_nonblocking(true)?;
        let (stream, _) = tokio::net::UnixListener::from_std(self.listener)?
            .accept()
            .await?;
        drop(self.folder);
        let mut listeners = Vec::new();
        while let Some(listener) = stream
            .async_io(Interest::READABLE, || receive_listener(&stream))
            .await?
        {
            listeners.push(listener);
        }
        Ok(listeners)
    }
}

fn receive_listener(stream: impl AsFd) -> io::Result<Option<TcpListener>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(
        stream,
        &mut [IoSliceMut::new(&mut [0])],
        &mut control,
        CLOSE_ON_EXEC,
    )?;
    let Some(RecvAncillaryMessage::ScmRights(mut sockets)) = control.drain().next() else {
        return Ok(None);
    };
    Ok(sockets.next().map(TcpListener::from))
}

/// The arguments that make this binary open `ports`. The command's arguments follow them.
pub fn arguments(ports: &[u16]) -> [OsString; 2] {
    let ports: Vec<_> = ports.iter().map(u16::to_string).collect();
    [SUBCOMMAND.into(), ports.join(",").into()]
}

/// The sandbox's end, which only returns if it fails.
pub fn listen_and_exec() -> anyhow::Result<Infallible> {
    let mut arguments = std::env::args_os().skip(2);
    let ports = arguments.next().context("no ports")?;
    let program = arguments.next().context("no program")?;

    let gateway = UnixStream::connect(SOCKET_INSIDE).context("cannot reach the gateway's proxy")?;
    for port in ports.to_string_lossy().split(',') {
        let port: u16 = port.parse()?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .with_context(|| format!("port {port}"))?;
        send_listener(&gateway, &listener)?;
        // `localhost` may mean either, but not every machine has IPv6.
        if let Ok(listener) = TcpListener::bind((Ipv6Addr::LOCALHOST, port)) {
            send_listener(&gateway, &listener)?;
        }
    }
    Err(Command::new(program).args(arguments).exec().into())
}

fn send_listener(gateway: &UnixStream, listener: &TcpListener) -> io::Result<()> {
    let sockets = [listener.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&sockets));
    sendmsg(
        gateway,
        &[IoSlice::new(&[0])],
        &mut control,
        SendFlags::empty(),
    )?;
    Ok(())
}
