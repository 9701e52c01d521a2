//! The routes of a fake GitLab. Every commit has a pipeline of its own.

use serde_json::{Value, json};

use super::server::{Answer, Call, job_log, time_of, user_id};
use super::state::{Branches, Note, NoteKind, State, Thread};
use crate::support::forge::CHECK_DESCRIPTION;

/// The ids of a pipeline that passes, and of one that fails.
const GREEN: u64 = 4;
const RED: u64 = 5;

/// `None` stands for a 404.
pub fn route(state: &mut State, call: &Call) -> Option<Answer> {
    if call.path == "/user" {
        return Some(Answer::new(200, user("bots")));
    }
    let path = call.path.strip_prefix("/projects/owner%2Fapp/")?;
    let parts: Vec<_> = path.split('/').collect();
    match (call.method.as_str(), &parts[..]) {
        ("GET", ["merge_requests"]) => {
            let open = state.open_from(call.parameter("source_branch"));
            Some(call.page(open.into_iter().map(|thread| merge_request(state, thread))))
        }
        ("POST", ["merge_requests"]) => Some(open(state, call)),
        (_, ["merge_requests", number, rest @ ..]) => {
            of_merge_request(state, call, state.find(number, true)?, rest)
        }
        ("POST", ["statuses", commit]) => Some(add_status(state, call, commit)),
        ("GET", parts) => read(state, call, parts),
        _ => None,
    }
}

fn read(state: &State, call: &Call, parts: &[&str]) -> Option<Answer> {
    let json = match parts {
        ["members", "all", "1"] => json!({"access_level": 50}),
        ["members", "all", "2"] => json!({"access_level": 30}),
        ["members", "all", "3"] => json!({"access_level": 20}),
        ["repository", "branches", "main"] => json!({"name": "main", "protected": true}),
        ["issues", number] => issue(&state.threads[state.find(number, false)?]),
        ["issues", number, "discussions"] => {
            return Some(call.page(discussions(&state.threads[state.find(number, false)?])));
        }
        ["repository", "commits", commit, "statuses"] => {
            let own = state.statuses.iter().filter(|(other, _)| other == commit);
            let statuses = own.map(|(_, name)| json!({"id": 1, "name": name, "status": "success"}));
            return Some(call.page(statuses));
        }
        ["pipelines"] => return Some(call.page([pipeline(state, call.parameter("sha"))])),
        ["pipelines", id, "jobs"]
            if *id == RED.to_string() && call.parameter("scope[]") == "failed" =>
        {
            return Some(call.page([
                json!({"id": 7, "name": "may-fail", "status": "failed", "allow_failure": true}),
                json!({"id": 8, "name": CHECK_DESCRIPTION, "status": "failed", "allow_failure": false}),
            ]));
        }
        ["pipelines", _, "jobs" | "bridges"] => json!([]),
        ["jobs", "8", "trace"] => job_log().into(),
        _ => return None,
    };
    Some(Answer::new(200, json))
}

fn of_merge_request(state: &mut State, call: &Call, index: usize, rest: &[&str]) -> Option<Answer> {
    let thread = &mut state.threads[index];
    let created = |id: u64| Some(Answer::new(201, json!({"id": id})));
    match (call.method.as_str(), rest) {
        ("GET", []) => {}
        ("GET", ["discussions"]) => return Some(call.page(discussions(thread))),
        ("GET", ["versions"]) => {
            let Branches {
                head_commit,
                base_commit,
                ..
            } = thread.branches();
            return Some(call.page([json!({
                "head_commit_sha": head_commit, "base_commit_sha": base_commit,
                "start_commit_sha": base_commit,
            })]));
        }
        ("PUT", []) if call.text("state_event") == "close" => thread.is_closed = true,
        ("PUT", []) => {
            (thread.title, thread.body) =
                (call.text("title").into(), call.text("description").into());
            state.check_text(call.text("description"));
        }
        ("PUT", ["merge"]) if call.text("sha") != thread.branches().head_commit => {
            return Some(Answer::error(
                409,
                "SHA does not match HEAD of source branch",
            ));
        }
        ("PUT", ["merge"])
            if !thread.is_approved() || thread.is_closed || thread.branches().has_conflict =>
        {
            return Some(Answer::error(405, "405 Method Not Allowed"));
        }
        ("PUT", ["merge"]) => state.merge(index),
        ("POST", ["notes"]) => {
            return created(state.add_note(index, "bots", call.text("body"), NoteKind::Comment));
        }
        ("POST", ["discussions"]) => return Some(add_discussion(state, call, index)),
        ("POST", ["discussions", id, "notes"]) => {
            return created(state.add_reply(index, id.strip_prefix('d')?, call.text("body"))?);
        }
        _ => return None,
    }
    Some(Answer::new(
        200,
        merge_request(state, &state.threads[index]),
    ))
}

