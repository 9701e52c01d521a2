//! A command's network. By default it goes out only through a proxy in the gateway, which
//! `docs/network.md` describes.

mod allowlist;
mod clients;
pub mod handover;
mod proxy;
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
use super::settings::Settings;
use super::{Kind, own_binary, variables};
use crate::config::{HostRule, Network};
use crate::host::fetch::dial::Dialer;

/// Below the ephemeral ports, and no usual choice of a test. Where commands share the machine's
/// loopback, all of these but a command's own are closed to it, or it could use the proxy of
/// another that has more hosts.
const PROXY_PORTS: Range<u16> = 23128..25128;
const MAX_OPEN_FILES: u64 = 65_536;

/// A command's network, ready for it to start.
pub enum Link {
    Off,
    Open,
    Proxied(Box<Egress>),
}

/// A proxy that has its port and does not serve yet.
pub struct Egress {
    allowlist: Allowlist,
    dialer: Dialer,
    port: u16,
    entrance: Entrance,
    unprotected_store_port: Option<u16>,
}

enum Entrance {
    /// Under bubblewrap: the command has a loopback of its own.
    Private(Handover),
    /// Under Landlock: it shares the machine's.
    Shared(TcpListener),
}

/// What a process that shares the machine's network may connect to.
#[derive(Serialize, Deserialize)]
pub enum Reach {
    Nothing,
    Everything,
    /// The `open` ports, and any on which the command itself could come to listen, except the
    /// `closed` ones.
    Ports {
        open: Vec<u16>,
        closed: Vec<u16>,
    },
}

/// Each connection through a proxy takes two descriptors of this process, whose usual limit is
/// 1,024.
pub fn allow_many_open_files() {
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = limit
        .maximum
        .map_or(MAX_OPEN_FILES, |maximum| maximum.min(MAX_OPEN_FILES));
    limit.current = limit.current.map(|current| current.max(wanted));
    // Where it is refused, connections wait for each other sooner.
    let _ = setrlimit(Resource::Nofile, limit);
}

/// All that decides a command's network.
pub struct Wanted<'a> {
    pub host: &'a Host,
    pub kind: Kind,
    pub network: &'a Network,
    pub unprotected_store_port: Option<u16>,
}

impl Wanted<'_> {
    /// Points the command's variables and settings at the proxy, if it gets one.
    pub fn link(
        &self,
        env: &mut BTreeMap<String, String>,
        settings: &mut Settings,
    ) -> io::Result<Link> {
        let listed = match self.network {
            Network::Off => return Ok(Link::Off),
            // Without a sandbox the command can read the store's password too.
            _ if matches!(self.kind, Kind::None | Kind::Off) => return Ok(Link::Open),
            Network::Open => {
                self.protect_store(|_| true, "`network = true` lets it reach")?;
                return Ok(Link::Open);
            }
            Network::Listed(listed) => listed,
        };
        let dialer = Dialer::new(&clients::users_proxy(
            &self.host.env,
            env,
            settings.take_proxy(),
        ));
        let mirrors = settings
            .mirrors()
            .into_iter()
            .chain(variables::mirrors(env));
        let rules = mirrors
            .filter_map(|url| HostRule::parse(&url).ok())
            .chain(listed.iter().cloned());
        let allowlist = Allowlist::new(rules.collect(), self.unprotected_store_port);

        let local_ports = allowlist.local_ports();
        self.protect_store(
            |port| local_ports.contains(&port),
            "`network` lists the port of",
        )?;
        let (entrance, port) = if self.kind == Kind::Bubblewrap {
            let free = PROXY_PORTS
                .into_iter()
                .find(|port| !local_ports.contains(port));
            (
                Entrance::Private(Handover::open()?),
                free.unwrap_or(PROXY_PORTS.start),
            )
        } else {
            #[cfg(target_os = "linux")]
            self.protect_store(
                |_| !super::linux::can_filter_ports(),
                "before Linux 6.7, Landlock cannot keep it from",
            )?;
            let free = PROXY_PORTS.filter(|port| !local_ports.contains(port));
            let addresses: Vec<_> = free
                .map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)))
                .collect();
            let listener = TcpListener::bind(&addresses[..])?;
            let port = listener.local_addr()?.port();
            (Entrance::Shared(listener), port)
        };
        clients::point_at_proxy(env, port, &ssh::option(&own_binary()?, port)?);
        settings.maven.proxy_port = Some(port);
        let unprotected_store_port = self.unprotected_store_port;
        Ok(Link::Proxied(Box::new(Egress {
            allowlist,
            dialer,
            port,
            entrance,
            unprotected_store_port,
        })))
    }

    /// Whoever can write to the store can make themselves a lead.
    fn protect_store(&self, is_reachable: impl Fn(u16) -> bool, how: &str) -> io::Result<()> {
        if self.unprotected_store_port.is_some_and(is_reachable) {
            let fix = "A lead must give Redis a password and set `store.password`";
            return Err(io::Error::other(format!(
                "{how} the fleet's own Redis, which has no password. {fix}"
            )));
        }
        Ok(())
    }
}

impl Link {
    pub fn reach(&self) -> Reach {
        match self {
            Self::Off => Reach::Nothing,
            Self::Open => Reach::Everything,
            Self::Proxied(egress) => {
                // The user's proxy would be a way round ours, wherever it runs.
                let mut closed = egress.dialer.proxy_ports();
                closed.extend(egress.unprotected_store_port);
                closed.extend(PROXY_PORTS);
                Reach::Ports {
                    open: egress.ports(),
                    closed,
                }
            }
        }
    }

    /// For a private network: the Unix socket to show in it, and the ports to open there.
    pub fn handover(&self) -> Option<(PathBuf, Vec<u16>)> {
        let Self::Proxied(egress) = self else {
            return None;
        };
        let Entrance::Private(handover) = &egress.entrance else {
            return None;
        };
        Some((handover.socket(), egress.ports()))
    }

    /// Serves the command until the handle is dropped.
    pub fn serve(self, refused: RefusedHosts) -> Option<AbortOnDropHandle<()>> {
        let Self::Proxied(egress) = self else {
            return None;
        };
        Some(AbortOnDropHandle::new(tokio::spawn(async move {
            if let Err(error) = egress.serve(refused).await {
                tracing::warn!(%error, "a command's proxy has failed");
            }
        })))
    }
}

impl Egress {
    fn ports(&self) -> Vec<u16> {
        [vec![self.port], self.allowlist.local_ports()].concat()
    }

    async fn serve(self, refused: RefusedHosts) -> io::Result<()> {
        let listeners = match self.entrance {
            Entrance::Private(handover) => handover.receive().await?,
            Entrance::Shared(listener) => vec![listener],
        };
        let proxy = Arc::new(Proxy::new(self.allowlist, self.dialer, self.port, refused));
        try_join_all(
            listeners
                .into_iter()
                .map(|listener| proxy.clone().serve(listener)),
        )
        .await?;
        Ok(())
    }
}
