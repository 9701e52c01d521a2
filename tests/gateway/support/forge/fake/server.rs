//! What both fakes do with any request: the token's check, outages, pages, ETags and git.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;
use serde_json::{Value, json};

use super::state::{State, USERS};
use super::{Exchange, Kind, Outage, TOKEN, github, gitlab};
use crate::support::server;
use crate::support::watched::Watched;

/// A server may give less than was asked for. This makes even short lists take several pages.
const PAGE_SIZE: usize = 2;

/// A request to the API.
pub struct Call {
    pub method: String,
    pub path: String,
    query: Vec<(String, String)>,
    pub body: Value,
    pub headers: HeaderMap,
    /// Where GitHub keeps its logs.
    pub store_of_logs: String,
}

pub struct Answer {
    status: u16,
    headers: Vec<(&'static str, String)>,
    /// A string is sent as plain text.
    body: Value,
}

impl Call {
    pub fn parameter(&self, name: &str) -> &str {
        let found = self.query.iter().find(|(key, _)| key == name);
        found.map_or("", |(_, value)| value)
    }

    pub fn text(&self, field: &str) -> &str {
        self.body[field].as_str().unwrap_or_default()
    }

    /// The page of `items` that it names.
    pub fn page(&self, items: impl IntoIterator<Item = Value>) -> Answer {
        let items = Vec::from_iter(items);
        let number: usize = self.parameter("page").parse().unwrap_or(1);
        let mut pages = items.chunks(PAGE_SIZE).skip(number - 1);
        let answer = Answer::new(200, pages.next().unwrap_or_default().into());
        match pages.next() {
            Some(_) => answer.with("link", format!("<?page={}>; rel=\"next\"", number + 1)),
            None => answer,
        }
    }
}

impl Answer {
    pub fn new(status: u16, body: Value) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body,
        }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::new(status, json!({"message": message}))
    }

    pub fn with(mut self, header: &'static str, value: String) -> Self {
        self.headers.push((header, value));
        self
    }

    fn into_response(self) -> Response {
        let mut response = match self.body {
            Value::Null => ().into_response(),
            Value::String(text) => text.into_response(),
            json => axum::Json(json).into_response(),
        };
        *response.status_mut() = StatusCode::from_u16(self.status).unwrap();
        for (name, value) in self.headers {
            response.headers_mut().insert(name, value.parse().unwrap());
        }
        response
    }
}

/// Returns the address of its front page. GitLab's has a path prefix.
pub async fn start(kind: Kind, state: Watched<State>) -> String {
    let prefix = if kind == Kind::GitLab { "/lab" } else { "" };
    let store_of_logs = start_store_of_logs().await;
    let (listener, address) = server::listen().await;
    let handler = move |request: Request| async move {
        let (request, body) = request.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
        let path = request.uri.path().strip_prefix(prefix).unwrap_or_default();
        let response = state.update(|state| match path.strip_prefix("/owner/app.git") {
            Some(service) => serve_git(state, &request, service, &body),
            None => serve_api(state, &request, path, &body, store_of_logs),
        });

        let is_write = request.method != "GET" && !path.ends_with("upload-pack");
        let write = format!("{path} {}", String::from_utf8_lossy(&body));
        if is_write && state.read(|state| state.holds_answers && !state.held.contains(&write)) {
            state.update(|state| state.held.push(write));
            std::future::pending().await
        }
        response
    };
    server::serve(listener, Router::new().fallback(handler));
    format!("http://{address}{prefix}")
}

async fn start_store_of_logs() -> String {
    let (listener, address) = server::listen().await;
    let handler = async |headers: HeaderMap| match headers.get("authorization") {
        Some(_) => Answer::error(400, "the token has leaked").into_response(),
        None => job_log().into_response(),
    };
    server::serve(listener, Router::new().fallback(handler));
    format!("http://{address}")
}

