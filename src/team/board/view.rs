//! Shows tasks and lists of tasks as cards, as lines of text and as JSON.

use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::index::{INDEX, TaskIndex};
pub use super::scope::TaskScope;
use super::task::{TASKS, Task, TaskState};
use super::{cards, markdown};
use crate::base::text::{bullet_list, truncate_end};
use crate::base::time::{DAY, Timestamp};
use crate::chat::markdown::code_block;
use crate::chat::{Card, Place, Text, Tone};
use crate::config::{ChatId, Config, Spend, TaskId};
use crate::jobs::Pause;
use crate::model::ledger::spent_on_task;
use crate::store::{Result, Store};
use crate::team::workflow::{Ending, Finding, Trouble};

const MAX_TASKS_IN_PROMPT: usize = 15;
const MAX_TASKS_IN_LIST: usize = 12;
const MAX_TROUBLED_IN_LIST: usize = 3;
const MAX_LISTED_TITLE_CHARS: usize = 40;
const MAX_REQUEST_CHARS: usize = 1500;
const MAX_BLOCK_DETAIL_CHARS: usize = 200;

impl TaskScope {
    /// The card that answers `/board`.
    pub async fn board_card(&self, store: &Store, config: &Config) -> Result<Card> {
        let open = self.open_tasks(store).await?;
        let backlog = self.backlog(store, MAX_TASKS_IN_LIST + 1).await?;
        let has_more = open.len() > MAX_TASKS_IN_LIST || backlog.len() > MAX_TASKS_IN_LIST;

        let open = list_facts(store, open).await?;
        let backlog = list_facts(store, backlog).await?;
        let troubled = self.troubled_tasks(store).await?;
        let text = Text::new("board")
            .with("names_project", config.projects.len() > 1)
            .with("troubled", troubled)
            .with("open", open)
            .with("backlog", backlog)
            .with("more", has_more);
        Ok(Card::task(Tone::Info, text, String::new()))
    }

    /// The ended tasks that left a trouble, back to each project's latest clean merge.
    async fn troubled_tasks(&self, store: &Store) -> Result<Vec<Value>> {
        let mut mended_projects = Vec::new();
        let mut facts = Vec::new();
        for summary in TaskIndex::load(store).await?.recent {
            if self.includes(&summary)
                && !mended_projects.contains(&summary.project)
                && let Some(mut task) = Task::load(store, summary.id).await?
            {
                if !task.run.troubles().is_empty() {
                    task.details.title = truncate_end(&task.details.title, MAX_LISTED_TITLE_CHARS);
                    facts.push(cards::facts(&task));
                } else if merged_commit(&task).is_some() && task.side_branch().is_none() {
                    mended_projects.push(summary.project);
                }
            }
        }
        facts.truncate(MAX_TROUBLED_IN_LIST);
        Ok(facts)
    }
}

/// The template values of as many of the first tasks as fit in a list, sorted by id.
async fn list_facts(store: &Store, mut ids: Vec<TaskId>) -> Result<Vec<Value>> {
    ids.truncate(MAX_TASKS_IN_LIST);
    ids.sort_unstable();

    let mut facts = Vec::new();
    for id in ids {
        if let Some(mut task) = Task::load(store, id).await? {
            task.details.title = truncate_end(&task.details.title, MAX_LISTED_TITLE_CHARS);
            facts.push(cards::facts(&task));
        }
    }
    Ok(facts)
}

/// The tasks that have a worker, in one chat or in all.
pub(super) async fn dispatched_tasks(store: &Store, chat: Option<&ChatId>) -> Result<Vec<TaskId>> {
    let index = TaskIndex::load(store).await?;
    Ok(index.open_ids_where(|task| task.has_worker && chat.is_none_or(|chat| task.chat == *chat)))
}

/// The ids and states of the open tasks, and then of the tasks that ended last.
pub async fn states(store: &Store) -> Result<Vec<(TaskId, TaskState)>> {
    let index = TaskIndex::load(store).await?;
    let summaries = index.open.iter().chain(&index.recent);
    Ok(summaries.map(|task| (task.id, task.state)).collect())
}

