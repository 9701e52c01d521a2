//! The routes of a fake GitHub Enterprise Server. The token is a fine-grained one.

use serde_json::{Value, json};

use super::server::{Answer, Call, header, time_of, user_id};
use super::state::{Branches, Note, NoteKind, State, Thread};
use crate::support::forge::CHECK_DESCRIPTION;

const MAX_BODY_CHARS: usize = 65_536;
const MAX_STATUS_CHARS: usize = 140;

/// `None` stands for a 404.
pub fn route(state: &mut State, call: &Call) -> Option<Answer> {
    if header(&call.headers, "user-agent").is_empty()
        || header(&call.headers, "x-github-api-version") != "2022-11-28"
    {
        return Some(Answer::error(400, "a header is missing"));
    }
    if call.text("body").chars().count() > MAX_BODY_CHARS {
        return Some(invalid("body is too long"));
    }
    if call.path == "/user" {
        return Some(Answer::new(200, user("bots")));
    }

    let path = call.path.strip_prefix("/repos/owner/app")?;
    let parts: Vec<_> = path.split('/').skip(1).collect();
    match (call.method.as_str(), &parts[..]) {
        ("GET", ["pulls"]) => {
            let branch = call.parameter("head").strip_prefix("owner:")?;
            Some(call.page(state.open_from(branch).into_iter().map(listed_pull_request)))
        }
        ("POST", ["pulls"]) => Some(open(state, call)),
        (_, ["pulls", number, rest @ ..]) => {
            of_pull_request(state, call, state.find(number, true)?, rest)
        }
        (_, ["issues", number, rest @ ..]) => {
            let index = state.find(number, true).or(state.find(number, false))?;
            of_issue(state, call, index, rest)
        }
        ("POST", ["statuses", commit]) => {
            if call.text("description").chars().count() > MAX_STATUS_CHARS {
                return Some(invalid("description is too long"));
            }
            state.repository.run(&["cat-file", "-e", commit])?;
            state
                .statuses
                .push(((*commit).into(), call.text("context").into()));
            Some(Answer::new(201, json!({"state": call.text("state")})))
        }
        ("GET", ["commits", _, "check-runs"]) => Some(Answer::error(
            403,
            "Resource not accessible by personal access token",
        )),
        ("GET", ["actions", "jobs", "8", "logs"]) => Some(
            Answer::new(302, Value::Null).with("location", format!("{}/8.txt", call.store_of_logs)),
        ),
        ("GET", parts) => Some(Answer::new(200, read(state, call, parts)?)),
        _ => None,
    }
}

fn read(state: &State, call: &Call, parts: &[&str]) -> Option<Value> {
    Some(match parts {
        [] => json!({"allow_squash_merge": true, "allow_rebase_merge": false}),
        ["collaborators", "owner", "permission"] => json!({"permission": "admin"}),
        ["collaborators", "bots", "permission"] => json!({"permission": "write"}),
        ["collaborators", "reader", "permission"] => json!({"permission": "read"}),
        ["collaborators", "stranger", "permission"] => json!({"permission": "none"}),
        ["branches", "main"] => json!({"name": "main", "protected": true}),
        ["commits", commit, "status"] => {
            let own = state.statuses.iter().filter(|(other, _)| other == commit);
            let statuses = own.map(|(_, name)| json!({"context": name, "state": "success"}));
            json!({"state": "pending", "statuses": Vec::from_iter(statuses)})
        }
        ["actions", "runs"] => {
            let failed = state
                .failed_commits
                .iter()
                .filter(|it| *it == call.parameter("head_sha"));
            let runs = failed.map(|_| json!({"id": 5, "name": "CI", "conclusion": "failure"}));
            json!({"workflow_runs": Vec::from_iter(runs)})
        }
        ["actions", "runs", "5", "jobs"] => json!({"jobs": [
            {"id": 7, "name": "build", "conclusion": "success"},
            {"id": 8, "name": CHECK_DESCRIPTION, "conclusion": "failure"},
        ]}),
        _ => return None,
    })
}

fn of_issue(state: &mut State, call: &Call, index: usize, rest: &[&str]) -> Option<Answer> {
    let thread = &state.threads[index];
    match (call.method.as_str(), rest) {
        ("GET", []) => {
            let mut issue = issue(thread);
            if thread.branches.is_some() {
                issue["pull_request"] = json!({});
            }
            Some(Answer::new(200, issue))
        }
        ("GET", ["comments"]) => {
            let comments = thread
                .notes
                .iter()
                .filter(|note| note.kind == NoteKind::Comment);
            Some(call.page(comments.map(comment)))
        }
        ("POST", ["comments"]) => {
            let id = state.add_note(index, "bots", call.text("body"), NoteKind::Comment);
            Some(Answer::new(201, json!({"id": id})))
        }
        _ => None,
    }
}

