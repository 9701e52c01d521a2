//! HTTP clients, one for each proxy setting.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Mutex;
use std::time::Duration;

use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{Client, NoProxy, Response};

use super::lock;
use super::secret::{Secret, redact};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Proxy {
    pub url: Secret,
    /// The value of `NO_PROXY`.
    pub except: String,
}

/// Shares connection pools and certificate stores between everything that has the same proxy.
#[derive(Default)]
pub struct Clients(Mutex<HashMap<Option<Proxy>, Client>>);

impl Clients {
    pub fn get(&self, proxy: &Option<Proxy>) -> reqwest::Result<Client> {
        let mut clients = lock(&self.0);
        if let Some(client) = clients.get(proxy) {
            return Ok(client.clone());
        }
        // HTTP/1.1 only, so that the same client can open a WebSocket.
        let mut builder = Client::builder()
            .http1_only()
            .no_proxy()
            .redirect(Policy::custom(within_origin))
            .connect_timeout(CONNECT_TIMEOUT)
            .user_agent(concat!("botfleet/", env!("CARGO_PKG_VERSION")));
        if let Some(Proxy { url, except }) = proxy {
            builder = builder
                .proxy(reqwest::Proxy::all(url.expose())?.no_proxy(NoProxy::from_string(except)));
        }
        let client = builder.build()?;
        clients.insert(proxy.clone(), client.clone());
        Ok(client)
    }
}

/// Keys travel in headers and bodies that a redirect would carry to another server.
fn within_origin(attempt: Attempt) -> Action {
    let stays = attempt
        .previous()
        .first()
        .is_some_and(|first| first.origin() == attempt.url().origin());
    if stays && attempt.previous().len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

/// Reads a body, stopping once it is longer than `most` bytes.
pub async fn read_at_most(mut response: Response, most: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() <= most
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// What went wrong at the bottom of a network error. The URL is left out: it may hold a credential.
pub fn explain(error: &reqwest::Error) -> String {
    if error.is_timeout() {
        return "timed out".into();
    }
    let cause = std::iter::successors(error.source(), |&cause| cause.source()).last();
    cause.map_or_else(
        || "the request failed".into(),
        |cause| redact(&cause.to_string()).into_owned(),
    )
}
