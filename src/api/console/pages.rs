//! The routes of the console's smaller views, and the one that tells the page when to refresh.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::snapshot::Snapshot;
use super::{ApiError, ConsoleState, JsonResult, first_run, project_offer};
use crate::agent::models::ModelChoices;
use crate::agent::policy::approval;
use crate::chat::settings::room_at;
use crate::chat::{Chats, Place, Text};
use crate::config::Config;
use crate::model::usage;
use crate::team::auditor::proposal;
use crate::team::routine::RoutineTransaction;

/// A connection's health changes without a commit, so the page refreshes this often anyway.
const REFRESH_INTERVAL: Duration = Duration::from_secs(10);
/// It is shorter on a shared store, because the other gateways' commits are not counted.
const SHARED_STORE_REFRESH_INTERVAL: Duration = Duration::from_secs(2);
const SPEND_DAYS: u32 = 30;
const MAX_AUDIT_LINES: usize = 500;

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

pub(super) async fn overview(State(console): ConsoleState) -> JsonResult {
    let services = &console.inbox.services;
    let config = console.inbox.config.get();
    let mut transaction = console.store().begin();
    let room = room_at(&mut transaction, &config, &Place::console()).await?;
    let choices = ModelChoices::read(&mut transaction).await?;
    let snapshot = Snapshot::take(console.store(), &config, Some(services.chats.health())).await?;
    let sandbox = services.sandbox.kind(config.harness.sandbox).await;
    let claim_command = services.claim_command(&config).await?;

    let projects = room.iter().flat_map(|room| &room.projects);
    let project_names: Vec<_> = projects.map(|project| &project.name).collect();
    Ok(Json(json!({
        "fleet": snapshot,
        "language": config.language.code(),
        "is_demo": console.is_demo,
        "bots": bots_json(&config, &choices),
        "team": room.as_ref().map(|room| &room.bots),
        "projects": project_names,
        "store": if config.store.redis.is_some() { "Redis" } else { "SQLite" },
        "sandbox": sandbox,
        "servers": services.servers.health(),
        "providers": config.models.is_unconfigured().then(first_run::providers),
        "claim": claim_command,
        "offer": project_offer::describe(&console, &config),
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
pub(super) async fn approvals(State(console): ConsoleState) -> JsonResult {
    let chats = &console.inbox.services.chats;
    let approvals = approval::pending(console.store()).await?;
    let proposals = proposal::pending(console.store()).await?;

    let mut rows = Vec::new();
    for approval in &approvals {
        rows.push(json!({
            "id": approval.id,
            "bot": approval.bot,
            "chat": approval.place().chat.to_string(),
            "question": chats.render_text(&approval.question),
            "shown": approval.detail,
            "expires": approval.expires,
            "buttons": buttons_json(chats, approval.buttons()),
        }));
    }
    for proposal in &proposals {
        rows.push(json!({
            "id": proposal.number.to_string(),
            "bot": proposal.bot,
            "chat": proposal.place().chat.to_string(),
            "question": chats.render_text(&proposal.text()),
            "shown": proposal.diff,
            "expires": null,
            "buttons": buttons_json(chats, proposal.buttons()),
        }));
    }
    Ok(Json(rows.into()))
}

/// Each button is given as the key of its label's text, and its command.
fn buttons_json(chats: &Chats, buttons: Vec<(&str, String)>) -> Vec<Value> {
    let mut values = Vec::new();
    for (text_key, command) in buttons {
        let label = chats.render_text(&Text::new(text_key));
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

pub(super) async fn spend(State(console): ConsoleState) -> JsonResult {
    let config = console.inbox.config.get();
    let days = usage::recent_days(console.store(), &config, SPEND_DAYS).await?;
    Ok(Json(json!(days)))
}

/// The end of the audit log, newest first.
pub(super) async fn audit(State(console): ConsoleState) -> JsonResult {
    let audit_log = &console.agent_services.audit_log;
    let tail = audit_log.tail().map_err(ApiError::bad_request)?;
    let lines = tail.lines().rev().take(MAX_AUDIT_LINES);
    Ok(Json(lines.filter_map(parse_audit_line).collect()))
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