/// Up to `limit` tasks of any state, with ids above `after`.
pub async fn page(store: &Store, after: TaskId, limit: usize) -> Result<Vec<Task>> {
    let documents = store.list(&TASKS, Task::key(after).as_str(), limit).await?;
    Ok(documents.into_iter().map(|(_, task)| task).collect())
}

/// The card that answers `/show`.
pub async fn card(store: &Store, config: &Config, task: &Task) -> Result<Card> {
    let run = &task.run;
    let goal = match &run.plan.order {
        Some(order) => format!("{}\n\n{}", order.goal, bullet_list(&order.acceptance)),
        None => truncate_end(&task.details.request, MAX_REQUEST_CHARS),
    };
    let open_findings =
        cards::findings(run.work.findings.iter().filter(|finding| finding.is_open()));

    let link = task.pull_request_url().map(|url| format!("<{url}>"));
    let mut parts = vec![goal, open_findings];
    parts.extend(link);
    if let Some(verification) = &run.work.proof.verification {
        for check in &verification.checks {
            parts.push(code_block(&markdown::check_summary(check)));
        }
    }
    if let Some(block) = &run.block
        && !block.detail.is_empty()
    {
        parts.push(code_block(&block.detail));
    }

    let spent = spent_on_task(store, task.id).await?;
    let status = cards::status(task, spent, config.projects.len() > 1);
    let card = Card::task(Tone::Info, status, parts.join("\n\n"));
    Ok(cards::translated(card, config.language))
}

/// What the gateway's own runs have shown of the task's change, as DONE says it.
pub fn proof(task: &Task) -> Text {
    Text::new("task_proof").with("proof", cards::proof_facts(&task.run.work))
}

/// The task's id, title and state in one line of plain text.
pub fn summary_line(task: &Task, spent: Spend) -> String {
    let run = &task.run;
    let state = task.state();

    let mut parts = vec![state.as_str().to_lowercase()];
    if !state.has_ended() && state != TaskState::Backlog {
        parts.push(format!("stage {}", run.stage().name));
    }
    if let Some(dispatch) = task.dispatch() {
        let bot = dispatch.actor.as_bot();
        let worker = bot.map_or("the gateway", |bot| bot.as_str());
        parts.push(format!("with {worker}"));
    }
    if let Some(step) = &task.current_stage.last_tool_call {
        parts.push(format!("step: {step}"));
    }
    if task.is_awaiting_approval() {
        parts.push("waiting for a lead's approval".into());
    }
    if let Some(pause) = task.pause {
        parts.push(format!("paused ({})", pause_name(pause)));
    }
    if !task.schedule.waits_for.is_empty() && !state.has_ended() {
        let ids = task.schedule.waits_for.iter().map(TaskId::to_string);
        parts.push(format!("after [{}]", ids.collect::<Vec<_>>().join(", ")));
    }
    if let Some(block) = &run.block {
        let detail = truncate_end(&block.detail, MAX_BLOCK_DETAIL_CHARS);
        parts.push(format!("{}: {detail}", block.reason));
    }
    if let Some(commit) = merged_commit(task) {
        parts.push(format!("merged as {}", markdown::short_commit(commit)));
    } else if state.has_ended() && run.work.change.is_some() && run.reviews.is_none() {
        parts.push(format!("unmerged, on {}", task.branch()));
    }
    parts.extend(task.pull_request_url().map(String::from));
    if let Some(branch) = task.side_branch() {
        parts.push(format!("built on {branch}"));
    }
    for trouble in run.troubles() {
        parts.push(match trouble {
            Trouble::NotDeployed => "after_merge did not succeed".into(),
            Trouble::Diverged(upstream) => format!("its base has diverged from {upstream}"),
        });
    }
    if state != TaskState::Backlog {
        let minutes = cards::elapsed_minutes(task);
        let tokens = spent.tokens;
        let cost = cost(spent);
        parts.push(format!("{minutes} min, {tokens} tokens, cost {cost:.2}"));
    }

    let text = format!("#{} {} [{}]", task.id, task.details.title, parts.join("; "));
    text.replace(char::is_control, " ")
}

