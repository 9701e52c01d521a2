//! The routes that show a task's change: the list of its files, and then each file by itself.

use axum::Json;
use axum::extract::{Path, State};
use serde_json::{Value, json};

use super::{ApiError, Console, ConsoleState, JsonResult};
use crate::base::secret::redact;
use crate::config::TaskId;
use crate::host::git::{FileDiff, Repository};
use crate::team::board::LogEvent;
use crate::team::board::view::TaskScope;
use crate::team::workflow::{Event, Submission};

/// Stands in the place of a commit for the task's whole change, as it is now.
const LATEST: &str = "latest";

/// What two commits of a repository differ in.
struct Change {
    repository: Repository,
    from: String,
    to: String,
}

pub(super) async fn list(
    State(console): ConsoleState,
    Path((id, commit)): Path<(TaskId, String)>,
) -> JsonResult {
    let change = find_change(&console, id, &commit).await?;
    let files = change.repository.diff_outline(&change.from, &change.to);
    let files = files.await.map_err(ApiError::bad_request)?;
    let files: Value = files.iter().map(file_json).collect();
    Ok(Json(json!({"commit": change.to, "files": files})))
}

pub(super) async fn show(
    State(console): ConsoleState,
    Path((id, commit, position)): Path<(TaskId, String, usize)>,
) -> JsonResult {
    let Change {
        repository,
        from,
        to,
    } = find_change(&console, id, &commit).await?;
    let file = repository.file_diff(&from, &to, position).await;
    let file = file.map_err(ApiError::bad_request)?;
    let file = file.ok_or_else(ApiError::not_found)?;
    Ok(Json(json!({
        "hunks": redact(&file.hunks),
        "is_binary": file.is_binary,
        "is_cut": file.is_cut,
    })))
}

fn file_json(file: &FileDiff) -> Value {
    json!({
        "path": file.path,
        "old_path": file.old_path,
        "added": file.added,
        "removed": file.removed,
        "is_new": file.is_new,
        "is_deleted": file.is_deleted,
        "is_generated": file.is_generated,
    })
}

/// A commit is shown only if it is the task's own.
async fn find_change(console: &Console, id: TaskId, commit: &str) -> Result<Change, ApiError> {
    let task = TaskScope::ALL.task(console.store(), id).await?;
    let (from, to) = match task.change_range() {
        Some((from, to)) if commit == LATEST || commit == to => (from, to.into()),
        _ => {
            let log = task.log(console.store()).await?;
            if !log.iter().any(|entry| names_commit(&entry.event, commit)) {
                return Err(ApiError::not_found());
            }
            (format!("{commit}^"), commit.into())
        }
    };

    let config = console.inbox.config.get();
    let project = task
        .project
        .as_deref()
        .and_then(|name| config.project(name));
    let project = project.ok_or_else(ApiError::not_found)?;
    let repository = Repository::open(&project.path).await;
    Ok(Change {
        repository: repository.map_err(ApiError::bad_request)?,
        from,
        to,
    })
}

fn names_commit(event: &LogEvent, commit: &str) -> bool {
    match event {
        LogEvent::Event(Event::Submitted(_, submission, _)) => {
            matches!(&**submission, Submission::Work(_, change) if change.commit == commit)
        }
        LogEvent::Event(Event::Merging(merge)) => merge.new == commit,
        LogEvent::Event(Event::Pushing(push)) => push.commit == commit,
        _ => false,
    }
}
