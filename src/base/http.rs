//! HTTP clients, one for each proxy setting and set of certificates.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Mutex;
use std::time::Duration;

use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{Certificate, Client, NoProxy, Response};

use super::lock;
use super::secret::{Secret, redact};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 5;

/// The proxy through which a client connects.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HttpProxy {
    pub url: Secret,
    /// The value of `NO_PROXY`.
    pub no_proxy: String,
}

/// A proxy, and the certificates to trust besides the usual ones.
type ClientKey = (Option<HttpProxy>, Option<String>);

/// Shares connection pools and certificate stores between everything that has the same proxy.
#[derive(Default)]
pub struct HttpClients(Mutex<HashMap<ClientKey, Client>>);

impl HttpClients {
    pub fn get(&self, proxy: &Option<HttpProxy>) -> reqwest::Result<Client> {
        self.get_trusting(proxy, &None)
    }

    /// A client that also trusts `certificates`, which are in PEM.
    pub fn get_trusting(
        &self,
        proxy: &Option<HttpProxy>,
        certificates: &Option<String>,
    ) -> reqwest::Result<Client> {
        let key = (proxy.clone(), certificates.clone());
        let mut clients = lock(&self.0);
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }

        // HTTP/1.1 only, so that the same client can open a WebSocket.
        let mut builder = Client::builder()
            .http1_only()
            .no_proxy()
            .redirect(Policy::custom(follow_within_origin))
            .connect_timeout(CONNECT_TIMEOUT)
            .user_agent(concat!("botfleet/", env!("CARGO_PKG_VERSION")));
        if let Some(HttpProxy {
            url,
            no_proxy: except,
        }) = proxy
        {
            let no_proxy = NoProxy::from_string(except);
            builder = builder.proxy(reqwest::Proxy::all(url.expose())?.no_proxy(no_proxy));
        }
        if let Some(pem) = certificates {
            for certificate in Certificate::from_pem_bundle(pem.as_bytes())? {
                builder = builder.add_root_certificate(certificate);
            }
        }

        let client = builder.build()?;
        clients.insert(key, client.clone());
        Ok(client)
    }
}

/// Follows a redirect only within the request's origin, because it would otherwise carry the
/// credentials in headers and bodies to another server.
fn follow_within_origin(attempt: Attempt) -> Action {
    let is_same_origin = attempt
        .previous()
        .first()
        .is_some_and(|first| first.origin() == attempt.url().origin());
    if is_same_origin && attempt.previous().len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

/// Reads a body, stopping once it is longer than `max_bytes`. A result that is longer than that
/// tells the caller that the body was over the limit.
pub async fn read_at_most(mut response: Response, max_bytes: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() <= max_bytes
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// The root cause of a network error. The URL is left out, because it may hold a credential.
pub fn describe_error(error: &reqwest::Error) -> String {
    if error.is_timeout() {
        return "timed out".into();
    }
    let root_cause = std::iter::successors(error.source(), |&cause| cause.source()).last();
    match root_cause {
        Some(cause) => redact(&cause.to_string()).into_owned(),
        None => "the request failed".into(),
    }
}
