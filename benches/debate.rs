//! How long a `parallel_debate` takes from its command to its verdict card, with a model that needs
//! one second.

#[path = "../tests/gateway/support/mod.rs"]
#[expect(
    dead_code,
    unused_imports,
    unused_macros,
    reason = "the tests use the rest"
)]
mod support;

use std::time::{Duration, Instant};

use serde_json::json;
use support::debaters::{prepare, speaker, submission};
use support::{Gate, Platform, Reply, Request};

const RUNS: usize = 5;
const MODEL_DELAY: Duration = Duration::from_secs(1);

fn submit_after_delay(request: &Request) -> Reply {
    let gate = Gate::default();
    let (tool, arguments) = submission(request, json!({}));
    let reply = Reply::after(&gate).and_call(tool, &arguments.to_string());
    tokio::spawn(async move {
        tokio::time::sleep(MODEL_DELAY).await;
        gate.open();
    });
    reply
}

#[tokio::main]
async fn main() {
    let mut fleet = prepare(Platform::Feishu, submit_after_delay).await;
    fleet.enable_pacing();
    fleet.connect().await;
    for teams in ["security,data", "all_teams"] {
        let mut times = Vec::new();
        let requests_before = fleet.model.requests().len();
        for _ in 0..RUNS {
            let began = Instant::now();
            let verdict = fleet
                .chat
                .ask(
                    format!("/debate parallel_debate {teams} Ship it?"),
                    "Verdict of",
                )
                .await;
            times.push(verdict.sent - began);
        }
        times.sort();
        let requests = fleet.model.requests();
        let prompt = requests
            .iter()
            .rfind(|request| speaker(request) == "security")
            .unwrap()
            .body
            .to_string();
        println!(
            "{} teams: median {:.2?}, slowest {:.2?}, of {RUNS}; one team's request is {} bytes",
            (requests.len() - requests_before) / RUNS - 1,
            times[RUNS / 2],
            times[RUNS - 1],
            prompt.len()
        );
    }
}