fn pause_name(pause: Pause) -> &'static str {
    match pause {
        Pause::Stopped => "Stopped",
        Pause::Halted => "Halted",
        Pause::DailyBudget => "DailyBudget",
        Pause::TaskBudget => "TaskBudget",
        Pause::Quota => "Quota",
    }
}

fn merged_commit(task: &Task) -> Option<&str> {
    match task.run.ending() {
        Some(Ending::Merged { merge, .. }) => Some(&merge.new),
        _ => None,
    }
}

/// The cost in whole units of money. It is stored in millionths.
fn cost(spent: Spend) -> f64 {
    spent.cost as f64 / 1e6
}

/// The output of `--json`. Users rely on its shape, so it is kept apart from the stored one.
pub fn json(task: &Task, spent: Spend, config: &Config) -> Value {
    let run = &task.run;
    let change = run.work.change.as_ref();
    let findings: Vec<_> = run.work.findings.iter().map(finding_json).collect();
    let mut comments = Vec::new();
    for comment in &task.details.comments {
        comments.push(json!({"by": comment.by, "text": comment.text}));
    }

    json!({
        "id": task.id,
        "board": task.details.board,
        "title": task.details.title,
        "state": task.state(),
        "paused": task.pause,
        "workflow": run.workflow.name,
        "stage": run.stage().name,
        "project": task.project,
        "step": task.current_stage.last_tool_call,
        "worker": task.working_bot(),
        "asking": task.is_awaiting_approval(),
        "lane": task.schedule.lane,
        "owner": task.schedule.owner,
        "priority": task.schedule.priority,
        "after": task.schedule.depends_on,
        "parent": task.relations.parent,
        "chat": task.place.chat.to_string(),
        "request": task.details.request,
        "acceptance": run.plan.order.as_ref().map(|order| &order.acceptance),
        "block": run.block,
        "comments": comments,
        "metadata": task.details.metadata,
        "artifacts": task.artifacts(config),
        "findings": findings,
        "branch": change.filter(|_| run.reviews.is_none()).map(|_| task.branch()),
        "pull_request": cards::pull_request_facts(task),
        "reviews": run.reviews.as_ref().map(|review| task.pull_request_url().unwrap_or(&review.asked)),
        "commit": change.map(|change| &change.commit),
        "merged": merged_commit(task),
        "base": run.work.base.as_ref().map(|base| &base.branch),
        "troubles": run.troubles(),
        "tokens": spent.tokens,
        "cost": cost(spent),
        "created": format_utc(task.lifecycle.created),
        "ended": task.lifecycle.ended.map(format_utc),
    })
}

fn finding_json(finding: &Finding) -> Value {
    json!({
        "id": finding.id,
        "severity": finding.flaw.severity,
        "title": finding.flaw.title,
        "open": finding.is_open(),
    })
}

fn format_utc(time: Timestamp) -> String {
    time.format(&jiff::tz::TimeZone::UTC, "%Y-%m-%dT%H:%M:%SZ")
}

/// What a bot in a chat is told about the board, so that it answers from facts: the open tasks, and
/// those that ended within the last day.
pub fn prompt_context<'a>(
    store: &'a Store,
    config: &'a Config,
    place: &'a Place,
) -> BoxFuture<'a, Result<Option<String>>> {
    Box::pin(async move {
        let Some(index) = store.get(&INDEX).await? else {
            return Ok(None);
        };
        let scope = TaskScope::of_place(store, config, place).await?;
        let mut summaries = index.open_by_relevance();
        summaries.extend(&index.recent);
        summaries.retain(|summary| scope.includes(summary));
        summaries.truncate(MAX_TASKS_IN_PROMPT);

        let mut lines = Vec::new();
        for summary in summaries {
            let Some(task) = Task::load(store, summary.id).await? else {
                break;
            };
            if let Some(ended) = task.lifecycle.ended
                && Timestamp::now().since(ended) >= DAY
            {
                // The rest ended even earlier.
                break;
            }
            let spent = spent_on_task(store, task.id).await?;
            lines.push(summary_line(&task, spent));
        }

        if lines.is_empty() {
            return Ok(None);
        }
        Ok(Some(format!(
            "[The board now, from the gateway. task_show has more.]\n{}",
            lines.join("\n")
        )))
    })
}
