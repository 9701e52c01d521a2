//! The route that lists the board's tasks, a page of each column.

use std::collections::HashMap;

use axum::Json;
use axum::extract::{Query, State};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Map, Value};

use super::paging::{PageQuery, page_json};
use super::{ConsoleState, JsonResult};
use crate::config::{Config, Spend, TaskId};
use crate::model::ledger::spent_on_task;
use crate::store::{self, Store};
use crate::team::board::TaskState::{
    Backlog, Blocked, Cancelled, Done, InReview, Ready, Running, Unverified, Waiting,
};
use crate::team::board::{Task, TaskState, view};

const COLUMNS: [(&str, &[TaskState]); 5] = [
    ("backlog", &[Backlog]),
    ("waiting", &[Waiting, Ready]),
    ("running", &[Running, InReview]),
    ("blocked", &[Blocked]),
    ("finished", &[Done, Unverified, Cancelled]),
];
const PAGE_SIZE: usize = 20;

/// A parameter with a column's name chooses its page.
pub(super) async fn list(
    State(console): ConsoleState,
    Query(query): Query<PageQuery>,
    Query(pages): Query<HashMap<String, String>>,
) -> JsonResult {
    let store = console.store();
    let config = &console.inbox.config.get();
    let mut catalogue = console.catalogue.lock().await;
    catalogue.update(store).await?;

    let mut columns = Map::new();
    for (name, states) in COLUMNS {
        let ids = catalogue.find(states, |words| query.matches(words));
        let page = pages.get(name).and_then(|page| page.parse().ok());
        let range = query
            .for_page(page.unwrap_or(0))
            .range(ids.len(), PAGE_SIZE);
        let tasks: Vec<_> = stream::iter(ids[range.clone()].to_vec())
            .map(|id| load_summary(store, config, id))
            .buffered(PAGE_SIZE)
            .try_collect()
            .await?;
        let tasks: Value = tasks.into_iter().flatten().collect();
        columns.insert(name.into(), page_json(tasks, &range, ids.len(), PAGE_SIZE));
    }
    Ok(Json(columns.into()))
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
    let mut summary = view::json(&task, spent, config);
    summary["is_reverted"] = task.is_reverted(store).await?.into();
    Ok(Some(summary))
}
