//! Where a connection goes, and through which proxy.

use std::net::IpAddr;

use reqwest::Url;

use super::source::Source;
use super::{Env, Error};
use crate::base::http::HttpProxy;
use crate::base::secret::{self, Secret};

const HTTPS_PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"];
const HTTP_PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];

/// The address of an HTTP API, with the proxy through which it is reached.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    /// Without a trailing slash.
    pub base_url: String,
    pub proxy: Option<HttpProxy>,
}

impl Endpoint {
    /// Checks the `base_url` and `proxy` of the table `table`.
    pub(super) fn check(
        source: &Source,
        table: &str,
        base_url: &str,
        proxy: Option<&str>,
    ) -> Result<Self, Error> {
        let url = parse_url(base_url, &["http", "https"]).filter(|url| url.query().is_none());
        let Some(url) = url else {
            let problem = "not a usable URL; write it like https://api.example.com/v1";
            return Err(source.error(format!("{table}.base_url"), problem));
        };
        let proxy = match select_proxy(source.env, &url, proxy) {
            Some((address, key)) => Some(check_proxy(source, format!("{table}.{key}"), address)?),
            None => None,
        };
        Ok(Self {
            base_url: url.as_str().trim_end_matches('/').to_owned(),
            proxy,
        })
    }
}

/// The address of the proxy for `url`, if it has one, and the key to name in an error about it.
fn select_proxy<'a>(
    env: &'a Env,
    url: &Url,
    configured: Option<&'a str>,
) -> Option<(&'a str, &'static str)> {
    match configured {
        Some("" | "direct") => None,
        Some(address) => Some((address, "proxy")),
        // A machine-wide proxy cannot reach a model that runs on this machine.
        None if is_loopback(url) => None,
        None if url.scheme() == "https" => {
            let address = env.first_set(&HTTPS_PROXY_VARIABLES)?;
            Some((address, "proxy (from HTTPS_PROXY)"))
        }
        None => {
            let address = env.first_set(&HTTP_PROXY_VARIABLES)?;
            Some((address, "proxy (from HTTP_PROXY)"))
        }
    }
}

fn check_proxy(source: &Source, key: String, address: &str) -> Result<HttpProxy, Error> {
    let Some(url) = parse_proxy(address) else {
        let fix = "not a usable proxy; write http://host:port, socks5://host:port or \"direct\"";
        return Err(source.error(key, fix));
    };
    let no_proxy = source.env.first_set(&["NO_PROXY", "no_proxy"]);
    Ok(HttpProxy {
        url: Secret::new(url.into()),
        no_proxy: no_proxy.unwrap_or_default().to_owned(),
    })
}

/// Reads a URL with one of `schemes`. Its password is redacted from then on.
pub(super) fn parse_url(text: &str, schemes: &[&str]) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    if !schemes.contains(&url.scheme()) || !url.has_host() {
        return None;
    }
    secret::hide(url.password().unwrap_or_default());
    Some(url)
}

/// A bare `host:port` counts as an HTTP proxy.
fn parse_proxy(text: &str) -> Option<Url> {
    let has_port = text
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let url = if has_port && !text.contains("://") {
        format!("http://{text}")
    } else {
        text.to_owned()
    };
    parse_url(&url, &["http", "https", "socks5", "socks5h"])
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}
