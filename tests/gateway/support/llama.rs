//! A real `llama-server` with a tiny model.

use std::time::Duration;

use serde_json::Value;
use tokio::process::Command;

use super::{
    process::{Process, required_env},
    server::client,
    watched::within,
};

pub struct Llama {
    pub url: String,
    pub process: Process,
}

impl Llama {
    /// How long anything may take that waits for the model on a busy machine.
    pub const PATIENCE: Duration = Duration::from_mins(5);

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
            .reach(log.line(&["listening on http://127.0.0.1:"]))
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
                let slots = client()
                    .get(format!("{}/slots", self.url))
                    .send()
                    .await
                    .unwrap();
                if slots
                    .json::<Vec<Value>>()
                    .await
                    .unwrap()
                    .iter()
                    .any(generating)
                    == wanted
                {
                    return;
                }
            }
        };
        within(
            Self::PATIENCE,
            &format!("generating to be {wanted}"),
            reached,
        )
        .await;
    }
}
