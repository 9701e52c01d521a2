//! Fetching a public web page as text, and connecting on behalf of a command.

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
use reqwest::{Client, Response, Url, redirect};

use self::guard::Guard;
use self::proxy::Proxies;
use crate::base::http::{explain, read_at_most};
use crate::base::secret::Secret;
use crate::base::text::head;
use crate::config::Env;

const MAX_TIME: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 10;
const MAX_BYTES: usize = 5_000_000;
const LONGEST_ERROR_PAGE: usize = 400;

pub struct Web {
    guard: Guard,
    proxies: Proxies,
    most_time: Duration,
    direct: OnceLock<Client>,
    /// For http and for https, which may have different proxies.
    proxied: [OnceLock<Client>; 2],
}

impl Web {
    pub fn new(env: &Env) -> Self {
        Self::guarded(env, Guard::public())
    }

    fn guarded(env: &Env, guard: Guard) -> Self {
        let proxies = Proxies::of(env);
        Self {
            guard,
            proxies,
            most_time: MAX_TIME,
            direct: OnceLock::new(),
            proxied: Default::default(),
        }
    }

    /// The page's text from character `offset`, which counts from 0. Errors are written for the
    /// model.
    pub async fn fetch(
        &self,
        url: &str,
        offset: usize,
        most_characters: usize,
    ) -> Result<String, String> {
        let url = guard::parse(url, None)?;
        let slow = |_| {
            format!(
                "The page took over {} s. Try again later, or use another source.",
                MAX_TIME.as_secs()
            )
        };
        let (status, body) = tokio::time::timeout(self.most_time, self.download(url.clone()))
            .await
            .map_err(slow)??;
        let mut notes = String::new();
        if body.url != url {
            notes += &format!("[Redirected to {}]\n", head(body.url.as_str(), 300));
        }
        if body.bytes.len() > MAX_BYTES {
            notes += &format!(
                "[Only the first {} MB were fetched.]\n",
                MAX_BYTES / 1_000_000
            );
        }
        let text = tokio::task::spawn_blocking(move || body.into_text()).await;
        let text =
            text.unwrap_or_else(|_| Err("The page could not be read. Use another source.".into()));
        if !status.is_success() {
            let said = head(&text.unwrap_or_default(), LONGEST_ERROR_PAGE);
            return Err(format!(
                "The server answered {status}. Check the URL, or use another \
                 source.\n{notes}{said}"
            ));
        }
        let room = most_characters.saturating_sub(notes.chars().count());
        Ok(notes + &text::page(&text?, offset, room)?)
    }

    async fn download(&self, mut url: Url) -> Result<(reqwest::StatusCode, text::Body), String> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.get(&url).await?;
            let header = |name: HeaderName| {
                response
                    .headers()
                    .get(name)
                    .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
            };
            let status = response.status();
            if let Some(location) = header(LOCATION).filter(|_| status.is_redirection()) {
                url = guard::parse(&location, Some(&url))
                    .map_err(|why| format!("The page redirects. {why}"))?;
                continue;
            }
            let content_type = header(CONTENT_TYPE).unwrap_or_default().to_lowercase();
            if status.is_success() {
                text::check_type(&content_type, header(CONTENT_ENCODING).as_deref())?;
            }
            let bytes = read_at_most(response, MAX_BYTES)
                .await
                .map_err(|error| failed(&url, &explain(&error)))?;
            return Ok((
                status,
                text::Body {
                    url,
                    content_type,
                    bytes,
                },
            ));
        }
        Err(format!(
            "The page redirects more than {MAX_REDIRECTS} times; it may need a login. Use another \
             source."
        ))
    }

    async fn get(&self, url: &Url) -> Result<Response, String> {
        self.guard
            .check_host(url)
            .map_err(|why| failed(url, &why))?;
        let client = match self.proxies.for_url(url) {
            Some(proxy) => {
                self.guard
                    .check_for_proxy(url)
                    .await
                    .map_err(|why| failed(url, &why))?;
                self.client(
                    &self.proxied[usize::from(url.scheme() == "https")],
                    Some(proxy),
                )?
            }
            None => self.client(&self.direct, None)?,
        };
        let request = client
            .get(url.clone())
            .header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8");
        request
            .header(ACCEPT_ENCODING, "identity")
            .send()
            .await
            .map_err(|error| failed(url, &explain(&error)))
    }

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
            .user_agent(concat!(
                "Mozilla/5.0 (compatible; botfleet/",
                env!("CARGO_PKG_VERSION"),
                ")"
            ));
        let builder = match proxy {
            Some(proxy) => builder.proxy(proxy::parse(proxy)?),
            // The guard is the resolver, so the addresses that it checks are the very ones
            // connected to.
            None => builder.dns_resolver(Arc::new(self.guard.clone())),
        };
        let client = builder
            .build()
            .map_err(|error| format!("The web cannot be reached: {}.", explain(&error)))?;
        Ok(slot.get_or_init(|| client))
    }
}

fn failed(url: &Url, why: &str) -> String {
    format!(
        "Cannot fetch from {}: {why}. Check the URL, or use another source.",
        url.host_str().unwrap_or_default()
    )
}
