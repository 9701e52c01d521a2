//! The machine's proxy settings.
//!
//! `NO_PROXY` is matched here, not in the client, because the guard must know whether a request
//! goes direct.

use ipnet::IpNet;
use reqwest::Url;

use super::guard::ip_literal;
use crate::base::secret::{self, Secret};
use crate::config::Env;

const UNUSABLE_PROXY: &str =
    "The machine's HTTP_PROXY or HTTPS_PROXY is not usable. Tell the person you work for.";

/// The URLs of the proxies, which are secret because they may hold a password.
pub struct Proxies {
    http: Option<Secret>,
    https: Option<Secret>,
    /// In lower case.
    no_proxy: String,
}

impl Proxies {
    pub fn from_env(env: &Env) -> Self {
        let variable = |name: &str| env.get(name).or_else(|| env.get(&name.to_lowercase()));
        let proxy = |name| {
            let url = variable(name).or_else(|| variable("ALL_PROXY"))?;
            Some(Secret::new(normalize_scheme(url)))
        };
        Self {
            http: proxy("HTTP_PROXY"),
            https: proxy("HTTPS_PROXY"),
            no_proxy: variable("NO_PROXY").unwrap_or_default().to_lowercase(),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Secret> {
        self.http.iter().chain(&self.https)
    }

    /// `None` if a request for `url` goes direct.
    pub fn for_url(&self, url: &Url) -> Option<&Secret> {
        let proxy = if url.scheme() == "https" {
            self.https.as_ref()?
        } else {
            self.http.as_ref()?
        };
        let mut entries = self.no_proxy.split([',', ' ']);
        if entries.any(|entry| matches_no_proxy_entry(url, entry)) {
            return None;
        }
        Some(proxy)
    }
}

/// Adds a missing scheme, and turns `socks5` into `socks5h`. With `socks5`, the client would
/// resolve the name here a second time, unchecked.
fn normalize_scheme(url: &str) -> String {
    match url.split_once("://") {
        Some(("socks5", rest)) => format!("socks5h://{rest}"),
        Some(_) => url.into(),
        None => format!("http://{url}"),
    }
}

/// Also registers the proxy's password for redaction.
pub fn for_reqwest(proxy: &Secret) -> Result<reqwest::Proxy, String> {
    let url = Url::parse(proxy.expose()).map_err(|_| UNUSABLE_PROXY)?;
    if !["http", "https", "socks5h"].contains(&url.scheme()) || !url.has_host() {
        return Err(UNUSABLE_PROXY.into());
    }
    secret::hide(url.password().unwrap_or_default());
    reqwest::Proxy::all(url).map_err(|_| UNUSABLE_PROXY.into())
}

/// An entry is `*`, a domain with its subdomains, an address, or a range of addresses.
fn matches_no_proxy_entry(url: &Url, entry: &str) -> bool {
    if entry == "*" {
        return true;
    }
    let Some(address) = ip_literal(url) else {
        let domain = entry.trim_start_matches(['*', '.']);
        let subdomain = url.host_str().and_then(|host| host.strip_suffix(domain));
        return !domain.is_empty()
            && subdomain.is_some_and(|subdomain| subdomain.is_empty() || subdomain.ends_with('.'));
    };
    match entry.parse::<IpNet>() {
        Ok(network) => network.contains(&address),
        Err(_) => entry.trim_matches(['[', ']']).parse() == Ok(address),
    }
}
