//! The routes that show one task: what it needs, what it has made, and its timeline.

use std::path::PathBuf;

use axum::extract::{Path, State};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde_json::{Value, json};

use super::{ApiError, ConsoleState, JsonResult, pages, room, timeline};
use crate::agent::policy::approval;
use crate::chat::{Chats, Text};
use crate::config::workflow::{Stage, StageKind, Target};
use crate::config::{AccountId, Config, Language, TaskId};
use crate::model::ledger::spent_on_task;
use crate::store::{self, Store};
use crate::team::board::view::{self, TaskScope};
use crate::team::board::{LogEntry, LogEvent, Task, TaskState};
use crate::team::workflow::{Block, Event, WorkflowRun};

pub(super) async fn show(
    State(console): ConsoleState,
    Extension(language): Extension<Language>,
    Path(id): Path<TaskId>,
) -> JsonResult {
    let store = console.store();
    let chats = &console.inbox.services.chats;
    let config = console.inbox.config.get();
    let task = TaskScope::ALL.task(store, id).await?;
    let log = task.log(store).await?;

    let mut summary = view::json(&task, spent_on_task(store, id).await?, &config);
    summary["is_reverted"] = task.is_reverted(store).await?.into();
    if let Some(block) = &task.run.block {
        summary["block"]["detail"] = language.translate_causes(&block.detail).into();
    }

    let explain = |block: &Block| explain_block(chats, language, &task, block);
    let timeline: Value = log
        .iter()
        .filter_map(|entry| timeline::item_json(entry, language, explain))
        .collect();

    let mut approvals = Vec::new();
    for approval in approval::pending(store).await? {
        if approval.subject.task() == Some(id) {
            approvals.push(pages::approval_json(chats, language, &approval));
        }
    }
    let files = deliverables(&task, &config);
    let file_names = files.iter().filter_map(|file| file.file_name());
    Ok(Json(json!({
        "task": summary,
        "stages": stage_diagram(&task.run, &log),
        "findings": task.run.work.findings,
        "timeline": timeline,
        "approvals": approvals,
        "block": task.run.block.as_ref().map(explain),
        "merge_refusal": merge_refusal(&task, &log).map(|note| language.translate_note(note)),
        "proof": chats.render_text_in(language, &view::proof(&task)),
        "has_change": task.change_range().is_some(),
        "files": file_names.map(|name| name.to_string_lossy()).collect::<Vec<_>>(),
        "uploads": uploads(&task),
        "related": related_tasks(store, &task).await?,
    })))
}

/// Why its pull request was not merged, if that is the latest that has happened to it.
fn merge_refusal<'a>(task: &Task, log: &'a [LogEntry]) -> Option<&'a str> {
    let mut events = log.iter().map(|entry| &entry.event);
    match events.rfind(|event| !matches!(event, LogEvent::Event(Event::Seen(_))))? {
        LogEvent::Note(note) if task.state() == TaskState::InReview => {
            note.starts_with("It was not merged").then_some(note)
        }
        _ => None,
    }
}

/// The files that were attached to it in the console.
fn uploads(task: &Task) -> Vec<Value> {
    let comments = task.details.comments.iter();
    let of_comments = comments.filter_map(|comment| comment.attached.as_ref());
    let all = task.details.attached.iter().chain(of_comments);
    all.filter(|attached| attached.via == AccountId::console())
        .flat_map(|attached| &attached.files)
        .map(|file| json!({"key": file.key, "name": file.name}))
        .collect()
}

/// Its artifacts, and its report once that is written.
fn deliverables(task: &Task, config: &Config) -> Vec<PathBuf> {
    let mut files = task.artifacts(config);
    let report = task.records_folder(config).join("report.md");
    if task.state().has_ended() && report.is_file() {
        files.push(report);
    }
    files
}

pub(super) async fn download(
    State(console): ConsoleState,
    Path((id, position)): Path<(TaskId, usize)>,
) -> Result<impl IntoResponse, ApiError> {
    let task = TaskScope::ALL.task(console.store(), id).await?;
    let files = deliverables(&task, &console.inbox.config.get());
    let file = files.get(position).ok_or_else(ApiError::not_found)?;
    let bytes = tokio::fs::read(file).await;
    Ok(room::as_download(bytes.map_err(|_| ApiError::not_found())?))
}

/// Each with the key of the words that say how it is related.
async fn related_tasks(store: &Store, task: &Task) -> store::Result<Vec<Value>> {
    let relations = &task.relations;
    let mut waits_for = task.schedule.waits_for.clone();
    waits_for.retain(|id| !relations.children.contains(id));
    let groups = [
        ("waits_for", waits_for.as_slice()),
        ("part_of", relations.parent.as_slice()),
        ("subtask", &relations.children),
        ("reverted_by", relations.reverted_by.as_slice()),
        ("mended_by", relations.mended_by.as_slice()),
    ];
    let mut related: Vec<Value> = Vec::new();
    for (relation, ids) in groups {
        for id in ids {
            if let Some(other) = Task::load(store, *id).await? {
                related.push(json!({
                    "relation": relation,
                    "id": id,
                    "title": other.details.title,
                    "state": other.state(),
                }));
            }
        }
    }
    Ok(related)
}

/// The text of the card that announces a block, without its heading.
fn explain_block(chats: &Chats, language: Language, task: &Task, block: &Block) -> String {
    let text = Text::new("task_blocked")
        .with("id", task.id)
        .with("title", "")
        .with("project", &task.project)
        .with("why", block.reason);
    chats
        .render_text_in(language, &text)
        .lines()
        .skip(1)
        .collect()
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
