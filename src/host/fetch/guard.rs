//! Which URLs and addresses may be fetched.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use ipnet::IpNet;
use reqwest::Url;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

use crate::base::text::head;

const LONGEST_URL: usize = 8000;
/// Behind a proxy there may be no DNS at all, so it is not waited on for long.
const LOOKUP_BEHIND_PROXY: Duration = Duration::from_secs(3);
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
const FAKE_IP: IpNet = v4([198, 18, 0, 0], 15);
/// A name that is public for certain. If it, too, resolves into [`FAKE_IP`], such a proxy is at
/// work.
pub const WITNESS: &str = "example.com";
const NAT64: IpNet = v6([0x64, 0xff9b], 96);
const GLOBAL_UNICAST: IpNet = v6([0x2000, 0], 3);
const SPECIAL: [IpNet; 18] = [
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
    FAKE_IP,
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
        && !SPECIAL.iter().any(|range| range.contains(&address))
}

pub fn literal(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

/// A URL as the model gave it, or as a redirect from `base` did.
pub fn parse(text: &str, base: Option<&Url>) -> Result<Url, String> {
    let text = text.trim();
    let unusable = |why: &str| {
        format!(
            "{:?} {why}. Give a URL like https://example.com/page.",
            head(text, 100)
        )
    };
    let url = Url::options()
        .base_url(base)
        .parse(text)
        .ok()
        .filter(|_| text.len() <= LONGEST_URL);
    let url = url.ok_or_else(|| unusable("is not a usable URL"))?;
    if !["http", "https"].contains(&url.scheme()) {
        return Err(unusable("is not http or https"));
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(
            "A URL with a user name or password is not fetched. Give it without them.".into(),
        );
    }
    let is_inherited = base.is_some_and(|base| base.host() == url.host());
    if let Some(IpAddr::V4(address)) = literal(&url)
        && !is_inherited
        && !text.contains(&format!("//{address}"))
    {
        return Err(unusable("spells its address in an unusual way"));
    }
    Ok(url)
}

type Lookup = dyn Fn(String) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> + Send + Sync;

#[derive(Clone)]
pub struct Guard {
    pub allows: fn(IpAddr) -> bool,
    pub lookup: Arc<Lookup>,
}

impl Guard {
    pub fn public() -> Self {
        async fn lookup(name: String) -> io::Result<Vec<IpAddr>> {
            Ok(tokio::net::lookup_host((name, 0))
                .await?
                .map(|found| found.ip())
                .collect())
        }
        Self {
            allows: is_public,
            lookup: Arc::new(|name| Box::pin(lookup(name))),
        }
    }

    /// Judges what can be judged without DNS.
    pub fn check_host(&self, url: &Url) -> Result<(), String> {
        let name = url.host_str().unwrap_or_default().trim_end_matches('.');
        let is_allowed = match literal(url) {
            Some(address) => (self.allows)(address),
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

    /// A proxy resolves names itself, so one that does not resolve here is left to it.
    pub async fn check_for_proxy(&self, url: &Url) -> Result<(), String> {
        let Some(name) = url.domain() else {
            return Ok(());
        };
        match tokio::time::timeout(LOOKUP_BEHIND_PROXY, (self.lookup)(name.into())).await {
            Ok(Ok(answer)) if !answer.is_empty() => self.check_answer(answer).await.map(drop),
            _ => Ok(()),
        }
    }

    /// The addresses of a DNS answer that may be connected to. One bad address spoils it.
    pub async fn check_answer(&self, mut answer: Vec<IpAddr>) -> Result<Vec<IpAddr>, String> {
        let is_fake = |address: &IpAddr| FAKE_IP.contains(address);
        if answer.iter().any(is_fake)
            && (self.lookup)(WITNESS.into())
                .await
                .is_ok_and(|it| it.iter().any(is_fake))
        {
            answer.retain(is_fake);
            return Ok(answer);
        }
        // DNS64 adds these to the true answers.
        answer.retain(|address| !NAT64.contains(address));
        let is_allowed = !answer.is_empty() && answer.iter().all(|address| (self.allows)(*address));
        if is_allowed {
            Ok(answer)
        } else {
            Err(NOT_PUBLIC.into())
        }
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let answer = (guard.lookup)(name.as_str().into())
                .await
                .map_err(|_| "the name does not resolve")?;
            let checked = guard.check_answer(answer).await?;
            Ok(Box::new(
                checked
                    .into_iter()
                    .map(|address| SocketAddr::new(address, 0)),
            ) as Addrs)
        })
    }
}
