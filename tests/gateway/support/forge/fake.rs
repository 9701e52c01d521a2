//! What the fakes of GitHub and GitLab share: the token's check, pages, and a failed job's log.

use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{TestForge, github, gitlab};
use crate::support::server;

pub(super) const TOKEN: &str = "fake-forge-token-0123";
pub(super) const USERS: [&str; 4] = ["owner", "bots", "reader", "stranger"];
/// A server may give less than was asked for. This makes the issue's comments take two pages.
const PAGE_SIZE: usize = 2;

/// Answers a request, or gives `None` for a 404.
trait Route: Fn(&Request) -> Option<Response> + Clone + Send + Sync + 'static {}
impl<T: Fn(&Request) -> Option<Response> + Clone + Send + Sync + 'static> Route for T {}

/// Also returns the link to a failed job.
pub async fn github() -> (TestForge, String) {
    let store_of_logs = serve(|request| {
        if request.headers().contains_key("authorization") {
            return Some(error(StatusCode::BAD_REQUEST, "the token has leaked"));
        }
        Some(job_log().into_response())
    });
    let store_of_logs = store_of_logs.await;
    let url = serve_api(move |request| github::route(&store_of_logs, request)).await;
    let pages = format!("{url}/owner/app");
    let forge = TestForge {
        kind: "github",
        url,
        token: TOKEN.into(),
        settings: String::new(),
        issue: format!("{pages}/issues/1"),
        strangers_comment: format!("{pages}/issues/1#issuecomment-1"),
        pull_request: format!("{pages}/pull/2/files"),
    };
    (forge, format!("{pages}/actions/runs/5/job/8"))
}

/// Also returns the link to a failed job. Its pages are below a prefix.
pub async fn gitlab() -> (TestForge, String) {
    let url = serve_api(gitlab::route).await + "/lab";
    let pages = format!("{url}/owner/app/-");
    let forge = TestForge {
        kind: "gitlab",
        url,
        token: TOKEN.into(),
        settings: String::new(),
        issue: format!("{pages}/issues/1"),
        strangers_comment: format!("{pages}/issues/1#note_1"),
        pull_request: format!("{pages}/merge_requests/1/diffs"),
    };
    (forge, format!("{pages}/jobs/8"))
}

async fn serve_api(route: impl Route) -> String {
    serve(move |request| {
        let expected = format!("Bearer {TOKEN}");
        if header(request.headers(), "authorization") != expected {
            return Some(error(StatusCode::UNAUTHORIZED, "Bad credentials"));
        }
        route(request)
    })
    .await
}

async fn serve(answer: impl Route) -> String {
    let (listener, address) = server::listen().await;
    let handler = move |request: Request| async move {
        answer(&request).unwrap_or_else(|| error(StatusCode::NOT_FOUND, "Not Found"))
    };
    server::serve(listener, Router::new().fallback(handler));
    format!("http://{address}")
}

pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    let value = headers.get(name);
    value.map_or("", |value| value.to_str().unwrap())
}

pub(super) fn error(status: StatusCode, message: &str) -> Response {
    (status, Json(json!({"message": message}))).into_response()
}

/// The page of `items` that the request names.
pub(super) fn page(request: &Request, items: Vec<Value>) -> Response {
    let mut pairs = request.uri().query().unwrap_or_default().split('&');
    let number = pairs.find_map(|pair| pair.strip_prefix("page="));
    let number: usize = number.map_or(1, |number| number.parse().unwrap());
    let mut pages = items.chunks(PAGE_SIZE).skip(number - 1);

    let mut response = Json(pages.next().unwrap_or_default()).into_response();
    if pages.next().is_some() {
        let link = format!("<?page={}>; rel=\"next\"", number + 1);
        response.headers_mut().insert("link", link.parse().unwrap());
    }
    response
}

pub(super) fn user_id(login: &str) -> usize {
    USERS.iter().position(|user| *user == login).unwrap() + 1
}

pub(super) fn minute(number: usize) -> String {
    format!("2026-01-01T10:{number:02}:00Z")
}

/// Coloured and long, with the token and its error in the middle.
pub(super) fn job_log() -> String {
    let noise = "\x1b[32mcompiling one more file\x1b[0m\n".repeat(5000);
    format!("{noise}\x1b[31merror\x1b[0m: add.sh lacks a comment {TOKEN}\n{noise}job-has-ended\n")
}
