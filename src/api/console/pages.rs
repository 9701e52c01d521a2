//! The routes of the console's smaller views, and the one that tells the page when to refresh.

use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use jiff::civil::Date;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::language::translate_each;
use super::paging::{PageQuery, page_json};
use super::snapshot::Snapshot;
use super::{ApiError, ConsoleState, JsonResult, models, projects};
use crate::agent::models::ModelChoices;
use crate::agent::policy::approval::{self, Approval};
use crate::base::time::Timestamp;
use crate::chat::settings::room_at;
use crate::chat::{Chats, Place, Text};
use crate::config::{Config, Language};
use crate::model::ledger::LedgerDay;
use crate::model::usage::Breakdown;
use crate::team::auditor::proposal;
use crate::team::routine::RoutineTransaction;

/// A connection's health changes without a commit, so the page refreshes this often anyway.
const REFRESH_INTERVAL: Duration = Duration::from_secs(10);
/// It is shorter on a shared store, because the other gateways' commits are not counted.
const SHARED_STORE_REFRESH_INTERVAL: Duration = Duration::from_secs(2);
const MAX_SPEND_DAYS: usize = 731;
const AUDIT_PAGE_SIZE: usize = 50;

/// A long poll, which answers with the count of commits once that differs from `seen`.
pub(super) async fn changes(State(console): ConsoleState, Path(seen): Path<u64>) -> Json<Value> {
    let mut commits = console.store().watch_commits();
    let interval = if console.store().is_shared() {
        SHARED_STORE_REFRESH_INTERVAL
    } else {
        REFRESH_INTERVAL
    };
    // The answer is the same whether the count has changed or the time is up.
    let _ = timeout(interval, commits.wait_for(|count| *count != seen)).await;
    Json(json!(*commits.borrow()))
}

pub(super) async fn overview(
    State(console): ConsoleState,
    Extension(language): Extension<Language>,
) -> JsonResult {
    let services = &console.inbox.services;
    let config = console.inbox.config.get();
    let mut transaction = console.store().begin();
    let room = room_at(&mut transaction, &config, &Place::console()).await?;
    let choices = ModelChoices::read(&mut transaction).await?;
    let snapshot = Snapshot::take(console.store(), &config, Some(services.chats.health())).await?;
    let sandbox = services.sandbox.kind(config.harness.sandbox).await;
    let claim_command = services.claim_command(&config).await?;

    let mut fleet = json!(snapshot);
    let translate = |error: &str| language.translate_error(error);
    translate_each(&mut fleet["accounts"], "detail", translate);
    translate_each(&mut fleet["undelivered"], "reason", translate);

    let projects = room.iter().flat_map(|room| &room.projects);
    let project_names: Vec<_> = projects.map(|project| &project.name).collect();
    Ok(Json(json!({
        "fleet": fleet,
        "language": config.language.code(),
        "date": LedgerDay::of(Timestamp::now(), &config).date(),
        "is_demo": console.is_demo,
        "bots": bots_json(&config, &choices),
        "team": room.as_ref().map(|room| &room.bots),
        "projects": project_names,
        "store": if config.store.redis.is_some() { "Redis" } else { "SQLite" },
        "sandbox": sandbox,
        "servers": services.servers.health(),
        "providers": config.models.is_unconfigured().then(models::providers),
        "claim": claim_command,
        "offer": projects::offer(&console, &config),
    })))
}

fn bots_json(config: &Config, choices: &ModelChoices) -> Vec<Value> {
    let mut bots = Vec::new();
    for profile in config.profiles.iter() {
        let model = choices.model_of(config, profile).ok();
        bots.push(json!({
            "id": profile.id,
            "look": profile.appearance,
            "description": profile.description,
            "model": model.map(|model| model.model.clone()),
        }));
    }
    bots
}

/// Everything that waits for a lead: approvals, and the auditor's proposals.
pub(super) async fn approvals(
    State(console): ConsoleState,
    Extension(language): Extension<Language>,
) -> JsonResult {
    let chats = &console.inbox.services.chats;
    let approvals = approval::pending(console.store()).await?;
    let proposals = proposal::pending(console.store()).await?;

    let mut rows = Vec::new();
    for approval in &approvals {
        rows.push(approval_json(chats, language, approval));
    }
    for proposal in &proposals {
        rows.push(json!({
            "id": proposal.number.to_string(),
            "bot": proposal.bot,
            "chat": proposal.place().chat.to_string(),
            "question": chats.render_text_in(language, &proposal.text()),
            "shown": proposal.diff,
            "expires": null,
            "buttons": buttons_json(chats, language, proposal.buttons()),
        }));
    }
    Ok(Json(rows.into()))
}

