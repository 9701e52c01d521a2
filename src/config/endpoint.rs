//! Where a connection goes, and through which proxy.

use std::net::IpAddr;

use reqwest::Url;

use super::Error;
use super::source::Source;
use crate::base::http::Proxy;
use crate::base::secret::{self, Secret};

#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    /// Without a trailing slash.
    pub base_url: String,
    pub proxy: Option<Proxy>,
}

impl Endpoint {
    /// Checks the `base_url` and `proxy` of the table `table`.
    pub(super) fn check(
        source: &Source,
        table: &str,
        base_url: &str,
        proxy: Option<&str>,
    ) -> Result<Self, Error> {
        let url = parse_url(base_url, &["http", "https"])
            .filter(|url| url.query().is_none())
            .ok_or_else(|| {
                source.error(
                    format!("{table}.base_url"),
                    "not a usable URL; write it like https://api.example.com/v1",
                )
            })?;
        let env = source.env;
        let (proxy, key) = match proxy {
            Some(proxy) => (
                Some(proxy).filter(|proxy| !["", "direct"].contains(proxy)),
                "proxy",
            ),
            // A machine-wide proxy cannot reach a model that runs on this machine.
            None if is_loopback(&url) => (None, ""),
            None if url.scheme() == "https" => (
                env.first(&["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"]),
                "proxy (from HTTPS_PROXY)",
            ),
            None => (
                env.first(&["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"]),
                "proxy (from HTTP_PROXY)",
            ),
        };
        let proxy = proxy.map(|proxy| {
            let fix =
                "not a usable proxy; write http://host:port, socks5://host:port or \"direct\"";
            let url =
                parse_proxy(proxy).ok_or_else(|| source.error(format!("{table}.{key}"), fix))?;
            let except = env
                .first(&["NO_PROXY", "no_proxy"])
                .unwrap_or_default()
                .to_owned();
            Ok(Proxy {
                url: Secret::new(url.into()),
                except,
            })
        });
        Ok(Self {
            base_url: url.as_str().trim_end_matches('/').to_owned(),
            proxy: proxy.transpose()?,
        })
    }
}

/// A URL with one of `schemes`. Its password becomes a known secret.
pub(super) fn parse_url(text: &str, schemes: &[&str]) -> Option<Url> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| schemes.contains(&url.scheme()) && url.has_host())?;
    secret::hide(url.password().unwrap_or_default());
    Some(url)
}

fn parse_proxy(text: &str) -> Option<Url> {
    let has_port = text
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let whole = if has_port && !text.contains("://") {
        format!("http://{text}")
    } else {
        text.to_owned()
    };
    parse_url(&whole, &["http", "https", "socks5", "socks5h"])
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}
