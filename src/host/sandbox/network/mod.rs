//! Sets up a command's network. By default a command can connect only through a proxy in the
//! gateway, which `docs/reference/network.md` describes.

mod allowlist;
pub mod handover;
mod proxy;
mod proxy_variables;
pub mod ssh;

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::try_join_all;
use rustix::process::{Resource, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;

use self::allowlist::Allowlist;
use self::handover::Handover;
use self::proxy::Proxy;
pub use self::proxy::RefusedHosts;
use super::host::Host;
use super::settings::PackageSettings;
use super::{SandboxKind, own_binary, variables};
use crate::config::{HostRule, Network};
use crate::host::fetch::dial::Dialer;

/// These lie below the ephemeral ports, and tests rarely choose them. Where commands share the
/// machine's loopback, each may connect only to its own port in this range. Otherwise it could use
/// the proxy of a command that is allowed more hosts.
const PROXY_PORTS: Range<u16> = 23128..25128;
const MAX_OPEN_FILES: u64 = 65_536;

/// The network that a command will have when it starts.
pub enum CommandNetwork {
    Off,
    Open,
    Proxied(Box<PendingProxy>),
}

/// A proxy that has its port, but does not serve yet.
pub struct PendingProxy {
    allowlist: Allowlist,
    dialer: Dialer,
    port: u16,
    listener: ProxyListener,
    unprotected_store_port: Option<u16>,
}

/// Where a proxy's connections will come from.
enum ProxyListener {
    /// Under bubblewrap: the command has a loopback of its own.
    Private(Handover),
    /// Under Landlock: it shares the machine's.
    Shared(TcpListener),
}

/// What a process that shares the machine's network may connect to.
#[derive(Serialize, Deserialize)]
pub enum NetworkAccess {
    Nothing,
    Everything,
    /// The `open` ports, and those on which the command itself could listen, except the `closed`
    /// ones.
    Ports {
        open: Vec<u16>,
        closed: Vec<u16>,
    },
}

/// Each connection through a proxy takes two descriptors of this process, whose usual limit is
/// 1,024.
pub fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = limit
        .maximum
        .map_or(MAX_OPEN_FILES, |maximum| maximum.min(MAX_OPEN_FILES));
    limit.current = limit.current.map(|current| current.max(wanted));
    // If this is refused, fewer connections can be open at once.
    let _ = setrlimit(Resource::Nofile, limit);
}

/// Everything that decides a command's network.
pub struct NetworkRequest<'a> {
    pub host: &'a Host,
    pub kind: SandboxKind,
    pub network: &'a Network,
    pub unprotected_store_port: Option<u16>,
}

