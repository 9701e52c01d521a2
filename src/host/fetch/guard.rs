//! Decides which URLs and addresses may be fetched, so that a model cannot reach this machine or
//! its private network.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use ipnet::IpNet;
use reqwest::Url;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

use crate::base::text::truncate_end;

const MAX_URL_BYTES: usize = 8000;

const MAX_QUOTED_URL_CHARS: usize = 100;
/// This is short, because a machine behind a proxy may have no DNS at all.
const PROXIED_LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);
const LOCAL_SUFFIXES: [&str; 7] = [
    "localhost",
    "local",
    "localdomain",
    "internal",
    "lan",
    "home",
    "arpa",
];
const NOT_PUBLIC: &str = "it is not a public address, and only those may be fetched";

/// Proxies such as Clash and Surge answer every DNS query from this range, and route by the name
/// behind it.
const FAKE_IP_RANGE: IpNet = v4([198, 18, 0, 0], 15);
/// If even this name resolves into [`FAKE_IP_RANGE`], such a proxy is in use.
pub const KNOWN_PUBLIC_HOST: &str = "example.com";
const NAT64: IpNet = v6([0x64, 0xff9b], 96);
const GLOBAL_UNICAST: IpNet = v6([0x2000, 0], 3);
/// Private, loopback, link-local, multicast and other special-purpose ranges.
const SPECIAL_RANGES: [IpNet; 18] = [
    v4([0, 0, 0, 0], 8),
    v4([10, 0, 0, 0], 8),
    v4([100, 64, 0, 0], 10),
    v4([127, 0, 0, 0], 8),
    v4([169, 254, 0, 0], 16),
    v4([172, 16, 0, 0], 12),
    v4([192, 0, 0, 0], 24),
    v4([192, 0, 2, 0], 24),
    v4([192, 88, 99, 0], 24),
    v4([192, 168, 0, 0], 16),
    FAKE_IP_RANGE,
    v4([198, 51, 100, 0], 24),
    v4([203, 0, 113, 0], 24),
    v4([224, 0, 0, 0], 3),
    v6([0x2001, 0], 23),
    v6([0x2001, 0xdb8], 32),
    v6([0x2002, 0], 16),
    v6([0x3fff, 0], 20),
];

const fn v4([a, b, c, d]: [u8; 4], prefix_len: u8) -> IpNet {
    IpNet::new_assert(IpAddr::V4(Ipv4Addr::new(a, b, c, d)), prefix_len)
}

/// Takes the first two segments of the address. The rest are zero.
const fn v6([a, b]: [u16; 2], prefix_len: u8) -> IpNet {
    IpNet::new_assert(
        IpAddr::V6(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0)),
        prefix_len,
    )
}

/// Mapped and NAT64 addresses, like loopback and unique local ones, lie outside global unicast.
pub fn is_public(address: IpAddr) -> bool {
    (address.is_ipv4() || GLOBAL_UNICAST.contains(&address))
        && !SPECIAL_RANGES.iter().any(|range| range.contains(&address))
}

fn is_fake_ip(address: &IpAddr) -> bool {
    FAKE_IP_RANGE.contains(address)
}

/// The host of `url`, if it is an IP address rather than a name.
pub fn ip_literal(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

/// Parses a URL that the model gave, or that a redirect from `base` gave.
pub fn parse_url(text: &str, base: Option<&Url>) -> Result<Url, String> {
    let text = text.trim();
    let unusable = |why: &str| {
        let quoted = truncate_end(text, MAX_QUOTED_URL_CHARS);
        format!("{quoted:?} {why}. Give a URL like https://example.com/page.")
    };

    let url = match Url::options().base_url(base).parse(text) {
        Ok(url) if text.len() <= MAX_URL_BYTES => url,
        _ => return Err(unusable("is not a usable URL")),
    };
    if !["http", "https"].contains(&url.scheme()) {
        return Err(unusable("is not http or https"));
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(
            "A URL with a user name or password is not fetched. Give it without them.".into(),
        );
    }

    // The parser also reads forms such as `0x7f.1` as an IPv4 address.
    let has_host_of_base = base.is_some_and(|base| base.host() == url.host());
    if let Some(IpAddr::V4(address)) = ip_literal(&url)
        && !has_host_of_base
        && !text.contains(&format!("//{address}"))
    {
        return Err(unusable("spells its address in an unusual way"));
    }
    Ok(url)
}

type DnsLookup = dyn Fn(String) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> + Send + Sync;

/// Checks hosts and DNS answers. Tests replace both fields.
#[derive(Clone)]
pub struct AddressGuard {
    pub is_allowed: fn(IpAddr) -> bool,
    pub lookup: Arc<DnsLookup>,
}

impl AddressGuard {
    /// Allows only public addresses, and uses the system's resolver.
    pub fn public() -> Self {
        async fn lookup(name: String) -> io::Result<Vec<IpAddr>> {
            let sockets = tokio::net::lookup_host((name, 0)).await?;
            Ok(sockets.map(|socket| socket.ip()).collect())
        }
        Self {
            is_allowed: is_public,
            lookup: Arc::new(|name| Box::pin(lookup(name))),
        }
    }

    /// Makes the checks that need no DNS.
    pub fn check_host(&self, url: &Url) -> Result<(), String> {
        let name = url.host_str().unwrap_or_default().trim_end_matches('.');
        let is_allowed = match ip_literal(url) {
            Some(address) => (self.is_allowed)(address),
            None => name
                .rsplit_once('.')
                .is_some_and(|(_, suffix)| !LOCAL_SUFFIXES.contains(&suffix)),
        };
        if is_allowed {
            Ok(())
        } else {
            Err(NOT_PUBLIC.into())
        }
    }

    /// Checks the DNS answer for a request that goes through a proxy. A proxy resolves names
    /// itself, so a name that does not resolve here is left to it.
    pub async fn check_for_proxy(&self, url: &Url) -> Result<(), String> {
        let Some(name) = url.domain() else {
            return Ok(());
        };
        let lookup = (self.lookup)(name.into());
        if let Ok(Ok(answer)) = tokio::time::timeout(PROXIED_LOOKUP_TIMEOUT, lookup).await
            && !answer.is_empty()
        {
            self.check_answer(answer).await?;
        }
        Ok(())
    }

    /// Returns the addresses of a DNS answer that may be connected to. If one address is not
    /// allowed, the whole answer is refused.
    pub async fn check_answer(&self, mut answer: Vec<IpAddr>) -> Result<Vec<IpAddr>, String> {
        if answer.iter().any(is_fake_ip) && self.is_behind_fake_ip_proxy().await {
            answer.retain(is_fake_ip);
            return Ok(answer);
        }

        // DNS64 adds these to the true answers.
        answer.retain(|address| !NAT64.contains(address));
        if !answer.is_empty() && answer.iter().all(|address| (self.is_allowed)(*address)) {
            Ok(answer)
        } else {
            Err(NOT_PUBLIC.into())
        }
    }

    async fn is_behind_fake_ip_proxy(&self) -> bool {
        let answer = (self.lookup)(KNOWN_PUBLIC_HOST.into()).await;
        answer.is_ok_and(|addresses| addresses.iter().any(is_fake_ip))
    }
}

impl Resolve for AddressGuard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let answer = (guard.lookup)(name.as_str().into())
                .await
                .map_err(|_| "the name does not resolve")?;
            let checked = guard.check_answer(answer).await?;
            let sockets = checked
                .into_iter()
                .map(|address| SocketAddr::new(address, 0));
            Ok(Box::new(sockets) as Addrs)
        })
    }
}
