//! The routes of a fake GitHub Enterprise Server.

use axum::Json;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::fake::{error, header, minute, page, user_id};
use super::{INLINE_BODY, ISSUE_BODY, ISSUE_COMMENTS, ISSUE_TITLE, PULL_TITLE, REVIEW_BODY};

pub(super) fn route(store_of_logs: &str, request: &Request) -> Option<Response> {
    let headers = request.headers();
    if header(headers, "user-agent").is_empty()
        || header(headers, "x-github-api-version") != "2022-11-28"
    {
        return Some(error(StatusCode::BAD_REQUEST, "a header is missing"));
    }
    let path = request.uri().path().strip_prefix("/api/v3")?;
    if path == "/user" {
        return Some(Json(user("bots")).into_response());
    }

    let path = path.strip_prefix("/repos/owner/app/")?;
    let answer = match path.split('/').collect::<Vec<_>>()[..] {
        ["collaborators", "owner", "permission"] => json!({"permission": "admin"}),
        ["collaborators", "bots", "permission"] => json!({"permission": "write"}),
        ["collaborators", "reader", "permission"] => json!({"permission": "read"}),
        ["collaborators", "stranger", "permission"] => json!({"permission": "none"}),
        ["branches", "main"] => json!({"name": "main", "protected": true}),
        ["issues", "1"] => json!({
            "title": ISSUE_TITLE, "body": ISSUE_BODY, "user": user("reader"), "state": "open",
        }),
        ["issues", "1", "comments"] => return Some(page(request, issue_comments())),
        ["issues", "2", "comments"] => return Some(page(request, Vec::new())),
        ["pulls", "2"] => json!({
            "title": PULL_TITLE, "body": null, "user": user("bots"), "state": "open",
            "merged": false, "head": branch("feature"), "base": branch("main"),
        }),
        ["pulls", "2", "reviews"] => return Some(page(request, reviews())),
        ["pulls", "2", "comments"] => return Some(page(request, inline_comments())),
        ["actions", "jobs", "8", "logs"] => {
            let location = [("location", format!("{store_of_logs}/8.txt"))];
            return Some((StatusCode::FOUND, location).into_response());
        }
        _ => return None,
    };
    Some(Json(answer).into_response())
}

fn user(login: &str) -> Value {
    json!({"id": user_id(login), "login": login})
}

fn branch(name: &str) -> Value {
    json!({"ref": name, "sha": "a".repeat(40), "repo": {"id": 1}})
}

fn issue_comments() -> Vec<Value> {
    let mut comments = Vec::new();
    for (id, (author, body)) in ISSUE_COMMENTS.into_iter().enumerate() {
        let written = minute(id);
        comments.push(json!({"id": id, "user": user(author), "body": body, "created_at": written}));
    }
    comments
}

fn reviews() -> Vec<Value> {
    vec![json!({
        "id": 1, "user": user("owner"), "body": REVIEW_BODY, "state": "CHANGES_REQUESTED",
        "submitted_at": minute(1),
    })]
}

fn inline_comments() -> Vec<Value> {
    vec![json!({
        "id": 1, "user": user("owner"), "body": INLINE_BODY, "path": "add.sh", "line": 1,
        "created_at": minute(1),
    })]
}
