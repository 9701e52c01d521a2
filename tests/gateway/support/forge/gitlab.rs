//! The routes of a fake GitLab. Its issue 2 is confidential.

use axum::Json;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::fake::{job_log, minute, page, user_id};
use super::{INLINE_BODY, ISSUE_BODY, ISSUE_COMMENTS, ISSUE_TITLE, PULL_TITLE, REVIEW_BODY};

pub(super) fn route(request: &Request) -> Option<Response> {
    let path = request.uri().path().strip_prefix("/lab/api/v4")?;
    if path == "/user" {
        return Some(Json(user("bots")).into_response());
    }

    let path = path.strip_prefix("/projects/owner%2Fapp/")?;
    let answer = match path.split('/').collect::<Vec<_>>()[..] {
        ["members", "all", "1"] => json!({"access_level": 50}),
        ["members", "all", "2"] => json!({"access_level": 30}),
        ["members", "all", "3"] => json!({"access_level": 20}),
        ["repository", "branches", "main"] => json!({"name": "main", "protected": true}),
        ["issues", "1"] => json!({
            "title": ISSUE_TITLE, "description": ISSUE_BODY, "author": user("reader"),
            "state": "opened", "confidential": false,
        }),
        ["issues", "2"] => json!({
            "title": "said-in-confidence", "description": null, "author": user("owner"),
            "state": "opened", "confidential": true,
        }),
        ["issues", "1", "discussions"] => return Some(page(request, issue_discussions())),
        ["issues", "2", "discussions"] => return Some(page(request, Vec::new())),
        ["merge_requests", "1"] => json!({
            "title": PULL_TITLE, "description": null, "author": user("bots"), "state": "opened",
            "source_branch": "feature", "target_branch": "main", "sha": "a".repeat(40),
            "source_project_id": 1, "target_project_id": 1,
        }),
        ["merge_requests", "1", "discussions"] => return Some(page(request, review())),
        ["jobs", "8", "trace"] => return Some(job_log().into_response()),
        _ => return None,
    };
    Some(Json(answer).into_response())
}

fn user(login: &str) -> Value {
    json!({"id": user_id(login), "username": login})
}

fn note(id: usize, author: &str, body: &str) -> Value {
    json!({
        "id": id, "author": user(author), "body": body, "created_at": minute(id), "system": false,
    })
}

fn discussion(note: Value) -> Value {
    json!({"notes": [note]})
}

fn issue_discussions() -> Vec<Value> {
    let mut notes = Vec::new();
    for (id, (author, body)) in ISSUE_COMMENTS.into_iter().enumerate() {
        notes.push(note(id, author, body));
    }
    for flag in ["system", "internal"] {
        let mut hidden = note(notes.len(), "owner", "said-aside");
        hidden[flag] = true.into();
        notes.push(hidden);
    }
    notes.into_iter().map(discussion).collect()
}

fn review() -> Vec<Value> {
    let mut verdict = note(1, "owner", "requested changes");
    verdict["system"] = true.into();
    let summary = note(2, "owner", REVIEW_BODY);
    let mut inline = note(3, "owner", INLINE_BODY);
    inline["position"] = json!({"old_path": "add.sh", "new_path": "add.sh", "new_line": 1});
    [verdict, summary, inline].map(discussion).into()
}
