//! Opens connections on behalf of a sandboxed command, either directly to a checked address or
//! through the user's proxy.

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

use super::guard::{AddressGuard, ip_literal};
use super::proxy::Proxies;
use crate::config::{Env, is_local_or_metadata_address};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long an attempt on one address runs before the next address is tried in parallel.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);
const DEFAULT_SOCKS_PORT: u16 = 1080;

/// Connects to a proxy, with TLS if its URL says so.
static PROXY_CONNECTOR: LazyLock<HttpsConnector<HttpConnector>> = LazyLock::new(|| {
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

/// A TCP or TLS stream.
pub trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> ByteStream for T {}

/// An open stream, and what is at its other end.
pub struct Connection {
    pub stream: Box<dyn ByteStream>,
    pub peer: Peer,
}

/// What is at the other end of a connection.
pub enum Peer {
    /// The server itself, or a tunnel to it.
    Server,
    /// An HTTP proxy. Requests must carry their whole URL, and this `Proxy-Authorization`.
    HttpProxy(Option<HeaderValue>),
}

/// Why no connection was made.
#[derive(Debug, PartialEq)]
pub enum DialError {
    /// The host, or an address that it resolves to, is not allowed.
    Forbidden,
    Failed(String),
}

/// Resolves a host, checks its addresses and connects to it.
pub struct Dialer {
    guard: AddressGuard,
    proxies: Proxies,
}

impl Dialer {
    /// Takes the proxy variables from `env`.
    pub fn new(env: &Env) -> Self {
        Self {
            guard: AddressGuard::public(),
            proxies: Proxies::from_env(env),
        }
    }

    /// The ports of the user's proxies.
    pub fn proxy_ports(&self) -> Vec<u16> {
        self.proxies
            .all()
            .filter_map(|proxy| Url::parse(proxy.expose()).ok())
            .map(|url| url.port_or_known_default().unwrap_or(DEFAULT_SOCKS_PORT))
            .collect()
    }

    /// Whether `web_fetch` would accept the host of `url`.
    pub async fn is_public(&self, url: &Url) -> bool {
        if self.proxies.for_url(url).is_some() {
            return self.check_for_proxy(url).await.is_ok();
        }
        let resolved = tokio::time::timeout(CONNECT_TIMEOUT, self.resolve(url, true)).await;
        matches!(resolved, Ok(Ok(_)))
    }

    /// An `https` URL gets a raw stream to its host and port. The caller may speak TLS or any other
    /// protocol on it.
    pub async fn connect(&self, url: &Url, must_be_public: bool) -> Result<Connection, DialError> {
        let connecting = async {
            let Some(proxy) = self.proxies.for_url(url) else {
                return self.connect_directly(url, must_be_public).await;
            };
            if must_be_public {
                self.check_for_proxy(url).await?;
            }
            connect_through_proxy(proxy.expose(), url).await
        };
        tokio::time::timeout(CONNECT_TIMEOUT, connecting)
            .await
            .map_err(|_| DialError::Failed("timed out".into()))?
    }

    async fn connect_directly(
        &self,
        url: &Url,
        must_be_public: bool,
    ) -> Result<Connection, DialError> {
        let addresses = self.resolve(url, must_be_public).await?;
        let port = url.port_or_known_default().unwrap_or_default();
        let stream = connect_to_any(&addresses, port).await.map_err(failed)?;
        Ok(Connection {
            stream: Box::new(stream),
            peer: Peer::Server,
        })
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

    /// Returns the checked addresses. The caller connects to these rather than to the name, since a
    /// second DNS answer could differ.
    async fn resolve(&self, url: &Url, must_be_public: bool) -> Result<Vec<IpAddr>, DialError> {
        if must_be_public {
            self.guard
                .check_host(url)
                .map_err(|_| DialError::Forbidden)?;
        }
        let mut addresses = match ip_literal(url) {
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
        addresses.retain(|address| !is_local_or_metadata_address(*address));
        if addresses.is_empty() {
            Err(DialError::Forbidden)
        } else {
            Ok(addresses)
        }
    }
}

/// The first address to answer wins, so a broken IPv6 route costs little time. `addresses` must not
/// be empty.
pub async fn connect_to_any(addresses: &[IpAddr], port: u16) -> std::io::Result<TcpStream> {
    let attempts = (0..).zip(addresses).map(|(position, address)| {
        Box::pin(async move {
            if position > 0 {
                tokio::time::sleep(ATTEMPT_DELAY * position).await;
            }
            TcpStream::connect(SocketAddr::new(*address, port)).await
        })
    });
    let (stream, _) = select_ok(attempts).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn connect_through_proxy(proxy: &str, url: &Url) -> Result<Connection, DialError> {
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

    let proxy_scheme = proxy.uri().scheme_str().unwrap_or_default();
    if proxy_scheme.starts_with("socks") {
        return connect_through_socks(&proxy, target).await;
    }
    let login = proxy.basic_auth().cloned();
    // Plain HTTP is not tunnelled, because many proxies allow `CONNECT` only to port 443.
    if url.scheme() == "http" {
        let stream = PROXY_CONNECTOR
            .clone()
            .call(proxy.uri().clone())
            .await
            .map_err(proxy_failed)?;
        return Ok(Connection {
            stream: Box::new(TokioIo::new(stream)),
            peer: Peer::HttpProxy(login),
        });
    }

    let mut tunnel = Tunnel::new(proxy.uri().clone(), PROXY_CONNECTOR.clone());
    if let Some(login) = login {
        tunnel = tunnel.with_auth(login);
    }
    let stream = tunnel.call(target).await.map_err(proxy_failed)?;
    Ok(Connection {
        stream: Box::new(TokioIo::new(stream)),
        peer: Peer::Server,
    })
}

async fn connect_through_socks(proxy: &Intercept, target: Uri) -> Result<Connection, DialError> {
    let host = proxy.uri().host().unwrap_or_default();
    let port = proxy.uri().port_u16().unwrap_or(DEFAULT_SOCKS_PORT);
    let proxy_uri = format!("http://{host}:{port}").parse().map_err(failed)?;
    let mut socks = SocksV5::new(proxy_uri, HttpConnector::new());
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
    async fn trusted_name_may_resolve_to_a_private_address_but_not_to_this_machine() {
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
            let guard = AddressGuard {
                lookup: Arc::new(move |_| Box::pin(async move { Ok(vec![address]) })),
                ..AddressGuard::public()
            };
            let dialer = Dialer {
                guard,
                proxies: Proxies::from_env(&Env::default()),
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