fn open(state: &mut State, call: &Call) -> Answer {
    let (head, base) = (call.text("source_branch"), call.text("target_branch"));
    if state.repository.tip(head).is_none() || state.repository.tip(base).is_none() {
        return Answer::new(
            400,
            json!({"message": {"source_branch": ["does not exist"]}}),
        );
    }
    if !state.open_from(head).is_empty() {
        return Answer::new(
            409,
            json!({"message": ["Another open merge request already exists"]}),
        );
    }
    let index = state.add_thread(Thread {
        author: "bots".into(),
        title: call.text("title").into(),
        body: call.text("description").into(),
        branches: Some(Branches {
            head: head.into(),
            base: base.into(),
            ..Branches::default()
        }),
        ..Thread::default()
    });
    Answer::new(201, merge_request(state, &state.threads[index]))
}

/// An unchanged line needs both of its numbers, and an added one only the new.
fn add_discussion(state: &mut State, call: &Call, index: usize) -> Answer {
    let position = &call.body["position"];
    let (path, line) = (
        position["new_path"].as_str().unwrap(),
        position["new_line"].as_u64().unwrap(),
    );
    let names = ["base_sha", "start_sha", "head_sha", "old_path"];
    let is_complete = names.iter().all(|name| position[name].is_string());
    if !is_complete
        || state.is_context_line(index, path, line) != Some(position["old_line"].is_u64())
    {
        return Answer::error(
            400,
            "400 Bad request - Note {:line_code=>[\"can't be blank\"]}",
        );
    }
    let kind = NoteKind::Inline {
        path: path.into(),
        line,
        first: None,
    };
    let id = state.add_note(index, "bots", call.text("body"), kind);
    Answer::new(201, json!({"id": format!("d{id}")}))
}

fn add_status(state: &mut State, call: &Call, commit: &str) -> Answer {
    let status = (commit.to_owned(), call.text("name").to_owned());
    if state.statuses.contains(&status) {
        return Answer::error(400, "Cannot transition status via :succeed from :success");
    }
    if !call.body["pipeline_id"].is_u64() {
        state.violations.push("a status has made a pipeline".into());
    }
    state.statuses.push(status);
    Answer::new(201, json!({"id": 1}))
}

fn user(login: &str) -> Value {
    json!({"id": user_id(login), "username": login})
}

fn issue(thread: &Thread) -> Value {
    let state = match thread.merge_commit {
        Some(_) => "merged",
        None if thread.is_closed => "closed",
        None => "opened",
    };
    json!({
        "id": 1000 + thread.number, "iid": thread.number, "title": thread.title, "state": state,
        "description": Some(&thread.body).filter(|body| !body.is_empty()),
        "author": user(&thread.author), "confidential": thread.is_confidential,
    })
}

fn merge_request(state: &State, thread: &Thread) -> Value {
    let branches = thread.branches();
    let mut json = issue(thread);
    json["source_branch"] = json!(branches.head);
    json["target_branch"] = json!(branches.base);
    json["source_project_id"] = json!(if branches.is_from_fork { 2 } else { 1 });
    json["target_project_id"] = json!(1);
    json["sha"] = json!(branches.head_commit);
    json["squash_commit_sha"] = json!(thread.merge_commit);
    json["has_conflicts"] = json!(branches.has_conflict);
    json["head_pipeline"] = pipeline(state, &branches.head_commit);
    json
}

fn pipeline(state: &State, commit: &str) -> Value {
    let has_failed = state.failed_commits.iter().any(|failed| failed == commit);
    json!({"id": if has_failed { RED } else { GREEN }, "sha": commit, "ref": "a-branch"})
}

fn discussions(thread: &Thread) -> Vec<Value> {
    let mut discussions: Vec<Value> = Vec::new();
    for note in &thread.notes {
        if let NoteKind::Inline {
            first: Some(first), ..
        } = note.kind
        {
            let found = discussions
                .iter_mut()
                .find(|it| it["id"] == format!("d{first}"));
            found.unwrap()["notes"]
                .as_array_mut()
                .unwrap()
                .extend(notes(note));
        } else {
            discussions.push(json!({"id": format!("d{}", note.id), "notes": notes(note)}));
        }
    }
    discussions
}

/// A review is a system note for its verdict, and a plain one for its words.
fn notes(note: &Note) -> Vec<Value> {
    let mut json = json!({
        "id": note.id, "author": user(&note.author), "body": note.body, "system": false,
        "created_at": time_of(note.id), "internal": note.kind == NoteKind::Internal,
    });
    match &note.kind {
        NoteKind::Inline { path, line, .. } => {
            json["position"] = json!({"old_path": path, "new_path": path, "new_line": line});
        }
        NoteKind::Review(state) => {
            let mut verdict = json.clone();
            verdict["id"] = json!(10_000 + note.id);
            verdict["system"] = json!(true);
            verdict["body"] = match *state {
                "APPROVED" => json!("approved this merge request"),
                _ => json!("requested changes"),
            };
            return vec![verdict, json];
        }
        NoteKind::Comment | NoteKind::Internal => {}
    }
    vec![json]
}
