//! The machine's proxy settings.
//!
//! `NO_PROXY` is matched here, not in the client, because the guard must know whether a request
//! goes direct.

use ipnet::IpNet;
use reqwest::Url;

use super::guard::literal;
use crate::base::secret::{self, Secret};
use crate::config::Env;

pub struct Proxies {
    http: Option<Secret>,
    https: Option<Secret>,
    except: String,
}

impl Proxies {
    pub fn of(env: &Env) -> Self {
        let get = |name: &str| env.get(name).or_else(|| env.get(&name.to_lowercase()));
        let proxy = |name| {
            get(name)
                .or_else(|| get("ALL_PROXY"))
                .map(|url| Secret::new(whole(url)))
        };
        let except = get("NO_PROXY").unwrap_or_default().to_lowercase();
        Self {
            http: proxy("HTTP_PROXY"),
            https: proxy("HTTPS_PROXY"),
            except,
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Secret> {
        self.http.iter().chain(&self.https)
    }

    pub fn for_url(&self, url: &Url) -> Option<&Secret> {
        let proxy = if url.scheme() == "https" {
            &self.https
        } else {
            &self.http
        };
        proxy.as_ref().filter(|_| {
            !self
                .except
                .split([',', ' '])
                .any(|entry| covers(entry, url))
        })
    }
}

/// With `socks5`, the client would resolve the name here a second time, unchecked.
fn whole(url: &str) -> String {
    match url.split_once("://") {
        Some(("socks5", rest)) => format!("socks5h://{rest}"),
        Some(_) => url.into(),
        None => format!("http://{url}"),
    }
}

pub fn parse(proxy: &Secret) -> Result<reqwest::Proxy, String> {
    let url = Url::parse(proxy.expose())
        .ok()
        .filter(|url| ["http", "https", "socks5h"].contains(&url.scheme()));
    let url = url
        .filter(Url::has_host)
        .inspect(|url| secret::hide(url.password().unwrap_or_default()));
    url.and_then(|url| reqwest::Proxy::all(url).ok())
        .ok_or_else(|| {
            "The machine's HTTP_PROXY or HTTPS_PROXY is not usable. Tell the person you work for."
                .into()
        })
}

fn covers(entry: &str, url: &Url) -> bool {
    if entry == "*" {
        return true;
    }
    let Some(address) = literal(url) else {
        let domain = entry.trim_start_matches(['*', '.']);
        let before = url.host_str().and_then(|host| host.strip_suffix(domain));
        return !domain.is_empty()
            && before.is_some_and(|before| before.is_empty() || before.ends_with('.'));
    };
    match entry.parse::<IpNet>() {
        Ok(network) => network.contains(&address),
        Err(_) => entry.trim_matches(['[', ']']).parse() == Ok(address),
    }
}
