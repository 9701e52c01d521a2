//! What `botfleet task` can ask, of a running gateway or of the store itself.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::view::{self, TaskScope};
use super::{
    BoardError, BoardTransaction, Comment, Task, TaskOptions, TaskRefusal, TaskRequest, report,
};
use crate::base::secret::redact;
use crate::chat::Place;
use crate::chat::settings::room_at;
use crate::config::{Config, Room, TaskId, suggest_names};
use crate::model::ledger::spent_on_task;
use crate::store::{self, Store, retry_on_conflict};

const BY: &str = "the command line";
const PAGE: usize = 200;

#[derive(Clone, Serialize, Deserialize, clap::Subcommand)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    /// List the open tasks and the backlog
    List {
        /// Also those that have ended
        #[arg(long)]
        all: bool,
        /// Only those of this board
        #[arg(long)]
        board: Option<String>,
    },
    /// Show a task with its whole log, as Markdown
    Show { id: TaskId },
    /// Start a task in a room of fleet.toml, or in the console's
    Add {
        request: String,
        /// Needed if there are several
        #[arg(long)]
        room: Option<String>,
        /// Its name, perhaps followed by options
        #[arg(long)]
        workflow: Option<String>,
        #[arg(long)]
        project: Option<String>,
        #[arg(long)]
        lane: Option<String>,
        #[arg(long)]
        owner: Option<String>,
        /// A task to wait for
        #[arg(long, value_name = "ID")]
        after: Vec<TaskId>,
        /// The higher starts first
        #[arg(long, default_value_t, allow_hyphen_values = true)]
        priority: i32,
        /// Put it in the backlog
        #[arg(long)]
        later: bool,
    },
    /// Add to a task's work order
    Comment { id: TaskId, text: String },
    /// Let a blocked task go on, with an answer for its worker
    Unblock { id: TaskId, answer: Option<String> },
    /// Start a backlog task, or the stage of a blocked or cancelled one afresh
    Retry { id: TaskId },
    /// Stop a task. Its work stays on its branch
    Cancel { id: TaskId },
    /// Take back what a task merged
    Revert { id: TaskId },
    /// Change a task's priority, board, dependencies or metadata
    Edit {
        id: TaskId,
        #[arg(long, allow_hyphen_values = true)]
        priority: Option<i32>,
        #[arg(long)]
        board: Option<String>,
        /// One more task to wait for
        #[arg(long, value_name = "ID")]
        after: Vec<TaskId>,
        /// An empty value removes the key
        #[arg(long, value_name = "KEY=VALUE")]
        set: Vec<String>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub text: String,
    pub json: Value,
}

pub async fn perform(store: &Store, config: &Config, call: Call) -> Result<Answer, BoardError> {
    let id = match &call {
        Call::List { all, board } => return Ok(list(store, config, *all, board.as_deref()).await?),
        Call::Show { id } => *id,
        _ => {
            let attempt = || async {
                let mut transaction = store.begin();
                let mut desk = BoardTransaction::open(&mut transaction, config).await?;
                let changed = BoardError::split(change(&mut desk, config, call.clone()).await)?;
                if changed.is_ok() {
                    desk.close().await?;
                    transaction.commit().await?;
                }
                Ok(changed)
            };
            retry_on_conflict(attempt).await??
        }
    };
    let (task, spent) = (
        TaskScope::ALL.task(store, id).await?,
        spent_on_task(store, id).await?,
    );
    let text = if matches!(call, Call::Show { .. }) {
        report::write(store, config, &task).await?
    } else {
        view::line(&task, spent)
    };
    Ok(Answer {
        text,
        json: view::json(&task, spent, config),
    })
}

