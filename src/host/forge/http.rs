//! The requests that all forges' clients share: the token, pages, and bounds on what comes back.

use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{ACCEPT, HeaderMap, IF_NONE_MATCH, LINK, LOCATION};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::pacing::{Answer, Pacing};
use super::{Error, Result};
use crate::base::http::{HttpClients, describe_error, read_at_most};
use crate::base::secret::Secret;
use crate::config::{Forge, ForgeKind};
use crate::host::sandbox::OutputCollector;

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const LOG_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_ANSWER_BYTES: usize = 8 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_LOG_BYTES: usize = 64 << 20;
/// The most that Gitea gives.
const PAGE_SIZE: usize = 50;
const MAX_PAGES: usize = 10;
/// Later versions leave fields out of a pull request.
const GITHUB_API_VERSION: &str = "2022-11-28";
const GITHUB_WRITE_GAP: Duration = Duration::from_secs(1);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub(super) struct Http {
    client: Client,
    kind: ForgeKind,
    base_url: String,
    token: Secret,
    pacing: Pacing,
}

/// The start of a list.
pub(super) struct Listing<T> {
    pub items: Vec<T>,
    /// The forge has more of it.
    pub is_cut: bool,
}

impl Http {
    pub fn new(clients: &HttpClients, forge: &Forge) -> Result<Self> {
        let client = clients.get_trusting(&forge.api.proxy, &forge.certificates);
        Ok(Self {
            client: client.map_err(network_error)?,
            kind: forge.kind,
            base_url: forge.api.base_url.clone(),
            token: forge.token.clone(),
            pacing: Pacing::default(),
        })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        parse(&self.read(path).await?.body)
    }

    /// Sends `body` as JSON. An empty answer counts as `null`.
    pub async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Value,
    ) -> Result<T> {
        if self.kind == ForgeKind::GitHub {
            self.pacing.wait_to_write(GITHUB_WRITE_GAP).await;
        }
        let response = self.send(self.request(method, path).json(&body)).await?;
        match &read_answer(response).await?.body[..] {
            [] => parse(b"null"),
            body => parse(body),
        }
    }

    /// The same, where only success matters.
    pub async fn call(&self, method: Method, path: &str, body: Value) -> Result<()> {
        self.write::<IgnoredAny>(method, path, body).await?;
        Ok(())
    }

    /// An answer that has not changed costs nothing of GitHub's limit.
    async fn read(&self, path: &str) -> Result<Answer> {
        let known = self.pacing.recall(path);
        let mut request = self.request(Method::GET, path);
        if let Some(etag) = known.as_ref().and_then(|answer| answer.etag()) {
            request = request.header(IF_NONE_MATCH, etag);
        }
        let response = self.send(request).await?;
        if let Some(known) = known
            && response.status() == StatusCode::NOT_MODIFIED
        {
            return Ok(Answer {
                is_unchanged: true,
                ..known
            });
        }
        let answer = read_answer(response).await?;
        self.pacing.remember(path, &answer);
        Ok(answer)
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        self.pacing.check()?;
        let response = request.send().await.map_err(network_error)?;
        let checked = check_status(response).await;
        checked.inspect_err(|error| self.pacing.note(error))
    }

    pub fn page_size_name(&self) -> &'static str {
        match self.kind {
            ForgeKind::Gitea => "limit",
            ForgeKind::GitHub | ForgeKind::GitLab => "per_page",
        }
    }

    /// It counts the pages itself, since a forge behind a proxy may link them by another host.
    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Listing<T>> {
        let size_name = self.page_size_name();
        let mut listing = Listing {
            items: Vec::new(),
            is_cut: true,
        };
        for page in 1..=MAX_PAGES {
            let separator = if path.contains('?') { '&' } else { '?' };
            let path = format!("{path}{separator}page={page}&{size_name}={PAGE_SIZE}");
            let answer = self.read(&path).await?;
            // Gitea writes some empty lists as `null`.
            let items = parse::<Option<Vec<T>>>(&answer.body)?;
            let items = items.unwrap_or_default();
            let is_empty = items.is_empty();
            listing.items.extend(items);
            // A page that has not changed does not say whether another follows it now.
            let may_have_more =
                answer.is_unchanged || has_more(&answer.headers, listing.items.len());
            if is_empty || !may_have_more {
                listing.is_cut = false;
                break;
            }
        }
        Ok(listing)
    }

    /// A log as plain text, cut to `max_chars`.
    pub async fn log(&self, path: &str, max_chars: usize) -> Result<String> {
        self.pacing.check()?;
        let request = self.request(Method::GET, path).timeout(LOG_TIMEOUT);
        let mut response = request.send().await.map_err(network_error)?;
        // A log may be in a store of files elsewhere, which must not get the token.
        if response.status().is_redirection()
            && let Some(location) = header(response.headers(), LOCATION.as_str())
        {
            let request = self.client.get(location).timeout(LOG_TIMEOUT);
            response = request.send().await.map_err(network_error)?;
        }
        let mut response = check_status(response).await?;

        let mut collector = OutputCollector::new(max_chars);
        let mut total_bytes = 0;
        while let Some(chunk) = response.chunk().await.map_err(network_error)? {
            total_bytes += chunk.len();
            if total_bytes > MAX_LOG_BYTES {
                let note = format!("\n[The log goes on beyond {} MiB.]", MAX_LOG_BYTES >> 20);
                collector.push(note.as_bytes());
                break;
            }
            collector.push(&chunk);
        }
        Ok(collector.into_text())
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self
            .client
            .request(method, format!("{}{path}", self.base_url))
            .bearer_auth(self.token.expose())
            .timeout(CALL_TIMEOUT);
        match self.kind {
            ForgeKind::GitHub => request
                .header(ACCEPT, "application/vnd.github+json")
                .header("x-github-api-version", GITHUB_API_VERSION),
            ForgeKind::Gitea | ForgeKind::GitLab => request,
        }
    }
}

/// Makes `text` one segment of a path.
pub(super) fn segment(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// Escapes all of `path` but its slashes.
pub(super) fn segments(path: &str) -> String {
    let escaped: Vec<_> = path.split('/').map(segment).collect();
    escaped.join("/")
}

async fn check_status(response: Response) -> Result<Response> {
    let status = response.status();
    if status.is_success() || status == StatusCode::NOT_MODIFIED {
        return Ok(response);
    }
    let headers = response.headers().clone();
    let body = read_at_most(response, MAX_ERROR_BYTES).await;
    let body = body.unwrap_or_default();
    let now = jiff::Timestamp::now().as_second();
    Err(Error::of_answer(status, &headers, &body, now))
}

async fn read_answer(response: Response) -> Result<Answer> {
    let headers = response.headers().clone();
    let body = read_at_most(response, MAX_ANSWER_BYTES).await;
    let body = body.map_err(network_error)?;
    if body.len() > MAX_ANSWER_BYTES {
        let problem = format!("it is over {} MiB", MAX_ANSWER_BYTES >> 20);
        return Err(Error::Malformed(problem));
    }
    Ok(Answer {
        headers,
        body: body.into(),
        is_unchanged: false,
    })
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|error| Error::Malformed(error.to_string()))
}

/// Some of Gitea's lists have a total and no link.
fn has_more(headers: &HeaderMap, items_read: usize) -> bool {
    let link = header(headers, LINK.as_str()).unwrap_or_default();
    let total = header(headers, "x-total-count").and_then(|text| text.parse::<usize>().ok());
    link.contains(r#"rel="next""#) || total.is_some_and(|total| total > items_read)
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn network_error(error: reqwest::Error) -> Error {
    Error::Unreachable(describe_error(&error))
}
