//! One command's way out: an HTTP proxy that reads only where a request goes, and the relays of its
//! local ports.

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

use super::allowlist::{Allowlist, Verdict};
use crate::base::lock;
use crate::config::plain_host;
use crate::host::fetch::dial::{Connection, DialError, Dialer, Peer, Stream, connect_to_any};

/// Further ones wait.
const MAX_CONNECTIONS: usize = 512;
const MAX_REFUSALS_KEPT: usize = 20;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);
const LOOPBACK: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::LOCALHOST),
    IpAddr::V6(Ipv6Addr::LOCALHOST),
];

/// The hosts that were refused, each once, with its port unless that is the web's.
#[derive(Clone, Default)]
pub struct RefusedHosts(Arc<Mutex<Vec<String>>>);

impl RefusedHosts {
    /// Those since the last call.
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.0))
    }

    fn add(&self, host: &str) {
        let mut hosts = lock(&self.0);
        if hosts.len() < MAX_REFUSALS_KEPT && !hosts.iter().any(|known| known == host) {
            hosts.push(host.into());
        }
    }
}

pub struct Proxy {
    allowlist: Allowlist,
    dialer: Dialer,
    /// Where the command finds the proxy. Any other listener stands for the machine's port of the
    /// same number.
    port: u16,
    refused: RefusedHosts,
    connections: Arc<Semaphore>,
}

/// What one client's connection has going besides its requests, and which ends with it.
#[derive(Default)]
struct Client {
    /// Set by a `CONNECT`, after which the connection speaks no more HTTP.
    tunnel: Option<(OnUpgrade, Box<dyn Stream>)>,
    /// It carries the body of the latest plain response.
    server: Option<AbortOnDropHandle<hyper::Result<()>>>,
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
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                continue;
            };
            let permit = self.connections.clone().acquire_owned().await;
            while clients.try_join_next().is_some() {}
            let proxy = self.clone();
            clients.spawn(async move {
                // A connection that breaks is the command's to report.
                let _ = stream.set_nodelay(true);
                let _ = if port == proxy.port {
                    proxy.attend(stream).await
                } else {
                    relay(stream, port).await
                };
                drop(permit);
            });
        }
    }

    async fn attend(&self, stream: TcpStream) -> anyhow::Result<()> {
        let client = Mutex::new(Client::default());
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

    async fn answer(&self, request: Request<Incoming>, client: &Mutex<Client>) -> Response<Body> {
        let Some((url, host, port)) = destination(&request) else {
            return error(
                StatusCode::BAD_REQUEST,
                "this proxy takes CONNECT, and requests for http:// URLs",
            );
        };
        let name = if [80, 443].contains(&port) {
            host.clone()
        } else {
            format!("{host}:{port}")
        };
        let connection = match self.connect(&url, &host, port).await {
            Ok(connection) => connection,
            Err(DialError::Forbidden) => {
                self.refused.add(&name);
                return error(
                    StatusCode::FORBIDDEN,
                    &format!("{name} is not among the hosts that the sandbox allows"),
                );
            }
            Err(DialError::Failed(why)) => {
                return error(
                    StatusCode::BAD_GATEWAY,
                    &format!("cannot reach {name}: {why}"),
                );
            }
        };
        if request.method() == Method::CONNECT {
            lock(client).tunnel = Some((hyper::upgrade::on(request), connection.stream));
            return Response::new(Body::empty());
        }
        let response = forward(request, &url, connection, client).await;
        response.unwrap_or_else(|why| {
            error(
                StatusCode::BAD_GATEWAY,
                &format!("{name} did not answer: {why}"),
            )
        })
    }

    async fn connect(&self, url: &Url, host: &str, port: u16) -> Result<Connection, DialError> {
        match self.allowlist.judge(host, port) {
            Verdict::Refused => Err(DialError::Forbidden),
            Verdict::Trusted => self.dialer.connect(url, false).await,
            Verdict::IfPublic => self.dialer.connect(url, true).await,
            Verdict::Local => match connect_to_any(&LOOPBACK, port).await {
                Ok(stream) => Ok(Connection {
                    stream: Box::new(stream),
                    peer: Peer::Server,
                }),
                Err(error) => Err(DialError::Failed(error.to_string())),
            },
        }
    }
}

/// The URL of the server that a request is for, with its host and port.
fn destination<B>(request: &Request<B>) -> Option<(Url, String, u16)> {
    let scheme = match request.uri().scheme_str() {
        None if request.method() == Method::CONNECT => "https",
        Some("http") if request.method() != Method::CONNECT => "http",
        _ => return None,
    };
    let url = Url::parse(&format!("{scheme}://{}", request.uri().authority()?)).ok()?;
    let host = plain_host(&url)?;
    let port = url.port_or_known_default()?;
    // Made anew, so that what is judged is what is connected to.
    Some((
        Url::parse(&format!("{scheme}://{host}:{port}")).ok()?,
        host,
        port,
    ))
}

async fn forward(
    mut request: Request<Incoming>,
    server: &Url,
    connection: Connection,
    client: &Mutex<Client>,
) -> anyhow::Result<Response<Body>> {
    let origin = server.origin().ascii_serialization();
    let path = request
        .uri()
        .path_and_query()
        .map_or("/", |path| path.as_str())
        .to_owned();
    let headers = request.headers_mut();
    // Another name could reach another site at the same address.
    headers.insert(
        HOST,
        HeaderValue::from_str(origin.trim_start_matches("http://"))?,
    );
    headers.remove(PROXY_AUTHORIZATION);
    headers.remove("proxy-connection");
    let target = match connection.peer {
        Peer::Server => path,
        Peer::HttpProxy(login) => {
            headers.extend(login.map(|login| (PROXY_AUTHORIZATION, login)));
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

fn error(status: StatusCode, text: &str) -> Response<Body> {
    let mut response = Response::new(Body::from(format!("botfleet: {text}\n")));
    *response.status_mut() = status;
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_destination_has_one_spelling() {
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
            let found = destination(&request).map(|(_, host, port)| format!("{host} {port}"));
            assert_eq!(found.as_deref(), expected, "{target}");
        }
    }
}