async fn list(
    store: &Store,
    config: &Config,
    all: bool,
    board: Option<&str>,
) -> store::Result<Answer> {
    let (mut lines, mut values, mut last) = (Vec::new(), Vec::new(), TaskId::default());
    let mut lists = if all {
        Vec::new()
    } else {
        vec![
            TaskScope::ALL.open(store).await?,
            TaskScope::ALL.backlog(store, usize::MAX).await?,
        ]
    };
    lists.iter_mut().for_each(|ids| ids.sort_unstable());
    let mut ids = lists.into_iter().flatten();
    loop {
        let tasks = match ids.next() {
            Some(id) => Vec::from_iter(Task::load(store, id).await?),
            None if all => view::page(store, last, PAGE).await?,
            None => Vec::new(),
        };
        let Some(newest) = tasks.last() else { break };
        last = newest.id;
        for task in tasks
            .iter()
            .filter(|task| board.is_none_or(|board| task.details.board.eq_ignore_ascii_case(board)))
        {
            let spent = spent_on_task(store, task.id).await?;
            lines.push(view::line(task, spent));
            values.push(view::json(task, spent, config));
        }
    }
    Ok(Answer {
        text: if lines.is_empty() {
            "There are no such tasks.".into()
        } else {
            lines.join("\n")
        },
        json: values.into(),
    })
}

/// Returns the task to show.
async fn change(
    desk: &mut BoardTransaction<'_, '_>,
    config: &Config,
    call: Call,
) -> Result<TaskId, BoardError> {
    match call {
        Call::Add {
            request,
            room,
            workflow,
            project,
            lane,
            owner,
            after,
            priority,
            later,
        } => {
            let (place, room) = place_of(config, room.as_deref())?;
            let request = TaskRequest::new(
                redact(&request).into(),
                TaskOptions {
                    workflow,
                    project,
                    lane,
                    owner,
                    after,
                    priority,
                },
                &place,
            );
            desk.create(
                &room,
                TaskRequest {
                    is_for_later: later,
                    sight: Some(TaskScope::ALL),
                    ..request
                },
            )
            .await
        }
        Call::Comment { id, text } => desk
            .comment(
                id,
                Comment {
                    by: BY.into(),
                    text: redact(&text).into(),
                    amends: true,
                    attached: None,
                },
            )
            .await
            .map(|()| id),
        Call::Unblock { id, answer } => desk
            .unblock(id, BY, &redact(&answer.unwrap_or_default()))
            .await
            .map(|()| id),
        Call::Retry { id } => desk.retry(id, BY).await.map(|()| id),
        Call::Cancel { id } => desk.cancel(id, BY).await.map(|()| id),
        Call::Revert { id } => {
            let place = desk.task(id).await?.place;
            let room = room_at(desk.transaction, config, &place)
                .await?
                .ok_or(TaskRefusal::NoTask(id))?;
            desk.revert(id, &room, None).await
        }
        Call::Edit {
            id,
            priority,
            board,
            after,
            set,
        } => {
            let pair = |text: &String| {
                redact(text)
                    .split_once('=')
                    .map(|(key, value)| (key.into(), value.into()))
            };
            let set = set
                .iter()
                .map(pair)
                .collect::<Option<_>>()
                .ok_or_else(|| TaskRefusal::Invalid("Write --set key=value.".into()))?;
            desk.edit(id, priority, board, &after, set)
                .await
                .map(|()| id)
        }
        Call::List { .. } | Call::Show { .. } => {
            Err(TaskRefusal::Invalid("That changes nothing.".into()).into())
        }
    }
}

fn place_of(config: &Config, name: Option<&str>) -> Result<(Place, Room), TaskRefusal> {
    let has = |name: &str| {
        config
            .rooms
            .values()
            .any(|room| room.name.eq_ignore_ascii_case(name))
    };
    if name.map_or(config.rooms.is_empty(), |name| {
        name == "console" && !has(name)
    }) {
        return Ok((
            Place::console(),
            config
                .rooms
                .get(&Place::console().chat)
                .cloned()
                .unwrap_or_else(|| config.console_room()),
        ));
    }
    let mut named = config
        .rooms
        .iter()
        .filter(|(_, room)| name.is_none_or(|name| room.name.eq_ignore_ascii_case(name)));
    let (Some((chat, room)), None) = (named.next(), named.next()) else {
        let fix = suggest_names(
            name.unwrap_or_default(),
            config.rooms.values().map(|room| room.name.as_str()),
        );
        return Err(TaskRefusal::Invalid(format!(
            "Name `console` or one of the [rooms] of fleet.toml with --room. {fix}"
        )));
    };
    if *chat == Place::console().chat {
        return Ok((Place::console(), room.clone()));
    }
    let via = config
        .account_for_bots(chat.0, &room.bots)
        .ok_or_else(|| TaskRefusal::Invalid("No account can reach that room.".into()))?;
    Ok((Place::new(chat.clone(), via), room.clone()))
}
