//! Reading the board, for people and for bots in chat.

use futures_util::future::{BoxFuture, ready};
use futures_util::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use super::roster::{self, BACKLOG, TaskIndex, TaskSummary};
use super::task::{Status, TASKS, Task, TaskState};
use super::{BoardError, TaskRefusal, cards, prose};
use crate::base::text::truncate_end;
use crate::base::time::{DAY, Timestamp};
use crate::chat::access;
use crate::chat::settings::room_at;
use crate::chat::{Card, Place, Text, Tone};
use crate::config::{ChatId, Config, Room, Spend, TaskId};
use crate::model::ledger::spent_on_task;
use crate::store::{Result, Store};

const MAX_IN_A_PROMPT: usize = 15;
const MAX_ON_A_CARD: usize = 12;

/// Which tasks can be seen and steered from one chat: its own and its projects', or in the console
/// or a lead's direct chat all.
pub struct TaskScope {
    chat: Option<ChatId>,
    projects: Vec<String>,
}

impl TaskScope {
    pub const ALL: Self = Self {
        chat: None,
        projects: Vec::new(),
    };

    pub async fn from(store: &Store, config: &Config, place: &Place) -> Result<Self> {
        if place.chat == ChatId::console() {
            return Ok(Self::ALL);
        }
        if let Some(peer) = &place.peer
            && access::leads(store, config).await?.contains(peer)
        {
            return Ok(Self::ALL);
        }
        let room: Option<Room> = room_at(&mut store.begin(), config, place).await?;
        Ok(Self {
            chat: Some(place.chat.clone()),
            projects: room
                .iter()
                .flat_map(|room| &room.projects)
                .map(|it| it.name.clone())
                .collect(),
        })
    }

    fn covers(&self, line: &TaskSummary) -> bool {
        self.chat.as_ref().is_none_or(|chat| *chat == line.chat)
            || line
                .project
                .as_ref()
                .is_some_and(|it| self.projects.contains(it))
    }

    pub(super) fn sees(&self, task: &Task) -> bool {
        self.covers(&TaskSummary::of(task))
    }

    pub async fn task(&self, store: &Store, id: TaskId) -> Result<Task, BoardError> {
        Ok(Task::load(store, id)
            .await?
            .filter(|task| self.sees(task))
            .ok_or(TaskRefusal::NoTask(id))?)
    }

    /// The open tasks, with those under way first.
    pub async fn open(&self, store: &Store) -> Result<Vec<TaskId>> {
        let roster: TaskIndex = store.get(roster::KEY).await?.unwrap_or_default();
        Ok(roster
            .foremost()
            .into_iter()
            .filter(|line| self.covers(line))
            .map(|line| line.id)
            .collect())
    }

    /// Up to `most` of the backlog, the newest first.
    pub async fn backlog(&self, store: &Store, most: usize) -> Result<Vec<TaskId>> {
        let seen = store
            .each::<TaskSummary>(BACKLOG)
            .try_filter(|(_, line)| ready(self.covers(line)));
        seen.map_ok(|(_, line)| line.id)
            .take(most)
            .try_collect()
            .await
    }

    pub async fn board(&self, store: &Store) -> Result<Card> {
        let lists = [
            self.open(store).await?,
            self.backlog(store, MAX_ON_A_CARD + 1).await?,
        ];
        let (more, mut shown) = (
            lists.iter().any(|ids| ids.len() > MAX_ON_A_CARD),
            [Vec::new(), Vec::new()],
        );
        for (mut ids, shown) in lists.into_iter().zip(&mut shown) {
            ids.truncate(MAX_ON_A_CARD);
            ids.sort_unstable();
            for id in ids {
                let task = Task::load(store, id).await?;
                shown.extend(task.map(|mut task| {
                    task.details.title = truncate_end(&task.details.title, 40);
                    cards::facts(&task)
                }));
            }
        }
        Ok(Card::task(
            Tone::Info,
            Text::new("board")
                .with("open", &shown[0])
                .with("backlog", &shown[1])
                .with("more", more),
            String::new(),
        ))
    }
}

/// The tasks that have a worker, in one chat or in all.
pub async fn under_way(store: &Store, chat: Option<&ChatId>) -> Result<Vec<TaskId>> {
    let roster: TaskIndex = store.get(roster::KEY).await?.unwrap_or_default();
    Ok(roster.ids(|line| line.has_a_worker && chat.is_none_or(|chat| line.chat == *chat)))
}

/// The open tasks' numbers with their states, and then those of the tasks that ended last.
pub async fn states(store: &Store) -> Result<Vec<(TaskId, TaskState)>> {
    let TaskIndex { open, recent, .. } = store.get(roster::KEY).await?.unwrap_or_default();
    Ok(open
        .iter()
        .chain(&recent)
        .map(|line| (line.id, line.state))
        .collect())
}

/// Up to `most` tasks of any state with numbers above `after`.
pub async fn page(store: &Store, after: TaskId, most: usize) -> Result<Vec<Task>> {
    Ok(store
        .list(TASKS, &Task::key(after), most)
        .await?
        .into_iter()
        .map(|(_, task)| task)
        .collect())
}

