//! What `botfleet status` and `botfleet usage` print, as text and as JSON.

use serde_json::{Map, Value, json};

use super::snapshot::{Amount, Snapshot, TaskCounts};
use crate::chat::AccountHealth;
use crate::chat::outbox::Undelivered;
use crate::config::Spend;
use crate::model::usage::{DailyUsage, UsageShare};
use crate::store::GatewayStatus;
use crate::team::board::task_command::CommandOutput;

pub fn status(snapshot: &Snapshot) -> CommandOutput {
    let mut text = String::new();
    for line in status_lines(snapshot) {
        text.push_str(line.trim_end());
        text.push('\n');
    }
    CommandOutput {
        text,
        json: json!(snapshot),
    }
}

fn status_lines(snapshot: &Snapshot) -> Vec<String> {
    let mut lines = vec![headline(snapshot)];
    if let Some(halt) = &snapshot.halted {
        lines.push(format!("Halted by {} since {}.", halt.by, halt.since));
    }
    lines.push(format!(
        "Turns: {} running, {} queued",
        snapshot.running_turns.len(),
        snapshot.queued_turns.len()
    ));
    let TaskCounts {
        waiting,
        in_review,
        ready,
        running,
        blocked,
    } = snapshot.tasks;
    lines.push(format!(
        "Tasks: {running} running, {ready} ready, {waiting} waiting, {blocked} blocked, \
         {in_review} in review"
    ));
    lines.push(format!("Waiting for a lead: {}", snapshot.approvals));
    lines.push(format!(
        "Today: {} of {} tokens, cost {:.2} of {:.2}",
        snapshot.today.tokens, snapshot.budget.tokens, snapshot.today.cost, snapshot.budget.cost
    ));

    for problem in &snapshot.store_problems {
        lines.push(format!("Problem: {problem}"));
    }
    lines.extend(snapshot.undelivered.iter().map(undelivered_line));
    if let Some(accounts) = &snapshot.accounts {
        lines.extend(accounts.iter().map(account_line));
    }
    lines.extend(snapshot.gateways.iter().map(gateway_line));
    lines
}

fn headline(snapshot: &Snapshot) -> String {
    let is_running = snapshot.accounts.is_some();
    if is_running {
        format!("botfleet {} is running.", snapshot.version)
    } else if snapshot.gateways.is_empty() {
        "No gateway is running.".into()
    } else {
        "No gateway is running on this home.".into()
    }
}

fn undelivered_line(message: &Undelivered) -> String {
    let fate = if message.is_retried {
        "set aside"
    } else {
        "given up"
    };
    format!(
        "A message to {} was {fate} at {}: {}",
        message.chat, message.since, message.reason
    )
}

fn account_line(health: &AccountHealth) -> String {
    let detail = health.detail.as_deref().unwrap_or_default();
    format!("{}: {} {}", health.account, health.state.as_str(), detail)
}

fn gateway_line(gateway: &GatewayStatus) -> String {
    if !gateway.is_up {
        return format!("Gateway {}: down", gateway.name);
    }
    format!(
        "Gateway {}: up, {} jobs, room for {} turns, version {}",
        gateway.name, gateway.jobs, gateway.capacity, gateway.version
    )
}

/// Days on which nothing was spent are left out.
pub fn usage(mut days: Vec<DailyUsage>) -> CommandOutput {
    days.retain(|day| day.spent != Spend::default());

    let mut text = String::new();
    for day in &days {
        text += &usage_row(&day.name, day.spent);
        for (kind, shares) in [("bot", &day.bots), ("model", &day.models)] {
            for share in shares {
                text += &usage_row(&format!("  {kind} {}", share.name), share.spent);
            }
        }
    }
    if text.is_empty() {
        text = "Nothing was spent.".into();
    }
    CommandOutput {
        text,
        json: days.iter().map(day_json).collect(),
    }
}

fn usage_row(name: &str, spent: Spend) -> String {
    let amount = Amount::from(spent);
    format!(
        "{name:<24} {:>13} tokens {:>10.2}\n",
        amount.tokens, amount.cost
    )
}

fn day_json(day: &DailyUsage) -> Value {
    let amount = Amount::from(day.spent);
    json!({
        "day": day.name,
        "tokens": amount.tokens,
        "cost": amount.cost,
        "cached": day.cached,
        "bots": amounts_by_name(&day.bots),
        "models": amounts_by_name(&day.models),
    })
}

fn amounts_by_name(shares: &[UsageShare]) -> Map<String, Value> {
    shares
        .iter()
        .map(|share| (share.name.clone(), json!(Amount::from(share.spent))))
        .collect()
}