fn serve_git(state: &mut State, request: &Parts, service: &str, body: &[u8]) -> Response {
    let user = if state.kind == Kind::GitHub {
        "x-access-token"
    } else {
        "oauth2"
    };
    let login = format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("{user}:{TOKEN}"))
    );
    if header(&request.headers, "authorization") != login {
        let refusal = Answer::error(401, "Bad credentials");
        return refusal
            .with("www-authenticate", "Basic".into())
            .into_response();
    }
    if let Some(index) = state
        .merges_before_push
        .take_if(|_| service == "/git-receive-pack")
    {
        state.merge(index);
    }
    state.repository.serve(request, service, body)
}

fn serve_api(
    state: &mut State,
    request: &Parts,
    path: &str,
    body: &[u8],
    store_of_logs: String,
) -> Response {
    let url = Url::parse(&format!("http://forge{}", request.uri)).unwrap();
    let version = if state.kind == Kind::GitHub {
        "/api/v3"
    } else {
        "/api/v4"
    };
    let call = Call {
        method: request.method.to_string(),
        path: path.strip_prefix(version).unwrap_or_default().into(),
        query: url.query_pairs().into_owned().collect(),
        body: serde_json::from_slice(body).unwrap_or_default(),
        headers: request.headers.clone(),
        store_of_logs,
    };
    let answer = refusal(state, &call).unwrap_or_else(|| route(state, &call));
    state.exchanges.push(Exchange {
        method: call.method,
        path: call.path,
        query: call.query,
        request: call.body,
        status: answer.status,
        response: answer.body.clone(),
    });
    answer.into_response()
}

fn refusal(state: &mut State, call: &Call) -> Option<Answer> {
    if state
        .limited_until
        .is_some_and(|until| Instant::now() < until)
    {
        state
            .violations
            .push(format!("{} was called during a rate limit", call.path));
    }
    let is_signed_in = header(&call.headers, "authorization") == format!("Bearer {TOKEN}");
    match state.outage {
        _ if !is_signed_in => Some(Answer::error(401, "Bad credentials")),
        Some(Outage::BadToken) => Some(Answer::error(401, "Bad credentials")),
        Some(Outage::Down) => Some(Answer::new(502, "<html>Bad gateway".into())),
        Some(Outage::NoScope) if call.method != "GET" => Some(Answer::error(
            403,
            "Resource not accessible by personal access token",
        )),
        Some(Outage::RateLimit(seconds)) => {
            state.outage = None;
            state.limited_until = Some(Instant::now() + Duration::from_secs(seconds));
            Some(Answer::error(429, "Slow down").with("retry-after", seconds.to_string()))
        }
        _ => None,
    }
}

fn route(state: &mut State, call: &Call) -> Answer {
    // Only these show a pull request's branches.
    if call
        .path
        .rsplit('/')
        .take(2)
        .any(|part| part == "pulls" || part.starts_with("merge"))
    {
        state.follow_branches();
    }
    let answer = match state.kind {
        Kind::GitHub => github::route(state, call),
        Kind::GitLab => gitlab::route(state, call),
    };
    let answer = answer.unwrap_or_else(|| Answer::error(404, "Not Found"));
    if call.method != "GET" || answer.status != 200 {
        return answer;
    }

    // As on the real ones, the tag is of the body alone, and does not show that a page follows.
    let mut hasher = DefaultHasher::new();
    answer.body.to_string().hash(&mut hasher);
    let etag = format!("W/\"{:x}\"", hasher.finish());
    if header(&call.headers, "if-none-match") == etag {
        return Answer::new(304, Value::Null);
    }
    answer.with("etag", etag)
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers
        .get(name)
        .map_or("", |value| value.to_str().unwrap())
}

pub fn user_id(login: &str) -> usize {
    USERS.iter().position(|user| *user == login).unwrap() + 1
}

/// When the note with this id was written.
pub fn time_of(id: u64) -> String {
    format!("2026-01-01T10:{:02}:{:02}Z", id / 60, id % 60)
}

/// Coloured and long, with the token and its error in the middle.
pub fn job_log() -> String {
    let noise = "\x1b[32mcompiling one more file\x1b[0m\n".repeat(5000);
    format!("{noise}\x1b[31merror\x1b[0m: add.sh lacks a comment {TOKEN}\n{noise}job-has-ended\n")
}
