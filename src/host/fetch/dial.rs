//! Connections on behalf of a sandboxed command: direct and to a checked address, or through the
//! user's proxy.

use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;
use std::time::Duration;

use futures_util::future::select_ok;
use hyper::Uri;
use hyper::header::HeaderValue;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use reqwest::Url;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tower_service::Service;

use super::guard::{Guard, literal};
use super::proxy::Proxies;
use crate::config::{Env, is_on_the_machine_or_link};

const TIMEOUT: Duration = Duration::from_secs(30);
/// How long one address has to itself before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
const SOCKS_PORT: u16 = 1080;

/// Reaches a proxy, with TLS if its URL says so.
static TO_PROXY: LazyLock<HttpsConnector<HttpConnector>> = LazyLock::new(|| {
    #[allow(
        deprecated,
        reason = "all of our TLS comes from ring, so that the build needs only a C compiler"
    )]
    let provider = rustls::crypto::ring::default_provider;
    let native = HttpsConnectorBuilder::new().with_provider_and_native_roots(provider());
    let roots =
        native.or_else(|_| HttpsConnectorBuilder::new().with_provider_and_webpki_roots(provider()));
    roots
        .expect("ring has the usual versions of TLS")
        .https_or_http()
        .enable_http1()
        .build()
});

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub struct Connection {
    pub stream: Box<dyn Stream>,
    pub peer: Peer,
}

pub enum Peer {
    Server,
    /// It takes requests with their whole URL, and this login.
    HttpProxy(Option<HeaderValue>),
}

#[derive(Debug, PartialEq)]
pub enum DialError {
    /// The name leads to an address that it may not lead to.
    Forbidden,
    Failed(String),
}

pub struct Dialer {
    guard: Guard,
    proxies: Proxies,
}

impl Dialer {
    /// It takes the proxy variables from `env`.
    pub fn new(env: &Env) -> Self {
        Self {
            guard: Guard::public(),
            proxies: Proxies::of(env),
        }
    }

    pub fn proxy_ports(&self) -> Vec<u16> {
        let urls = self
            .proxies
            .all()
            .filter_map(|proxy| Url::parse(proxy.expose()).ok());
        urls.map(|url| url.port_or_known_default().unwrap_or(SOCKS_PORT))
            .collect()
    }

    /// Whether `web_fetch` would go there.
    pub async fn is_public(&self, url: &Url) -> bool {
        if self.proxies.for_url(url).is_some() {
            self.check_for_proxy(url).await.is_ok()
        } else {
            matches!(
                tokio::time::timeout(TIMEOUT, self.resolve(url, true)).await,
                Ok(Ok(_))
            )
        }
    }

    /// An `https` URL gets a plain stream to its host and port, whatever is then spoken on it.
    pub async fn connect(&self, url: &Url, must_be_public: bool) -> Result<Connection, DialError> {
        let connecting = async {
            let Some(proxy) = self.proxies.for_url(url) else {
                let addresses = self.resolve(url, must_be_public).await?;
                let stream =
                    connect_to_any(&addresses, url.port_or_known_default().unwrap_or_default())
                        .await;
                return Ok(Connection {
                    stream: Box::new(stream.map_err(failed)?),
                    peer: Peer::Server,
                });
            };
            if must_be_public {
                self.check_for_proxy(url).await?;
            }
            through_proxy(proxy.expose(), url).await
        };
        tokio::time::timeout(TIMEOUT, connecting)
            .await
            .map_err(|_| DialError::Failed("timed out".into()))?
    }

    async fn check_for_proxy(&self, url: &Url) -> Result<(), DialError> {
        self.guard
            .check_host(url)
            .map_err(|_| DialError::Forbidden)?;
        self.guard
            .check_for_proxy(url)
            .await
            .map_err(|_| DialError::Forbidden)
    }

    /// The very addresses to connect to, so that a second answer from DNS cannot differ.
    async fn resolve(&self, url: &Url, must_be_public: bool) -> Result<Vec<IpAddr>, DialError> {
        if must_be_public {
            self.guard
                .check_host(url)
                .map_err(|_| DialError::Forbidden)?;
        }
        let mut addresses = match literal(url) {
            Some(address) => vec![address],
            None => (self.guard.lookup)(url.host_str().unwrap_or_default().into())
                .await
                .map_err(failed)?,
        };
        if must_be_public {
            return self
                .guard
                .check_answer(addresses)
                .await
                .map_err(|_| DialError::Forbidden);
        }
        addresses.retain(|address| !is_on_the_machine_or_link(*address));
        if addresses.is_empty() {
            Err(DialError::Forbidden)
        } else {
            Ok(addresses)
        }
    }
}

