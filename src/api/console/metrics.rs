//! `/metrics`, in Prometheus's text format.

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;

use super::snapshot::{Amount, Snapshot, Tasks};
use super::{Refused, Shared};
use crate::model::usage::{self, UsageShare};

/// Each with its labels.
type Samples = Vec<(String, f64)>;

pub(super) async fn page(State(console): Shared) -> Result<impl IntoResponse, Refused> {
    let (store, config) = (console.store(), console.inbox.config.get());
    let now = Snapshot::take(store, &config, Some(console.inbox.services.chats.health())).await?;
    let today = usage::recent_days(store, &config, 1).await?.remove(0);
    let Tasks {
        waiting,
        ready,
        running,
        blocked,
    } = now.tasks;
    let one = |value: f64| vec![(String::new(), value)];
    let states = |counts: &[(&str, usize)]| {
        counts
            .iter()
            .map(|(state, count)| (label("state", state), *count as f64))
            .collect()
    };
    let shares = |name, shares: &[UsageShare], of: fn(Amount) -> f64| {
        shares
            .iter()
            .map(|it| (label(name, &it.name), of(it.spent.into())))
            .collect()
    };
    let connected = now
        .accounts
        .iter()
        .flatten()
        .map(|it| (label("account", &it.account), f64::from(it.state.is_up())));
    let gauges: [(&str, &str, Samples); 14] = [
        (
            "build_info",
            "The version that is running.",
            vec![(label("version", now.version), 1.0)],
        ),
        (
            "halted",
            "Whether the fleet is halted.",
            one(now.halted.is_some().into()),
        ),
        (
            "account_connected",
            "Whether an account is connected here, or held by another gateway.",
            connected.collect(),
        ),
        (
            "turns",
            "Turns in chats.",
            states(&[
                ("running", now.running_turns.len()),
                ("queued", now.queued_turns.len()),
            ]),
        ),
        (
            "tasks",
            "Open tasks.",
            states(&[
                ("waiting", waiting),
                ("ready", ready),
                ("running", running),
                ("blocked", blocked),
            ]),
        ),
        (
            "approvals_pending",
            "Requests that wait for a lead.",
            one(now.approvals as f64),
        ),
        (
            "today_tokens",
            "Tokens spent since midnight.",
            one(now.today.tokens as f64),
        ),
        ("today_cost", "Cost since midnight.", one(now.today.cost)),
        (
            "budget_tokens",
            "Today's budget of tokens.",
            one(now.budget.tokens as f64),
        ),
        (
            "budget_cost",
            "Today's budget of cost.",
            one(now.budget.cost),
        ),
        (
            "bot_today_tokens",
            "A bot's tokens since midnight.",
            shares("bot", &today.bots, |it| it.tokens as f64),
        ),
        (
            "bot_today_cost",
            "A bot's cost since midnight.",
            shares("bot", &today.bots, |it| it.cost),
        ),
        (
            "model_today_tokens",
            "A model's tokens since midnight.",
            shares("model", &today.models, |it| it.tokens as f64),
        ),
        (
            "model_today_cost",
            "A model's cost since midnight.",
            shares("model", &today.models, |it| it.cost),
        ),
    ];
    let mut text = String::new();
    for (name, help, samples) in gauges {
        text += &format!("# HELP botfleet_{name} {help}\n# TYPE botfleet_{name} gauge\n");
        text.extend(
            samples
                .iter()
                .map(|(labels, value)| format!("botfleet_{name}{labels} {value}\n")),
        );
    }
    Ok((
        [(
            header::CONTENT_TYPE,
            "text/plain; version=0.0.4; charset=utf-8",
        )],
        text,
    ))
}

fn label(name: &str, value: &str) -> String {
    format!(
        "{{{name}=\"{}\"}}",
        value
            .replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('\n', "\\n")
    )
}
