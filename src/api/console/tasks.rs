//! The board, and one task with its timeline and diffs.

use axum::Json;
use axum::extract::{Path, State};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{Answer, Refused, Shared, timeline};
use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::chat::Text;
use crate::config::workflow::{Stage, StageKind, Target};
use crate::config::{Spend, TaskId};
use crate::host::git::Repository;
use crate::model::ledger::spent_on_task;
use crate::store;
use crate::team::board::view::{self, TaskScope};
use crate::team::board::{LogEvent, Task};
use crate::team::workflow::{Block, Event, Run, Submission};

const MAX_OF_THE_BACKLOG: usize = 50;
const READ_AT_ONCE: usize = 32;
const LONGEST_DIFF: usize = 400_000;

pub(super) async fn board(State(console): Shared) -> Answer {
    let (store, config) = (console.store(), &console.inbox.config.get());
    let (listed, backlog) = (
        view::states(store).await?,
        TaskScope::ALL.backlog(store, MAX_OF_THE_BACKLOG).await?,
    );
    let describe = |id| async move {
        let Some(task) = Task::load(store, id).await? else {
            return Ok::<_, store::Error>(None);
        };
        // Most of a long list has not begun.
        let spent = if task.has_begun() {
            spent_on_task(store, id).await?
        } else {
            Spend::default()
        };
        Ok(Some(view::json(&task, spent, config)))
    };
    let ids: Vec<_> = listed
        .into_iter()
        .map(|(id, _)| id)
        .chain(backlog)
        .collect();
    let tasks: Vec<_> = stream::iter(ids)
        .map(describe)
        .buffered(READ_AT_ONCE)
        .try_collect()
        .await?;
    Ok(Json(tasks.into_iter().flatten().collect()))
}

pub(super) async fn task(State(console): Shared, Path(id): Path<TaskId>) -> Answer {
    let (store, config) = (console.store(), console.inbox.config.get());
    let task = TaskScope::ALL.task(store, id).await?;
    let (run, log) = (&task.run, task.log(store).await?);
    let stages = picture(run, |name| {
        log.iter()
            .any(|entry| entry.stage == name && timeline::is_a_step(&entry.what))
    });
    let explain = |block: &Block| {
        let text = Text::new("task_blocked")
            .with("id", task.id)
            .with("title", "")
            .with("project", &task.project);
        console
            .inbox
            .services
            .chats
            .render_text(&text.with("why", block.reason))
            .lines()
            .skip(1)
            .collect()
    };
    Ok(Json(json!({
        "task": view::json(&task, spent_on_task(store, id).await?, &config),
        "stages": stages,
        "findings": run.work.findings,
        "timeline": log.iter().filter_map(|entry| timeline::moment(entry, explain)).collect::<Value>(),
    })))
}

/// The stages of the usual way. The others are shown once they are taken.
fn picture(run: &Run, is_past: impl Fn(&str) -> bool) -> Vec<Value> {
    let stages = &run.workflow.stages;
    let ends = |stage: &Stage| {
        stage.when.is_none()
            && stage
                .on
                .values()
                .any(|route| route.targets() == [Target::Done])
    };
    let last = stages.iter().position(ends).unwrap_or(usize::MAX);
    let shown = stages.iter().enumerate().filter(|(index, stage)| {
        is_past(&stage.name)
            || stage.name == run.stage().name
            || *index <= last && stage.when.is_none()
    });
    let describe = |(_, stage): (usize, &Stage)| {
        let targets = stage.on.values().flat_map(|route| route.targets());
        let to: Vec<_> = targets
            .filter_map(|it| {
                if let Target::Stage(index) = it {
                    Some(&stages[*index].name)
                } else {
                    None
                }
            })
            .collect();
        let role = stage
            .bot_stage()
            .map(|turn| turn.role.as_str())
            .or(matches!(stage.kind, StageKind::Ask(_)).then_some("👤"));
        let gate = stage.gate.as_ref().map(|gate| &gate.name);
        json!({"name": stage.name, "title": stage.title, "role": role, "gate": gate, "to": to, "is_past": is_past(&stage.name)})
    };
    shown.map(describe).collect()
}

/// Only a commit that the task's own log names.
pub(super) async fn diff(
    State(console): Shared,
    Path((id, commit)): Path<(TaskId, String)>,
) -> Answer {
    let task = TaskScope::ALL.task(console.store(), id).await?;
    let names_it = |what: &LogEvent| match what {
        LogEvent::Event(Event::Submitted(_, submission, _)) => {
            matches!(&**submission, Submission::Work(_, change) if change.commit == commit)
        }
        LogEvent::Event(Event::Merging(landing)) => landing.new == commit,
        _ => false,
    };
    let (config, is_named) = (
        console.inbox.config.get(),
        task.log(console.store())
            .await?
            .iter()
            .any(|entry| names_it(&entry.what)),
    );
    let project = task
        .project
        .as_deref()
        .and_then(|name| config.project(name))
        .filter(|_| is_named)
        .ok_or_else(Refused::missing)?;
    let repository = Repository::open(&project.path)
        .await
        .map_err(Refused::bad)?;
    let diff = repository
        .diff(&format!("{commit}^"), &commit)
        .await
        .map_err(Refused::bad)?;
    Ok(Json(
        json!({"patch": truncate_end(&redact(&diff.patch), LONGEST_DIFF), "is_cut": diff.patch.chars().nth(LONGEST_DIFF).is_some()}),
    ))
}
