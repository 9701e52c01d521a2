//! The HTTP proxy through which one command reaches the network. It reads only where a request
//! goes. It also relays the listed ports of this machine into the sandbox.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use hyper::body::Incoming;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use reqwest::Url;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::allowlist::{Allowlist, HostVerdict};
use crate::base::lock;
use crate::config::canonical_host;
use crate::host::fetch::dial::{ByteStream, Connection, DialError, Dialer, Peer, connect_to_any};

/// Further connections wait.
const MAX_CONNECTIONS: usize = 512;
const MAX_REFUSED_HOSTS: usize = 20;
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
const LOOPBACK: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::LOCALHOST),
    IpAddr::V6(Ipv6Addr::LOCALHOST),
];

/// The hosts that a proxy has refused, each once. A port other than 80 and 443 is part of the name.
#[derive(Clone, Default)]
pub struct RefusedHosts(Arc<Mutex<Vec<String>>>);

impl RefusedHosts {
    /// Returns the hosts that were refused since the last call.
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.0))
    }

    fn add(&self, host: &str) {
        let mut hosts = lock(&self.0);
        if hosts.len() < MAX_REFUSED_HOSTS && !hosts.iter().any(|known| known == host) {
            hosts.push(host.into());
        }
    }
}

/// The proxy of one command.
pub struct Proxy {
    allowlist: Allowlist,
    dialer: Dialer,
    /// Where the command finds the proxy. A listener on any other port is relayed to the machine's
    /// port of the same number.
    port: u16,
    refused: RefusedHosts,
    connections: Arc<Semaphore>,
}

/// What belongs to one client's connection, and ends with it.
#[derive(Default)]
struct ClientState {
    /// Set by a `CONNECT`, after which the connection speaks no more HTTP.
    tunnel: Option<(OnUpgrade, Box<dyn ByteStream>)>,
    /// The task that receives the body of the latest forwarded response.
    server: Option<AbortOnDropHandle<hyper::Result<()>>>,
}

/// The server that a request is for.
struct Destination {
    url: Url,
    host: String,
    port: u16,
}

impl Destination {
    /// `None` unless the request is a `CONNECT` or has an absolute `http://` URL.
    fn of<B>(request: &Request<B>) -> Option<Self> {
        let scheme = match request.uri().scheme_str() {
            None if request.method() == Method::CONNECT => "https",
            Some("http") if request.method() != Method::CONNECT => "http",
            _ => return None,
        };
        let requested = Url::parse(&format!("{scheme}://{}", request.uri().authority()?)).ok()?;
        let host = canonical_host(&requested)?;
        let port = requested.port_or_known_default()?;
        // The URL is rebuilt from its parts, so that what is checked is what is connected to.
        let url = Url::parse(&format!("{scheme}://{host}:{port}")).ok()?;
        Some(Self { url, host, port })
    }

    /// The host, with its port unless that is a default one.
    fn name(&self) -> String {
        let Self { host, port, .. } = self;
        if [80, 443].contains(port) {
            host.clone()
        } else {
            format!("{host}:{port}")
        }
    }
}

impl Proxy {
    pub fn new(allowlist: Allowlist, dialer: Dialer, port: u16, refused: RefusedHosts) -> Self {
        Self {
            allowlist,
            dialer,
            port,
            refused,
            connections: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
        }
    }

