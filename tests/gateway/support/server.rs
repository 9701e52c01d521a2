//! HTTP on loopback.

use std::io;

use axum::{Router, body::Body, response::Response, serve::ListenerExt};
use tokio::net::TcpListener;

/// Binds a free port, and gives its address as `host:port`.
pub async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

/// Serves until the test's runtime ends.
pub fn serve(listener: TcpListener, router: Router) {
    let listener = listener.tap_io(|stream| {
        // This fails only if the client has gone already.
        let _ = stream.set_nodelay(true);
    });
    tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
}

/// A response that breaks the connection instead of answering.
pub fn hang_up() -> Response {
    let broken = futures_util::stream::iter([Err::<String, _>(io::Error::other("hung up"))]);
    Response::new(Body::from_stream(broken))
}

/// A client that ignores the developer's proxy settings. It loads no root certificates, which is
/// slow and of no use on loopback.
pub fn client() -> reqwest::Client {
    reqwest::Client::builder()
        .no_proxy()
        .tls_built_in_root_certs(false)
        .build()
        .unwrap()
}
