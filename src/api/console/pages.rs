//! The page's own files, and what its smaller views show.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::{Uri, header};
use axum::response::IntoResponse;
use include_dir::{Dir, include_dir};
use serde_json::{Value, json};

use super::snapshot::Snapshot;
use super::{Answer, Refused, Shared, first_run};
use crate::agent::models::Choices;
use crate::agent::policy::approval;
use crate::chat::settings::room_at;
use crate::chat::{Place, Text};
use crate::model::usage;
use crate::team::auditor::proposal;
use crate::team::routine::RoutineTransaction;

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/console");
const TYPES: [(&str, &str); 4] = [
    ("html", "text/html; charset=utf-8"),
    ("css", "text/css; charset=utf-8"),
    ("js", "text/javascript; charset=utf-8"),
    ("svg", "image/svg+xml"),
];
/// A connection's health changes without a commit, so the page looks again this often anyway.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const DAYS: u32 = 30;
const MAX_AUDITED: usize = 500;

pub(super) async fn file(uri: Uri) -> Result<impl IntoResponse, Refused> {
    let name = Some(uri.path().trim_start_matches('/'))
        .filter(|name| !name.is_empty())
        .unwrap_or("index.html");
    let kind = TYPES
        .into_iter()
        .find(|(extension, _)| name.rsplit('.').next() == Some(extension));
    let (file, (_, kind)) = FILES
        .get_file(name)
        .zip(kind)
        .ok_or_else(Refused::missing)?;
    Ok(([(header::CONTENT_TYPE, kind)], file.contents()))
}

/// Answers once the count of commits is no longer `seen`.
pub(super) async fn changes(State(console): Shared, Path(seen): Path<u64>) -> Json<Value> {
    let mut commits = console.store().watch_commits();
    // The other gateways' commits are not counted.
    let wait = if console.store().is_shared() {
        LONGEST_WAIT / 5
    } else {
        LONGEST_WAIT
    };
    let _ = tokio::time::timeout(wait, async {
        commits.wait_for(|count| *count != seen).await.is_ok()
    })
    .await;
    Json(json!(*commits.borrow()))
}

pub(super) async fn overview(State(console): Shared) -> Answer {
    let (services, config, mut reading) = (
        &console.inbox.services,
        console.inbox.config.get(),
        console.store().begin(),
    );
    let (room, choices) = (
        room_at(&mut reading, &config, &Place::console()).await?,
        Choices::read(&mut reading).await?,
    );
    let bots = config.profiles.iter().map(|bot| {
        let model = choices
            .model_of(&config, bot)
            .map(|model| model.model.clone())
            .ok();
        json!({"id": bot.id, "look": bot.appearance, "description": bot.description, "model": model})
    });
    Ok(Json(json!({
        "fleet": Snapshot::take(console.store(), &config, Some(services.chats.health())).await?,
        "language": config.language.code(),
        "is_demo": console.is_demo,
        "bots": bots.collect::<Vec<_>>(),
        "team": room.as_ref().map(|room| &room.bots),
        "projects": room.iter().flat_map(|room| &room.projects).map(|project| &project.name).collect::<Vec<_>>(),
        "store": if config.store.redis.is_some() { "Redis" } else { "SQLite" },
        "sandbox": services.sandbox.kind(config.harness.sandbox).await,
        "servers": services.servers.health(),
        "providers": config.models.is_unconfigured().then(first_run::providers),
        "claim": services.claim(&config).await?,
        "offer": first_run::offer(&console, &config),
    })))
}

pub(super) async fn approvals(State(console): Shared) -> Answer {
    let chats = &console.inbox.services.chats;
    let buttons = |all: Vec<(&str, String)>| -> Value {
        all.iter().map(|(label, command)| json!({"label": chats.render_text(&Text::new(label)), "command": command})).collect()
    };
    let (approvals, proposals) = (
        approval::pending(console.store()).await?,
        proposal::pending(console.store()).await?,
    );
    let approvals = approvals.iter().map(|it| {
        json!({"id": it.id, "bot": it.bot, "chat": it.place().chat.to_string(), "question": chats.render_text(&it.question), "shown": it.detail, "expires": it.expires, "buttons": buttons(it.buttons())})
    });
    let proposals = proposals.iter().map(|it| {
        json!({"id": it.number.to_string(), "bot": it.bot, "chat": it.place().chat.to_string(), "question": chats.render_text(&it.text()), "shown": it.diff, "expires": null, "buttons": buttons(it.buttons())})
    });
    Ok(Json(approvals.chain(proposals).collect()))
}

pub(super) async fn routines(State(console): Shared) -> Answer {
    let (config, mut reading) = (console.inbox.config.get(), console.store().begin());
    let mut desk = RoutineTransaction::new(&mut reading, &config);
    Ok(Json(
        json!({"routines": desk.list(&Place::console()).await?, "zone": desk.zone_name()}),
    ))
}

pub(super) async fn spend(State(console): Shared) -> Answer {
    Ok(Json(json!(
        usage::recent_days(console.store(), &console.inbox.config.get(), DAYS).await?
    )))
}

pub(super) async fn audit(State(console): Shared) -> Answer {
    let tail = console
        .agent_services
        .audit_log
        .tail()
        .map_err(Refused::bad)?;
    let read = |line: &str| {
        let [time, chat, agent, tool, rest] = line.splitn(5, "  ").collect::<Vec<_>>()[..] else {
            return None;
        };
        let (verdict, detail) = rest.split_once("  \"").unwrap_or((rest, "\""));
        let detail =
            serde_json::from_str(&format!("\"{detail}")).unwrap_or_else(|_| detail.to_owned());
        Some(
            json!({"time": time, "chat": chat, "agent": agent, "tool": tool, "verdict": verdict, "detail": detail}),
        )
    };
    Ok(Json(
        tail.lines()
            .rev()
            .take(MAX_AUDITED)
            .filter_map(read)
            .collect(),
    ))
}