    /// Dropping the future closes every connection.
    pub async fn serve(self: Arc<Self>, listener: std::net::TcpListener) -> io::Result<Infallible> {
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        let listener = TcpListener::from_std(listener)?;
        let mut clients = JoinSet::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                continue;
            };
            let permit = self.connections.clone().acquire_owned().await;
            // Frees the tasks that have finished.
            while clients.try_join_next().is_some() {}
            let proxy = self.clone();
            clients.spawn(async move {
                // A connection that breaks is the command's to report.
                let _ = stream.set_nodelay(true);
                let _ = if port == proxy.port {
                    proxy.serve_client(stream).await
                } else {
                    relay(stream, port).await
                };
                drop(permit);
            });
        }
    }

    async fn serve_client(&self, stream: TcpStream) -> anyhow::Result<()> {
        let client = Mutex::new(ClientState::default());
        let service = service_fn(|request| async {
            Ok::<_, Infallible>(self.answer(request, &client).await)
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        http.preserve_header_case(true).auto_date_header(false);
        http.serve_connection(TokioIo::new(stream), service)
            .with_upgrades()
            .await?;

        let tunnel = lock(&client).tunnel.take();
        if let Some((upgrade, mut server)) = tunnel {
            copy_bidirectional(&mut TokioIo::new(upgrade.await?), &mut server).await?;
        }
        Ok(())
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        client: &Mutex<ClientState>,
    ) -> Response<Body> {
        let Some(destination) = Destination::of(&request) else {
            let text = "this proxy takes CONNECT, and requests for http:// URLs";
            return error_response(StatusCode::BAD_REQUEST, text);
        };

        let name = destination.name();
        let connection = match self.connect(&destination).await {
            Ok(connection) => connection,
            Err(DialError::Forbidden) => {
                self.refused.add(&name);
                let text = format!("{name} is not among the hosts that the sandbox allows");
                return error_response(StatusCode::FORBIDDEN, &text);
            }
            Err(DialError::Failed(why)) => {
                let text = format!("cannot reach {name}: {why}");
                return error_response(StatusCode::BAD_GATEWAY, &text);
            }
        };

        if request.method() == Method::CONNECT {
            lock(client).tunnel = Some((hyper::upgrade::on(request), connection.stream));
            return Response::new(Body::empty());
        }
        let response = forward(request, &destination.url, connection, client).await;
        response.unwrap_or_else(|why| {
            let text = format!("{name} did not answer: {why}");
            error_response(StatusCode::BAD_GATEWAY, &text)
        })
    }

    async fn connect(&self, destination: &Destination) -> Result<Connection, DialError> {
        let Destination { url, host, port } = destination;
        match self.allowlist.judge(host, *port) {
            HostVerdict::Refused => Err(DialError::Forbidden),
            HostVerdict::Trusted => self.dialer.connect(url, false).await,
            HostVerdict::IfPublic => self.dialer.connect(url, true).await,
            HostVerdict::Local => match connect_to_any(&LOOPBACK, *port).await {
                Ok(stream) => Ok(Connection {
                    stream: Box::new(stream),
                    peer: Peer::Server,
                }),
                Err(error) => Err(DialError::Failed(error.to_string())),
            },
        }
    }
}

/// Sends a plain HTTP request on, and returns the server's response.
async fn forward(
    mut request: Request<Incoming>,
    server: &Url,
    connection: Connection,
    client: &Mutex<ClientState>,
) -> anyhow::Result<Response<Body>> {
    let origin = server.origin().ascii_serialization();
    let path = request
        .uri()
        .path_and_query()
        .map_or("/", |path| path.as_str())
        .to_owned();
    let headers = request.headers_mut();
    // A `Host` of the client's choice could reach another site at the same address.
    headers.insert(
        HOST,
        HeaderValue::from_str(origin.trim_start_matches("http://"))?,
    );
    headers.remove(PROXY_AUTHORIZATION);
    headers.remove("proxy-connection");
    let target = match connection.peer {
        Peer::Server => path,
        Peer::HttpProxy(login) => {
            if let Some(login) = login {
                headers.insert(PROXY_AUTHORIZATION, login);
            }
            origin + &path
        }
    };
    *request.uri_mut() = target.parse()?;

    let mut http = hyper::client::conn::http1::Builder::new();
    let (mut sender, driver) = http
        .preserve_header_case(true)
        .handshake(TokioIo::new(connection.stream))
        .await?;
    lock(client).server = Some(AbortOnDropHandle::new(tokio::spawn(driver)));
    Ok(sender.send_request(request).await?.map(Body::new))
}

async fn relay(mut client: TcpStream, port: u16) -> anyhow::Result<()> {
    let mut server = connect_to_any(&LOOPBACK, port).await?;
    copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}

fn error_response(status: StatusCode, text: &str) -> Response<Body> {
    let mut response = Response::new(Body::from(format!("botfleet: {text}\n")));
    *response.status_mut() = status;
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn destination_is_normalized() {
        let cases = [
            ("CONNECT", "PyPI.org.:443", Some("pypi.org 443")),
            ("CONNECT", "2130706433:6379", Some("localhost 6379")),
            ("CONNECT", "[::1]:6379", Some("localhost 6379")),
            (
                "GET",
                "http://pypi.org@evil.example/x",
                Some("evil.example 80"),
            ),
            ("GET", "http://a$b.example/", None),
            ("GET", "https://pypi.org/", None),
            ("GET", "/relative", None),
        ];
        for (method, target, expected) in cases {
            let request = Request::builder()
                .method(method)
                .uri(target)
                .body(())
                .unwrap();
            let found = Destination::of(&request)
                .map(|Destination { host, port, .. }| format!("{host} {port}"));
            assert_eq!(found.as_deref(), expected, "{target}");
        }
    }
}
