//! Serves `/metrics`, in Prometheus's text format.

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;

use super::snapshot::{Amount, Snapshot};
use super::{ApiError, ConsoleState};
use crate::model::usage::{self, DailyUsage, UsageShare};

const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(super) async fn serve(State(console): ConsoleState) -> Result<impl IntoResponse, ApiError> {
    let store = console.store();
    let config = console.inbox.config.get();
    let accounts = console.inbox.services.chats.health();
    let snapshot = Snapshot::take(store, &config, Some(accounts)).await?;
    let today = usage::recent_days(store, &config, 1).await?.remove(0);

    let mut page = MetricsPage::default();
    add_fleet_state(&mut page, &snapshot);
    add_spending(&mut page, &snapshot, &today);
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], page.text))
}

fn add_fleet_state(page: &mut MetricsPage, snapshot: &Snapshot) {
    page.gauge("build_info", "The version that is running.")
        .labelled("version", snapshot.version, 1.0);
    page.gauge("halted", "Whether the fleet is halted.")
        .value(snapshot.halted.is_some().into());

    let help = "Whether an account is connected here, or held by another gateway.";
    let mut connected = page.gauge("account_connected", help);
    for health in snapshot.accounts.iter().flatten() {
        connected.labelled("account", &health.account, health.state.is_up().into());
    }

    let mut turns = page.gauge("turns", "Turns in chats.");
    turns.labelled("state", "running", snapshot.running_turns.len() as f64);
    turns.labelled("state", "queued", snapshot.queued_turns.len() as f64);

    let mut tasks = page.gauge("tasks", "Open tasks.");
    tasks.labelled("state", "in_review", snapshot.tasks.in_review as f64);
    tasks.labelled("state", "waiting", snapshot.tasks.waiting as f64);
    tasks.labelled("state", "ready", snapshot.tasks.ready as f64);
    tasks.labelled("state", "running", snapshot.tasks.running as f64);
    tasks.labelled("state", "blocked", snapshot.tasks.blocked as f64);

    page.gauge("approvals_pending", "Requests that wait for a lead.")
        .value(snapshot.approvals as f64);
}

fn add_spending(page: &mut MetricsPage, snapshot: &Snapshot, today: &DailyUsage) {
    page.gauge("today_tokens", "Tokens spent since midnight.")
        .value(snapshot.today.tokens as f64);
    page.gauge("today_cost", "Cost since midnight.")
        .value(snapshot.today.cost);
    page.gauge("budget_tokens", "Today's budget of tokens.")
        .value(snapshot.budget.tokens as f64);
    page.gauge("budget_cost", "Today's budget of cost.")
        .value(snapshot.budget.cost);

    let tokens = |amount: Amount| amount.tokens as f64;
    let cost = |amount: Amount| amount.cost;
    page.gauge("bot_today_tokens", "A bot's tokens since midnight.")
        .shares("bot", &today.bots, tokens);
    page.gauge("bot_today_cost", "A bot's cost since midnight.")
        .shares("bot", &today.bots, cost);
    page.gauge("model_today_tokens", "A model's tokens since midnight.")
        .shares("model", &today.models, tokens);
    page.gauge("model_today_cost", "A model's cost since midnight.")
        .shares("model", &today.models, cost);
}

#[derive(Default)]
struct MetricsPage {
    text: String,
}

impl MetricsPage {
    /// Writes a gauge's header. Its samples are added through the result.
    fn gauge(&mut self, name: &'static str, help: &str) -> Gauge<'_> {
        self.text += &format!("# HELP botfleet_{name} {help}\n# TYPE botfleet_{name} gauge\n");
        Gauge {
            text: &mut self.text,
            name,
        }
    }
}

struct Gauge<'a> {
    text: &'a mut String,
    name: &'static str,
}

impl Gauge<'_> {
    fn value(&mut self, value: f64) {
        self.write_sample("", value);
    }

    fn labelled(&mut self, label: &str, label_value: &str, value: f64) {
        self.write_sample(&format_label(label, label_value), value);
    }

    fn shares(&mut self, label: &str, shares: &[UsageShare], measure: fn(Amount) -> f64) {
        for share in shares {
            self.labelled(label, &share.name, measure(share.spent.into()));
        }
    }

    fn write_sample(&mut self, labels: &str, value: f64) {
        let name = self.name;
        *self.text += &format!("botfleet_{name}{labels} {value}\n");
    }
}

fn format_label(name: &str, value: &str) -> String {
    let escaped = value
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('\n', "\\n");
    format!("{{{name}=\"{escaped}\"}}")
}
