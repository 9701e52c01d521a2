//! How long after one stage's submission the next stage's model is asked, with no git and no checks
//! between them.

#[path = "../tests/gateway/support/mod.rs"]
#[expect(
    dead_code,
    unused_imports,
    unused_macros,
    reason = "the tests use the rest"
)]
mod support;

use serde_json::json;
use support::{Fleet, Platform, Reply, Request};

const STAGES: usize = 50;

#[tokio::main]
async fn main() {
    let script = |_: &Request| Reply::call("task_complete", json!({"summary": "Done."}));
    let mut fleet = Fleet::prepare(Platform::Feishu, script).await;
    fleet.enable_pacing();
    let stage =
        |number| format!("[[stage]]\nname = 's{number}'\nrole = 'owner'\nsubmit = 'result'\n");
    fleet.home.write(
        "playbooks/workflows/relay.toml",
        &(0..STAGES).map(stage).collect::<String>(),
    );
    fleet.connect().await;
    fleet.chat.say("/task relay: go").await;
    fleet.model.request("hermes", STAGES - 1).await;

    let mut gaps: Vec<_> = fleet
        .model
        .requests()
        .windows(2)
        .map(|pair| pair[1].at - pair[0].at)
        .collect();
    gaps.sort();
    println!(
        "from one stage to the next: median {:.1?}, slowest {:.1?}, of {}",
        gaps[gaps.len() / 2],
        gaps[gaps.len() - 1],
        gaps.len()
    );
    fleet.terminate().await;
}