/// The first to answer wins, so a broken route for IPv6 costs little. There must be an address.
pub async fn connect_to_any(addresses: &[IpAddr], port: u16) -> std::io::Result<TcpStream> {
    let attempts = (0..).zip(addresses).map(|(position, address)| {
        Box::pin(async move {
            if position > 0 {
                tokio::time::sleep(HEAD_START * position).await;
            }
            TcpStream::connect(SocketAddr::new(*address, port)).await
        })
    });
    let (stream, _) = select_ok(attempts).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn through_proxy(proxy: &str, url: &Url) -> Result<Connection, DialError> {
    let host = url.host_str().unwrap_or_default();
    let port = url.port_or_known_default().unwrap_or_default();
    let target: Uri = format!("{}://{host}:{port}", url.scheme())
        .parse()
        .map_err(failed)?;
    let Some(proxy) = Matcher::builder().all(proxy).build().intercept(&target) else {
        return Err(DialError::Failed(
            "the gateway's HTTP_PROXY or HTTPS_PROXY is not usable".into(),
        ));
    };
    if proxy
        .uri()
        .scheme_str()
        .is_some_and(|scheme| scheme.starts_with("socks"))
    {
        return through_socks(&proxy, target).await;
    }
    let login = proxy.basic_auth().cloned();
    // Many proxies tunnel only to the port of HTTPS.
    if url.scheme() == "http" {
        let stream = TO_PROXY
            .clone()
            .call(proxy.uri().clone())
            .await
            .map_err(proxy_failed)?;
        return Ok(Connection {
            stream: Box::new(TokioIo::new(stream)),
            peer: Peer::HttpProxy(login),
        });
    }
    let mut tunnel = Tunnel::new(proxy.uri().clone(), TO_PROXY.clone());
    if let Some(login) = login {
        tunnel = tunnel.with_auth(login);
    }
    let stream = tunnel.call(target).await.map_err(proxy_failed)?;
    Ok(Connection {
        stream: Box::new(TokioIo::new(stream)),
        peer: Peer::Server,
    })
}

async fn through_socks(proxy: &Intercept, target: Uri) -> Result<Connection, DialError> {
    let host = proxy.uri().host().unwrap_or_default();
    let port = proxy.uri().port_u16().unwrap_or(SOCKS_PORT);
    let mut socks = SocksV5::new(
        format!("http://{host}:{port}").parse().map_err(failed)?,
        HttpConnector::new(),
    );
    if let Some((user, password)) = proxy.raw_auth() {
        socks = socks.with_auth(user.into(), password.into());
    }
    let stream = socks.call(target).await.map_err(proxy_failed)?;
    Ok(Connection {
        stream: Box::new(stream.into_inner()),
        peer: Peer::Server,
    })
}

fn failed(error: impl std::fmt::Display) -> DialError {
    DialError::Failed(error.to_string())
}

fn proxy_failed(error: impl std::fmt::Display) -> DialError {
    DialError::Failed(format!("the machine's proxy failed: {error}"))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[tokio::test]
    async fn a_trusted_name_may_point_inward_but_never_at_the_machine() {
        let cases = [
            ("93.184.216.34", true, true),
            ("10.1.2.3", true, false),
            ("fd12::1", true, false),
            ("127.0.0.1", false, false),
            ("169.254.169.254", false, false),
        ];
        let url = Url::parse("https://mirror.example.com").unwrap();
        for (answer, is_trusted, is_public) in cases {
            let address: IpAddr = answer.parse().unwrap();
            let guard = Guard {
                lookup: Arc::new(move |_| Box::pin(async move { Ok(vec![address]) })),
                ..Guard::public()
            };
            let dialer = Dialer {
                guard,
                proxies: Proxies::of(&Env::default()),
            };
            let expected = |is_allowed| {
                if is_allowed {
                    Ok(vec![address])
                } else {
                    Err(DialError::Forbidden)
                }
            };
            assert_eq!(
                dialer.resolve(&url, false).await,
                expected(is_trusted),
                "{answer}"
            );
            assert_eq!(
                dialer.resolve(&url, true).await,
                expected(is_public),
                "{answer}"
            );
            assert_eq!(dialer.is_public(&url).await, is_public, "{answer}");
        }
    }
}
