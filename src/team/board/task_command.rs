//! The subcommands of `botfleet task`.
//!
//! The command line sends them to the gateway if one is running, and otherwise performs them on the
//! store itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::error::{BoardError, TaskRefusal};
use super::scope::TaskScope;
use super::task::Task;
use super::task_log::Comment;
use super::transaction::{BoardTransaction, TaskOptions, TaskRequest};
use super::{report, view};
use crate::base::secret::redact;
use crate::chat::Place;
use crate::chat::settings::room_at;
use crate::config::{Config, Room, TaskId, suggest_names};
use crate::host::forge::Link;
use crate::model::ledger::spent_on_task;
use crate::store::{self, Store, retry_on_conflict};

/// Who is named in a task's log and comments.
const AUTHOR: &str = "the command line";
const TASKS_PER_PAGE: usize = 200;

// The doc comments in here are the command line's help.
#[derive(Clone, Serialize, Deserialize, clap::Subcommand)]
#[serde(rename_all = "snake_case")]
pub enum TaskCommand {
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
        /// The branch to build on and merge into, if not the project's
        #[arg(long, value_name = "BRANCH")]
        on: Option<String>,
        /// The higher starts first
        #[arg(long, default_value_t, allow_hyphen_values = true)]
        priority: i32,
        /// Put it in the backlog
        #[arg(long)]
        later: bool,
    },
    /// Add to a task's work order
    Comment { id: TaskId, text: String },
    /// Let a blocked task go on, with an answer for its bot
    Unblock { id: TaskId, answer: Option<String> },
    /// Start a task from the backlog, or start the stage of a blocked or cancelled task over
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

/// What a command prints: `json` with `--json`, and otherwise `text`.
#[derive(Serialize, Deserialize)]
pub struct CommandOutput {
    pub text: String,
    pub json: Value,
}

pub async fn perform(
    store: &Store,
    config: &Config,
    command: TaskCommand,
) -> Result<CommandOutput, BoardError> {
    let id = match &command {
        TaskCommand::List { all, board } => {
            return Ok(list(store, config, *all, board.as_deref()).await?);
        }
        TaskCommand::Show { id } => *id,
        _ => commit_change(store, config, &command).await?,
    };

    let task = TaskScope::ALL.task(store, id).await?;
    let spent = spent_on_task(store, id).await?;
    let text = if matches!(command, TaskCommand::Show { .. }) {
        report::render_with_diff(store, config, &task).await?
    } else {
        view::summary_line(&task, spent)
    };
    let json = view::json(&task, spent, config);
    Ok(CommandOutput { text, json })
}

async fn list(
    store: &Store,
    config: &Config,
    includes_ended: bool,
    board: Option<&str>,
) -> store::Result<CommandOutput> {
    let mut listing = Listing {
        store,
        config,
        board,
        lines: Vec::new(),
        values: Vec::new(),
    };
    if includes_ended {
        listing.add_all_tasks().await?;
    } else {
        listing.add_open_tasks_and_backlog().await?;
    }

    let text = if listing.lines.is_empty() {
        "There are no such tasks.".into()
    } else {
        listing.lines.join("\n")
    };
    Ok(CommandOutput {
        text,
        json: listing.values.into(),
    })
}

/// The output of `botfleet task list`, being collected.
struct Listing<'a> {
    store: &'a Store,
    config: &'a Config,
    /// If this is set, the tasks of other boards are left out.
    board: Option<&'a str>,
    lines: Vec<String>,
    values: Vec<Value>,
}

impl Listing<'_> {
    async fn add_all_tasks(&mut self) -> store::Result<()> {
        let mut last_id = TaskId::default();
        loop {
            let tasks = view::page(self.store, last_id, TASKS_PER_PAGE).await?;
            let Some(last) = tasks.last() else {
                return Ok(());
            };
            last_id = last.id;
            for task in &tasks {
                self.add(task).await?;
            }
        }
    }

    async fn add_open_tasks_and_backlog(&mut self) -> store::Result<()> {
        let mut open = TaskScope::ALL.open_tasks(self.store).await?;
        let mut backlog = TaskScope::ALL.backlog(self.store, usize::MAX).await?;
        open.sort_unstable();
        backlog.sort_unstable();

        for id in open.into_iter().chain(backlog) {
            let Some(task) = Task::load(self.store, id).await? else {
                break;
            };
            self.add(&task).await?;
        }
        Ok(())
    }

    async fn add(&mut self, task: &Task) -> store::Result<()> {
        if let Some(board) = self.board
            && !task.details.board.eq_ignore_ascii_case(board)
        {
            return Ok(());
        }
        let spent = spent_on_task(self.store, task.id).await?;
        self.lines.push(view::summary_line(task, spent));
        self.values.push(view::json(task, spent, self.config));
        Ok(())
    }
}

