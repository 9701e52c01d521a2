//! The routes that list the board's tasks, and show one with its timeline and its diffs.

use axum::Json;
use axum::extract::{Path, State};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{ApiError, ConsoleState, JsonResult, timeline};
use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::chat::{Chats, Text};
use crate::config::workflow::{Stage, StageKind, Target};
use crate::config::{Config, Spend, TaskId};
use crate::host::git::Repository;
use crate::model::ledger::spent_on_task;
use crate::store::{self, Store};
use crate::team::board::view::{self, TaskScope};
use crate::team::board::{LogEntry, LogEvent, Task};
use crate::team::workflow::{Block, Event, Submission, WorkflowRun};

const MAX_BACKLOG_TASKS: usize = 50;
const MAX_CONCURRENT_READS: usize = 32;
const MAX_DIFF_CHARS: usize = 400_000;

pub(super) async fn list(State(console): ConsoleState) -> JsonResult {
    let store = console.store();
    let config = &console.inbox.config.get();
    let states = view::states(store).await?;
    let backlog = TaskScope::ALL.backlog(store, MAX_BACKLOG_TASKS).await?;
    let ids: Vec<_> = states
        .into_iter()
        .map(|(id, _)| id)
        .chain(backlog)
        .collect();

    let tasks: Vec<_> = stream::iter(ids)
        .map(|id| load_summary(store, config, id))
        .buffered(MAX_CONCURRENT_READS)
        .try_collect()
        .await?;
    Ok(Json(tasks.into_iter().flatten().collect()))
}

async fn load_summary(store: &Store, config: &Config, id: TaskId) -> store::Result<Option<Value>> {
    let Some(task) = Task::load(store, id).await? else {
        return Ok(None);
    };
    // Most tasks of a long list have not begun, so this saves many reads.
    let spent = if task.has_begun() {
        spent_on_task(store, id).await?
    } else {
        Spend::default()
    };
    Ok(Some(view::json(&task, spent, config)))
}

pub(super) async fn show(State(console): ConsoleState, Path(id): Path<TaskId>) -> JsonResult {
    let store = console.store();
    let config = console.inbox.config.get();
    let task = TaskScope::ALL.task(store, id).await?;
    let log = task.log(store).await?;
    let spent = spent_on_task(store, id).await?;

    let explain = |block: &Block| explain_block(&console.inbox.services.chats, &task, block);
    let timeline: Value = log
        .iter()
        .filter_map(|entry| timeline::item_json(entry, explain))
        .collect();
    Ok(Json(json!({
        "task": view::json(&task, spent, &config),
        "stages": stage_diagram(&task.run, &log),
        "findings": task.run.work.findings,
        "timeline": timeline,
    })))
}

/// The text of the card that announces a block, without its heading.
fn explain_block(chats: &Chats, task: &Task, block: &Block) -> String {
    let text = Text::new("task_blocked")
        .with("id", task.id)
        .with("title", "")
        .with("project", &task.project)
        .with("why", block.reason);
    chats.render_text(&text).lines().skip(1).collect()
}

/// The stages on the workflow's usual path, and any others that the task has reached.
fn stage_diagram(run: &WorkflowRun, log: &[LogEntry]) -> Vec<Value> {
    let stages = &run.workflow.stages;
    let last_usual = stages
        .iter()
        .position(ends_usual_path)
        .unwrap_or(usize::MAX);

    let mut diagram = Vec::new();
    for (index, stage) in stages.iter().enumerate() {
        let is_past = log
            .iter()
            .any(|entry| entry.stage == stage.name && timeline::completes_stage(&entry.event));
        let is_current = stage.name == run.stage().name;
        let is_usual = index <= last_usual && stage.when.is_none();
        if is_past || is_current || is_usual {
            diagram.push(stage_json(stage, stages, is_past));
        }
    }
    diagram
}

fn ends_usual_path(stage: &Stage) -> bool {
    let mut routes = stage.on.values();
    stage.when.is_none() && routes.any(|route| route.targets() == [Target::Done])
}

fn stage_json(stage: &Stage, stages: &[Stage], is_past: bool) -> Value {
    let mut next_stages = Vec::new();
    for target in stage.on.values().flat_map(|route| route.targets()) {
        if let Target::Stage(index) = target {
            next_stages.push(&stages[*index].name);
        }
    }
    let role = match stage.bot_stage() {
        Some(bot_stage) => Some(bot_stage.role.as_str()),
        None if matches!(stage.kind, StageKind::Ask(_)) => Some("👤"),
        None => None,
    };
    json!({
        "name": stage.name,
        "title": stage.title,
        "role": role,
        "gate": stage.gate.as_ref().map(|gate| &gate.name),
        "to": next_stages,
        "is_past": is_past,
    })
}

/// Shows a commit only if the task's own log names it.
pub(super) async fn diff(
    State(console): ConsoleState,
    Path((id, commit)): Path<(TaskId, String)>,
) -> JsonResult {
    let task = TaskScope::ALL.task(console.store(), id).await?;
    let config = console.inbox.config.get();
    let log = task.log(console.store()).await?;
    if !log.iter().any(|entry| names_commit(&entry.event, &commit)) {
        return Err(ApiError::not_found());
    }
    let Some(project) = task
        .project
        .as_deref()
        .and_then(|name| config.project(name))
    else {
        return Err(ApiError::not_found());
    };

    let repository = Repository::open(&project.path)
        .await
        .map_err(ApiError::bad_request)?;
    let parent = format!("{commit}^");
    let diff = repository
        .diff(&parent, &commit)
        .await
        .map_err(ApiError::bad_request)?;
    Ok(Json(json!({
        "patch": truncate_end(&redact(&diff.patch), MAX_DIFF_CHARS),
        "is_cut": diff.patch.chars().nth(MAX_DIFF_CHARS).is_some(),
    })))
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