impl NetworkRequest<'_> {
    /// If the command gets a proxy, this also points its variables and settings at that.
    pub fn prepare(
        &self,
        env: &mut BTreeMap<String, String>,
        settings: &mut PackageSettings,
    ) -> io::Result<CommandNetwork> {
        let is_unconfined = matches!(self.kind, SandboxKind::None | SandboxKind::Off);
        match self.network {
            Network::Off => Ok(CommandNetwork::Off),
            // The store is not checked: an unconfined command could read its password anyway.
            Network::Open | Network::Listed(_) if is_unconfined => Ok(CommandNetwork::Open),
            Network::Open => {
                self.refuse_if_store_is_reachable(|_| true, "`network = true` lets it reach")?;
                Ok(CommandNetwork::Open)
            }
            Network::Listed(listed) => {
                let proxy = self.prepare_proxy(listed, env, settings)?;
                Ok(CommandNetwork::Proxied(Box::new(proxy)))
            }
        }
    }

    fn prepare_proxy(
        &self,
        listed: &[HostRule],
        env: &mut BTreeMap<String, String>,
        settings: &mut PackageSettings,
    ) -> io::Result<PendingProxy> {
        let upstream = proxy_variables::upstream_proxy(&self.host.env, env, settings.take_proxy());
        let dialer = Dialer::new(&upstream);

        let mut mirrors = settings.mirrors();
        mirrors.extend(variables::mirrors(env));
        let rules = mirrors
            .iter()
            .filter_map(|url| HostRule::parse(url).ok())
            .chain(listed.iter().cloned());
        let allowlist = Allowlist::new(rules.collect(), self.unprotected_store_port);

        let local_ports = allowlist.local_ports();
        self.refuse_if_store_is_reachable(
            |port| local_ports.contains(&port),
            "`network` lists the port of",
        )?;
        let (listener, port) = self.open_listener(&local_ports)?;

        proxy_variables::point_at_proxy(env, port, &ssh::option(&own_binary()?, port)?);
        settings.maven.proxy_port = Some(port);
        Ok(PendingProxy {
            allowlist,
            dialer,
            port,
            listener,
            unprotected_store_port: self.unprotected_store_port,
        })
    }

    /// Also returns the proxy's port, which is chosen to differ from `local_ports`.
    fn open_listener(&self, local_ports: &[u16]) -> io::Result<(ProxyListener, u16)> {
        let mut candidates = PROXY_PORTS.filter(|port| !local_ports.contains(port));
        if self.kind == SandboxKind::Bubblewrap {
            let port = candidates.next().unwrap_or(PROXY_PORTS.start);
            return Ok((ProxyListener::Private(Handover::open()?), port));
        }

        #[cfg(target_os = "linux")]
        self.refuse_if_store_is_reachable(
            |_| !super::linux::can_filter_ports(),
            "before Linux 6.7, Landlock cannot keep it from",
        )?;
        let addresses: Vec<_> = candidates
            .map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)))
            .collect();
        let listener = TcpListener::bind(&addresses[..])?;
        let port = listener.local_addr()?.port();
        Ok((ProxyListener::Shared(listener), port))
    }

    /// Fails if the command could reach a Redis store that has no password, since whoever can write
    /// to the store can make themselves a lead. `how` begins the error's sentence.
    fn refuse_if_store_is_reachable(
        &self,
        is_reachable: impl Fn(u16) -> bool,
        how: &str,
    ) -> io::Result<()> {
        if self.unprotected_store_port.is_some_and(is_reachable) {
            let fix = "A lead must give Redis a password and set `store.password`";
            return Err(io::Error::other(format!(
                "{how} the fleet's own Redis, which has no password. {fix}"
            )));
        }
        Ok(())
    }
}

impl CommandNetwork {
    /// What Landlock must let the command connect to.
    pub fn access(&self) -> NetworkAccess {
        match self {
            Self::Off => NetworkAccess::Nothing,
            Self::Open => NetworkAccess::Everything,
            Self::Proxied(proxy) => {
                // The user's proxy would bypass ours, wherever it runs.
                let mut closed = proxy.dialer.proxy_ports();
                if let Some(port) = proxy.unprotected_store_port {
                    closed.push(port);
                }
                closed.extend(PROXY_PORTS);
                NetworkAccess::Ports {
                    open: proxy.ports(),
                    closed,
                }
            }
        }
    }

    /// For a private network: the Unix socket to show in it, and the ports to open there.
    pub fn handover(&self) -> Option<(PathBuf, Vec<u16>)> {
        let Self::Proxied(proxy) = self else {
            return None;
        };
        let ProxyListener::Private(handover) = &proxy.listener else {
            return None;
        };
        Some((handover.socket(), proxy.ports()))
    }

    /// Runs the command's proxy, if it has one, until the handle is dropped.
    pub fn serve(self, refused: RefusedHosts) -> Option<AbortOnDropHandle<()>> {
        let Self::Proxied(proxy) = self else {
            return None;
        };
        let task = tokio::spawn(async move {
            if let Err(error) = proxy.serve(refused).await {
                tracing::warn!(%error, "a command's proxy has failed");
            }
        });
        Some(AbortOnDropHandle::new(task))
    }
}

impl PendingProxy {
    fn ports(&self) -> Vec<u16> {
        [vec![self.port], self.allowlist.local_ports()].concat()
    }

    async fn serve(self, refused: RefusedHosts) -> io::Result<()> {
        let listeners = match self.listener {
            ProxyListener::Private(handover) => handover.receive().await?,
            ProxyListener::Shared(listener) => vec![listener],
        };
        let proxy = Arc::new(Proxy::new(self.allowlist, self.dialer, self.port, refused));
        let servers = listeners
            .into_iter()
            .map(|listener| proxy.clone().serve(listener));
        try_join_all(servers).await?;
        Ok(())
    }
}