pub(super) fn approval_json(chats: &Chats, language: Language, approval: &Approval) -> Value {
    json!({
        "id": approval.id,
        "bot": approval.bot,
        "chat": approval.place().chat.to_string(),
        "question": chats.render_text_in(language, &approval.question),
        "shown": approval.detail,
        "expires": approval.expires,
        "buttons": buttons_json(chats, language, approval.buttons()),
    })
}

/// Each button is given as the key of its label's text, and its command.
fn buttons_json(chats: &Chats, language: Language, buttons: Vec<(&str, String)>) -> Vec<Value> {
    let mut values = Vec::new();
    for (text_key, command) in buttons {
        let label = chats.render_text_in(language, &Text::new(text_key));
        values.push(json!({"label": label, "command": command}));
    }
    values
}

pub(super) async fn routines(State(console): ConsoleState) -> JsonResult {
    let config = console.inbox.config.get();
    let mut transaction = console.store().begin();
    let mut routines = RoutineTransaction::new(&mut transaction, &config);
    let summaries = routines.list(&Place::console()).await?;
    Ok(Json(
        json!({"routines": summaries, "zone": routines.zone_name()}),
    ))
}

/// Both days count.
#[derive(Deserialize)]
pub(super) struct DateRange {
    from: String,
    to: String,
}

pub(super) async fn spend(
    State(console): ConsoleState,
    Query(range): Query<DateRange>,
) -> JsonResult {
    let bad_range = || ApiError::bad_request(MAX_SPEND_DAYS).named("bad_range");
    let mut date: Date = range.from.parse().map_err(|_| bad_range())?;
    let last: Date = range.to.parse().map_err(|_| bad_range())?;

    let mut days = Vec::new();
    while date <= last && days.len() < MAX_SPEND_DAYS {
        days.push(LedgerDay::on(date));
        date = date.tomorrow().map_err(|_| bad_range())?;
    }
    if days.is_empty() || date <= last {
        return Err(bad_range());
    }
    Ok(Json(json!(Breakdown::of(console.store(), &days).await?)))
}

/// A page of the audit log, newest first.
pub(super) async fn audit(
    State(console): ConsoleState,
    Query(query): Query<PageQuery>,
) -> JsonResult {
    let reading = tokio::task::spawn_blocking(move || -> std::io::Result<Value> {
        let audit_log = &console.agent_services.audit_log;
        let mut total = 0;
        audit_log.for_each_line(|line| total += usize::from(query.matches(line)))?;

        // The log is read oldest first, and may have grown since it was counted.
        let range = query.range(total, AUDIT_PAGE_SIZE);
        let wanted = total - range.end..total - range.start;
        let mut position = 0;
        let mut lines = Vec::new();
        audit_log.for_each_line(|line| {
            if query.matches(line) {
                if wanted.contains(&position) {
                    lines.extend(parse_audit_line(line));
                }
                position += 1;
            }
        })?;
        lines.reverse();
        Ok(page_json(lines, &range, total, AUDIT_PAGE_SIZE))
    });
    let page = reading.await.map_err(ApiError::bad_request)?;
    Ok(Json(page.map_err(ApiError::bad_request)?))
}

/// Two spaces separate the fields of a line. The last field, the detail, is a JSON string.
fn parse_audit_line(line: &str) -> Option<Value> {
    let fields: Vec<_> = line.splitn(5, "  ").collect();
    let [time, chat, agent, tool, rest] = fields[..] else {
        return None;
    };
    // The split takes the detail's opening quote away, so that is put back.
    let (verdict, detail) = rest.split_once("  \"").unwrap_or((rest, "\""));
    let detail = serde_json::from_str(&format!("\"{detail}")).unwrap_or_else(|_| detail.to_owned());
    Some(json!({
        "time": time,
        "chat": chat,
        "agent": agent,
        "tool": tool,
        "verdict": verdict,
        "detail": detail,
    }))
}