pub async fn card(store: &Store, task: &Task) -> Result<Card> {
    let run = &task.run;
    let goal = run.plan.order.as_ref().map_or_else(
        || truncate_end(&task.details.request, 1500),
        |it| format!("{}\n\n{}", it.goal, prose::bullet_list(&it.acceptance)),
    );
    let block = run
        .block
        .iter()
        .filter(|block| !block.detail.is_empty())
        .map(|block| crate::chat::markdown::code_block(&block.detail));
    let checks = run
        .work
        .proof
        .verification
        .iter()
        .flat_map(|it| &it.checks)
        .map(|check| crate::chat::markdown::code_block(&prose::outcome(check)));
    let parts = [
        goal,
        cards::findings(run.work.findings.iter().filter(|it| it.is_open())),
    ]
    .into_iter()
    .chain(checks)
    .chain(block);
    Ok(Card::task(
        Tone::Info,
        cards::status(task, spent_on_task(store, task.id).await?),
        parts.collect::<Vec<_>>().join("\n\n"),
    ))
}

/// One line of facts.
pub fn line(task: &Task, spent: Spend) -> String {
    let (state, run) = (task.state(), &task.run);
    let worker = task.dispatch().map(|dispatch| {
        dispatch
            .actor
            .as_bot()
            .map_or("the gateway", |bot| bot.as_str())
    });
    let parts = [
        Some(format!("{state:?}").to_lowercase()),
        (!state.has_ended() && state != TaskState::Backlog)
            .then(|| format!("stage {}", run.stage().name)),
        worker.map(|worker| format!("with {worker}")),
        task.current_stage
            .last_tool_call
            .as_ref()
            .map(|step| format!("step: {step}")),
        matches!(task.status, Status::Asking { .. })
            .then(|| "waiting for a lead's approval".into()),
        task.pause.map(|pause| format!("paused ({pause:?})")),
        (!task.schedule.waits_for.is_empty() && !state.has_ended())
            .then(|| format!("after {:?}", task.schedule.waits_for)),
        run.block
            .as_ref()
            .map(|block| format!("{:?}: {}", block.reason, truncate_end(&block.detail, 200))),
        merged(task).map(|commit| format!("merged as {}", prose::short(commit))),
        (state.has_ended() && merged(task).is_none() && run.work.change.is_some())
            .then(|| format!("unmerged, on {}", task.branch())),
        (state != TaskState::Backlog).then(|| {
            format!(
                "{} min, {} tokens, cost {:.2}",
                cards::minutes(task),
                spent.tokens,
                spent.cost as f64 / 1e6
            )
        }),
    ];
    format!(
        "#{} {} [{}]",
        task.id,
        task.details.title,
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    )
    .replace(char::is_control, " ")
}

fn merged(task: &Task) -> Option<&str> {
    if let Some(crate::team::workflow::Ending::Merged { merge: landing, .. }) = task.run.ending() {
        Some(&landing.new)
    } else {
        None
    }
}

/// The shape of `--json`, which stays as it is whatever happens to the stored one.
pub fn json(task: &Task, spent: Spend, config: &Config) -> Value {
    let run = &task.run;
    let time = |at: Timestamp| at.format(&jiff::tz::TimeZone::UTC, "%Y-%m-%dT%H:%M:%SZ");
    let finding = |it: &crate::team::workflow::Finding| json!({"id": it.id, "severity": it.flaw.severity, "title": it.flaw.title, "open": it.is_open()});
    json!({
        "id": task.id, "board": task.details.board, "title": task.details.title, "state": task.state(), "paused": task.pause,
        "workflow": run.workflow.name, "stage": run.stage().name, "project": task.project, "step": task.current_stage.last_tool_call,
        "worker": task.dispatch().and_then(|dispatch| dispatch.actor.as_bot()), "asking": matches!(task.status, Status::Asking { .. }), "lane": task.schedule.lane,
        "owner": task.schedule.owner, "priority": task.schedule.priority, "after": task.schedule.depends_on, "parent": task.relations.parent,
        "chat": task.place.chat.to_string(), "request": task.details.request, "acceptance": run.plan.order.as_ref().map(|it| &it.acceptance),
        "block": run.block, "comments": task.details.comments.iter().map(|it| json!({"by": it.by, "text": it.text})).collect::<Vec<_>>(), "metadata": task.details.metadata, "artifacts": task.artifacts(config),
        "findings": run.work.findings.iter().map(finding).collect::<Vec<_>>(),
        "branch": run.work.change.as_ref().map(|_| task.branch()), "commit": run.work.change.as_ref().map(|it| &it.commit),
        "merged": merged(task), "tokens": spent.tokens, "cost": spent.cost as f64 / 1e6,
        "created": time(task.lifecycle.created), "ended": task.lifecycle.ended.map(time),
    })
}

/// What a turn in a chat is told of the board, so that it answers from facts.
pub fn bulletin<'a>(
    store: &'a Store,
    config: &'a Config,
    place: &'a Place,
) -> BoxFuture<'a, Result<Option<String>>> {
    Box::pin(async move {
        let Some(roster) = store.get::<TaskIndex>(roster::KEY).await? else {
            return Ok(None);
        };
        let (sight, mut lines) = (TaskScope::from(store, config, place).await?, Vec::new());
        for found in roster
            .foremost()
            .into_iter()
            .chain(&roster.recent)
            .filter(|line| sight.covers(line))
            .take(MAX_IN_A_PROMPT)
        {
            match Task::load(store, found.id).await? {
                Some(task)
                    if task
                        .lifecycle
                        .ended
                        .is_none_or(|ended| Timestamp::now().since(ended) < DAY) =>
                {
                    lines.push(line(&task, spent_on_task(store, task.id).await?))
                }
                _ => break,
            }
        }
        Ok((!lines.is_empty()).then(|| {
            format!(
                "[The board now, from the gateway. task_show has more.]\n{}",
                lines.join("\n")
            )
        }))
    })
}