fn of_pull_request(state: &mut State, call: &Call, index: usize, rest: &[&str]) -> Option<Answer> {
    let thread = &mut state.threads[index];
    match (call.method.as_str(), rest) {
        ("GET", []) => Some(Answer::new(200, pull_request(thread))),
        ("GET", ["reviews"]) => Some(call.page(thread.notes.iter().filter_map(review))),
        ("GET", ["comments"]) => Some(call.page(thread.notes.iter().filter_map(inline_comment))),
        ("PATCH", []) if call.text("state") == "closed" => {
            thread.is_closed = true;
            Some(Answer::new(200, pull_request(thread)))
        }
        ("PATCH", []) => {
            (thread.title, thread.body) = (call.text("title").into(), call.text("body").into());
            state.check_text(call.text("body"));
            Some(Answer::new(200, pull_request(&state.threads[index])))
        }
        ("PUT", ["merge"]) => Some(merge(state, call, index)),
        ("POST", ["reviews"]) => Some(add_review(state, call, index)),
        ("POST", ["comments", first, "replies"]) => {
            let id = state.add_reply(index, first, call.text("body"))?;
            Some(Answer::new(201, json!({"id": id})))
        }
        _ => None,
    }
}

fn open(state: &mut State, call: &Call) -> Answer {
    let (head, base) = (call.text("head"), call.text("base"));
    if state.repository.tip(head).is_none() || state.repository.tip(base).is_none() {
        return invalid("head or base is invalid");
    }
    if !state.open_from(head).is_empty() {
        return invalid(&format!("A pull request already exists for owner:{head}."));
    }
    let index = state.add_thread(Thread {
        author: "bots".into(),
        title: call.text("title").into(),
        body: call.text("body").into(),
        branches: Some(Branches {
            head: head.into(),
            base: base.into(),
            ..Branches::default()
        }),
        ..Thread::default()
    });
    Answer::new(201, pull_request(&state.threads[index]))
}

fn merge(state: &mut State, call: &Call, index: usize) -> Answer {
    let thread = &state.threads[index];
    if call.text("sha") != thread.branches().head_commit {
        return Answer::error(
            409,
            "Head branch was modified. Review and try the merge again.",
        );
    }
    if thread.is_closed || thread.branches().has_conflict || call.text("merge_method") != "squash" {
        return Answer::error(405, "Pull Request is not mergeable");
    }
    if !thread.is_approved() {
        return Answer::error(405, "At least 1 approving review is required");
    }
    state.merge(index);
    Answer::new(200, json!({"merged": true}))
}

/// One comment outside the diff fails the whole review.
fn add_review(state: &mut State, call: &Call, index: usize) -> Answer {
    if call.text("event") != "COMMENT" {
        state
            .violations
            .push(format!("a review that is {}", call.text("event")));
    }
    let mut inline = Vec::new();
    for comment in call.body["comments"].as_array().unwrap() {
        let (path, line) = (
            comment["path"].as_str().unwrap(),
            comment["line"].as_u64().unwrap(),
        );
        if state.is_context_line(index, path, line).is_none() {
            let refusal = json!({"message": "Unprocessable Entity", "errors": ["Line could not be resolved"]});
            return Answer::new(422, refusal);
        }
        let kind = NoteKind::Inline {
            path: path.into(),
            line,
            first: None,
        };
        inline.push((comment["body"].as_str().unwrap(), kind));
    }
    for (body, kind) in inline {
        state.add_note(index, "bots", body, kind);
    }
    let id = state.add_note(
        index,
        "bots",
        call.text("body"),
        NoteKind::Review("COMMENTED"),
    );
    Answer::new(200, json!({"id": id}))
}

fn invalid(problem: &str) -> Answer {
    let errors = json!([{"resource": "PullRequest", "code": "custom", "message": problem}]);
    Answer::new(
        422,
        json!({"message": "Validation Failed", "errors": errors}),
    )
}

fn user(login: &str) -> Value {
    json!({"id": user_id(login), "login": login})
}

fn issue(thread: &Thread) -> Value {
    json!({
        "number": thread.number, "title": thread.title, "user": user(&thread.author),
        "body": Some(&thread.body).filter(|body| !body.is_empty()),
        "state": if thread.is_closed { "closed" } else { "open" },
    })
}

/// A list leaves out `merged` and `mergeable`.
fn listed_pull_request(thread: &Thread) -> Value {
    let branches = thread.branches();
    let repository = if branches.is_from_fork { 2 } else { 1 };
    let mut json = issue(thread);
    json["head"] =
        json!({"ref": branches.head, "sha": branches.head_commit, "repo": {"id": repository}});
    json["base"] = json!({"ref": branches.base, "sha": branches.base_commit, "repo": {"id": 1}});
    // Before the merge this names a trial commit.
    json["merge_commit_sha"] = thread.merge_commit.clone().unwrap_or("f".repeat(40)).into();
    json
}

fn pull_request(thread: &Thread) -> Value {
    let mut json = listed_pull_request(thread);
    json["merged"] = thread.merge_commit.is_some().into();
    json["mergeable"] = (!thread.branches().has_conflict).into();
    json
}

fn comment(note: &Note) -> Value {
    json!({"id": note.id, "user": user(&note.author), "body": note.body, "created_at": time_of(note.id)})
}

fn review(note: &Note) -> Option<Value> {
    let NoteKind::Review(state) = note.kind else {
        return None;
    };
    Some(json!({
        "id": note.id, "user": user(&note.author), "body": note.body, "state": state,
        "submitted_at": time_of(note.id),
    }))
}

fn inline_comment(note: &Note) -> Option<Value> {
    let NoteKind::Inline { path, line, first } = &note.kind else {
        return None;
    };
    let mut json = comment(note);
    json["path"] = json!(path);
    json["line"] = json!(line);
    if let Some(first) = first {
        json["in_reply_to_id"] = json!(first);
    }
    Some(json)
}