/// Performs a command that changes the board. Returns the task to show.
async fn commit_change(
    store: &Store,
    config: &Config,
    command: &TaskCommand,
) -> Result<TaskId, BoardError> {
    let attempt = || async {
        let mut transaction = store.begin();
        let mut board = BoardTransaction::open(&mut transaction, config).await?;
        let result = BoardError::split(change(&mut board, config, command.clone()).await)?;
        if result.is_ok() {
            board.close().await?;
            transaction.commit().await?;
        }
        Ok(result)
    };
    Ok(retry_on_conflict(attempt).await??)
}

async fn change(
    board: &mut BoardTransaction<'_, '_>,
    config: &Config,
    command: TaskCommand,
) -> Result<TaskId, BoardError> {
    match command {
        TaskCommand::Add {
            request,
            room,
            workflow,
            project,
            lane,
            owner,
            after,
            on,
            priority,
            later,
        } => {
            let (place, room) = find_room(config, room.as_deref())?;
            let options = TaskOptions {
                workflow,
                project,
                lane,
                owner,
                after,
                branch: on,
                priority,
            };
            let mut request = TaskRequest::new(redact(&request).into(), options, &place);
            request.member_links = Link::find_all(&config.forges, &request.text);
            request.is_for_backlog = later;
            request.scope = Some(TaskScope::ALL);
            board.create(&room, request).await
        }
        TaskCommand::Comment { id, text } => {
            let comment = Comment::amendment(AUTHOR, &redact(&text));
            board.comment(id, comment).await?;
            board.note_member_links(id, &text).await?;
            Ok(id)
        }
        TaskCommand::Unblock { id, answer } => {
            let answer = answer.unwrap_or_default();
            board
                .unblock(id, Comment::amendment(AUTHOR, &redact(&answer)))
                .await?;
            Ok(id)
        }
        TaskCommand::Retry { id } => {
            board.retry(id, AUTHOR).await?;
            Ok(id)
        }
        TaskCommand::Cancel { id } => {
            board.cancel(id, AUTHOR).await?;
            Ok(id)
        }
        TaskCommand::Revert { id } => {
            let place = board.task(id).await?.place;
            let Some(room) = room_at(board.transaction, config, &place).await? else {
                return Err(TaskRefusal::NoTask(id).into());
            };
            board.revert(id, &room, None).await
        }
        TaskCommand::Edit {
            id,
            priority,
            board: board_name,
            after,
            set,
        } => {
            let metadata = parse_metadata(&set)?;
            board
                .edit(id, priority, board_name, &after, metadata)
                .await?;
            Ok(id)
        }
        TaskCommand::List { .. } | TaskCommand::Show { .. } => {
            Err(TaskRefusal::Invalid("That changes nothing.".into()).into())
        }
    }
}

fn parse_metadata(pairs: &[String]) -> Result<BTreeMap<String, String>, TaskRefusal> {
    let mut metadata = BTreeMap::new();
    for pair in pairs {
        let pair = redact(pair);
        let Some((key, value)) = pair.split_once('=') else {
            return Err(TaskRefusal::Invalid("Write --set key=value.".into()));
        };
        metadata.insert(key.into(), value.into());
    }
    Ok(metadata)
}

/// The room that `--room` names. Without a name it is the only room, or the console's if there is
/// none.
fn find_room(config: &Config, name: Option<&str>) -> Result<(Place, Room), TaskRefusal> {
    let console = Place::console();
    let matching: Vec<_> = config
        .rooms
        .iter()
        .filter(|(_, room)| name.is_none_or(|name| room.name.eq_ignore_ascii_case(name)))
        .collect();
    if matching.is_empty() && matches!(name, None | Some("console")) {
        let room = match config.rooms.get(&console.chat) {
            Some(room) => room.clone(),
            None => config.console_room(),
        };
        return Ok((console, room));
    }

    let [(chat, room)] = matching[..] else {
        let known = config.rooms.values().map(|room| room.name.as_str());
        let suggestion = suggest_names(name.unwrap_or_default(), known);
        return Err(TaskRefusal::Invalid(format!(
            "Name `console` or one of the [rooms] of fleet.toml with --room. {suggestion}"
        )));
    };
    if *chat == console.chat {
        return Ok((console, room.clone()));
    }
    let Some(account) = config.account_for_bots(chat.platform(), &room.bots) else {
        return Err(TaskRefusal::Invalid(
            "No account can reach that room.".into(),
        ));
    };
    Ok((Place::new(chat.clone(), account), room.clone()))
}
