//! Outgoing network access that a model directs: fetching a public web page as text for
//! `web_fetch`, and [opening connections](dial) on behalf of a sandboxed command.

pub mod dial;
mod guard;
mod html;
mod proxy;
#[cfg(test)]
mod tests;
mod text;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::header::{
    ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, HeaderName, LOCATION,
};
use reqwest::{Client, Response, StatusCode, Url, redirect};

use self::guard::AddressGuard;
use self::proxy::Proxies;
pub use self::text::page;
use crate::base::http::{describe_error, read_at_most};
use crate::base::secret::Secret;
use crate::base::text::truncate_end;
use crate::config::Env;

const FETCH_TIMEOUT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 10;
const MAX_BODY_BYTES: usize = 5_000_000;
const MAX_ERROR_PAGE_CHARS: usize = 400;
const MAX_SHOWN_URL_CHARS: usize = 300;
const USER_AGENT: &str = concat!(
    "Mozilla/5.0 (compatible; botfleet/",
    env!("CARGO_PKG_VERSION"),
    ")"
);

/// Fetches public web pages. Its HTTP clients are built on first use.
pub struct Fetcher {
    guard: AddressGuard,
    proxies: Proxies,
    timeout: Duration,
    direct_client: OnceLock<Client>,
    http_proxy_client: OnceLock<Client>,
    https_proxy_client: OnceLock<Client>,
}

impl Fetcher {
    pub fn new(env: &Env) -> Self {
        Self::with_guard(env, AddressGuard::public())
    }

    fn with_guard(env: &Env, guard: AddressGuard) -> Self {
        let proxies = Proxies::from_env(env);
        Self {
            guard,
            proxies,
            timeout: FETCH_TIMEOUT,
            direct_client: OnceLock::new(),
            http_proxy_client: OnceLock::new(),
            https_proxy_client: OnceLock::new(),
        }
    }

    /// The page's text from character `offset`, which counts from 0. Errors are written for the
    /// model.
    pub async fn fetch(
        &self,
        url: &str,
        offset: usize,
        max_chars: usize,
    ) -> Result<String, String> {
        let url = guard::parse_url(url, None)?;
        let download = tokio::time::timeout(self.timeout, self.download(url.clone()));
        let Ok(downloaded) = download.await else {
            return Err(format!(
                "The page took over {} s. Try again later, or use another source.",
                FETCH_TIMEOUT.as_secs()
            ));
        };
        let (status, body) = downloaded?;

        let notes = download_notes(&url, &body);
        let text = tokio::task::spawn_blocking(move || body.into_text())
            .await
            .unwrap_or_else(|_| Err("The page could not be read. Use another source.".into()));
        if !status.is_success() {
            let error_page = truncate_end(&text.unwrap_or_default(), MAX_ERROR_PAGE_CHARS);
            return Err(format!(
                "The server answered {status}. Check the URL, or use another \
                 source.\n{notes}{error_page}"
            ));
        }

        let remaining_chars = max_chars.saturating_sub(notes.chars().count());
        Ok(notes + &text::page(&text?, offset, remaining_chars)?)
    }

    /// Follows redirects itself, so that the guard checks each of them.
    async fn download(&self, mut url: Url) -> Result<(StatusCode, text::Body), String> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.get(&url).await?;
            let header = |name: HeaderName| {
                response
                    .headers()
                    .get(name)
                    .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
            };
            let status = response.status();
            if status.is_redirection()
                && let Some(location) = header(LOCATION)
            {
                url = guard::parse_url(&location, Some(&url))
                    .map_err(|why| format!("The page redirects. {why}"))?;
                continue;
            }

            let content_type = header(CONTENT_TYPE).unwrap_or_default().to_lowercase();
            if status.is_success() {
                text::check_type(&content_type, header(CONTENT_ENCODING).as_deref())?;
            }
            let bytes = read_at_most(response, MAX_BODY_BYTES)
                .await
                .map_err(|error| fetch_error(&url, &describe_error(&error)))?;
            let body = text::Body {
                url,
                content_type,
                bytes,
            };
            return Ok((status, body));
        }
        Err(format!(
            "The page redirects more than {MAX_REDIRECTS} times; it may need a login. Use another \
             source."
        ))
    }

    async fn get(&self, url: &Url) -> Result<Response, String> {
        self.guard
            .check_host(url)
            .map_err(|why| fetch_error(url, &why))?;
        let client = match self.proxies.for_url(url) {
            Some(proxy) => {
                self.guard
                    .check_for_proxy(url)
                    .await
                    .map_err(|why| fetch_error(url, &why))?;
                let slot = if url.scheme() == "https" {
                    &self.https_proxy_client
                } else {
                    &self.http_proxy_client
                };
                self.client(slot, Some(proxy))?
            }
            None => self.client(&self.direct_client, None)?,
        };

        client
            .get(url.clone())
            .header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8")
            .header(ACCEPT_ENCODING, "identity")
            .send()
            .await
            .map_err(|error| fetch_error(url, &describe_error(&error)))
    }

    /// The client in `slot`, which is built if there is none yet.
    fn client<'a>(
        &self,
        slot: &'a OnceLock<Client>,
        proxy: Option<&Secret>,
    ) -> Result<&'a Client, String> {
        if let Some(client) = slot.get() {
            return Ok(client);
        }
        let builder = Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_max_idle_per_host(1)
            .user_agent(USER_AGENT);
        let builder = match proxy {
            Some(proxy) => builder.proxy(proxy::for_reqwest(proxy)?),
            // With the guard as its resolver, the client connects only to checked addresses.
            None => builder.dns_resolver(Arc::new(self.guard.clone())),
        };
        let client = builder
            .build()
            .map_err(|error| format!("The web cannot be reached: {}.", describe_error(&error)))?;
        Ok(slot.get_or_init(|| client))
    }
}

/// Lines that tell the model of a redirect or a truncated download.
fn download_notes(requested_url: &Url, body: &text::Body) -> String {
    let mut notes = String::new();
    if body.url != *requested_url {
        let final_url = truncate_end(body.url.as_str(), MAX_SHOWN_URL_CHARS);
        notes += &format!("[Redirected to {final_url}]\n");
    }
    if body.bytes.len() > MAX_BODY_BYTES {
        let megabytes = MAX_BODY_BYTES / 1_000_000;
        notes += &format!("[Only the first {megabytes} MB were fetched.]\n");
    }
    notes
}

fn fetch_error(url: &Url, why: &str) -> String {
    format!(
        "Cannot fetch from {}: {why}. Check the URL, or use another source.",
        url.host_str().unwrap_or_default()
    )
}
