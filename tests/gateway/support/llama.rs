//! A real `llama-server` with a tiny model.

use std::time::Duration;

use serde_json::Value;
use tokio::process::Command;

use super::{
    process::{Process, required_env},
    server::client,
    watched::within,
};

/// A running `llama-server`.
pub struct Llama {
    pub url: String,
    pub process: Process,
}

impl Llama {
    /// How long anything may take that waits for the model on a busy machine.
    pub const WAIT_TIMEOUT: Duration = Duration::from_mins(5);

    pub async fn start() -> Self {
        let mut command = Command::new(required_env("BOTFLEET_TEST_LLAMA_SERVER"));
        command.args([
            "--model",
            &required_env("BOTFLEET_TEST_GGUF"),
            "--host",
            "127.0.0.1",
            "--port",
            "0",
        ]);
        // A slot for each bot keeps its prompt cached. One thread leaves a core for the gateway.
        command.args([
            "--parallel",
            "3",
            "--ctx-size",
            "24576",
            "--threads",
            "1",
            "--slots",
        ]);
        let mut process = Process::spawn(&mut command);
        let log = process.stderr.clone();
        let line = process
            .wait_while_running(log.line(&["listening on http://127.0.0.1:"]))
            .await;
        let url = line
            .split_whitespace()
            .find(|word| word.starts_with("http://"))
            .unwrap()
            .to_owned();
        Self { url, process }
    }

    /// Asks until the server is, or is not, writing tokens.
    pub async fn until_generating(&self, wanted: bool) {
        let generating =
            |slot: &Value| slot["is_processing"] == true && slot["next_token"][0]["n_decoded"] != 0;
        let mut ticks = tokio::time::interval(Duration::from_millis(200));
        let reached = async {
            loop {
                ticks.tick().await;
                let request = client().get(format!("{}/slots", self.url));
                let slots: Vec<Value> = request.send().await.unwrap().json().await.unwrap();
                if slots.iter().any(generating) == wanted {
                    return;
                }
            }
        };
        within(
            Self::WAIT_TIMEOUT,
            &format!("generating to be {wanted}"),
            reached,
        )
        .await;
    }
}
