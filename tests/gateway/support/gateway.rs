//! The binary under test.

use std::{path::Path, time::Duration};

use serde_json::Value;
use tokio::process::Command;

use super::{
    process::Process,
    server::client,
    watched::{WAIT_TIMEOUT, within},
};

/// A running `botfleet run`.
pub struct Gateway {
    pub process: Process,
}

impl Gateway {
    pub fn spawn(home: &Path, env: &[(&str, String)]) -> Self {
        let program =
            std::env::var("BOTFLEET_TEST_BIN").unwrap_or(env!("CARGO_BIN_EXE_botfleet").into());
        let mut command = Command::new(program);
        command
            .arg("--home")
            .arg(home)
            .arg("run")
            .env_clear()
            .env("HOME", home)
            .env("BOTFLEET_LOG", "debug");
        Self {
            process: Process::spawn(command.envs(env.iter().cloned())),
        }
    }

    /// Waits for a log line that holds all of `needles`.
    pub async fn logged(&self, needles: &[&str]) -> String {
        self.process.stderr.line(needles).await
    }

    /// Waits for the gateway to log that it ignored a message for this reason.
    pub async fn ignored(&self, reason: &str) {
        self.logged(&["ignored", &format!("reason={reason:?}")])
            .await;
    }

    /// The URL of `path` on the gateway's private address.
    pub async fn url(&self, path: &str) -> String {
        let line = self.logged(&["listening", "address=127.0.0.1:"]).await;
        let address = line
            .split_whitespace()
            .find_map(|word| word.strip_prefix("address="))
            .unwrap();
        format!("http://{address}{path}")
    }

    pub async fn get(&self, path: &str) -> (u16, String) {
        let url = self.url(path).await;
        let response = client().get(url).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    /// Asks `/readyz` until its body is as `wanted`, since nothing announces a change.
    pub async fn readiness(&self, what: &str, wanted: impl Fn(&Value) -> bool) -> (u16, Value) {
        let mut ticks = tokio::time::interval(Duration::from_millis(20));
        let found = async {
            loop {
                ticks.tick().await;
                let (status, text) = self.get("/readyz").await;
                let body = serde_json::from_str(&text).unwrap();
                if wanted(&body) {
                    return (status, body);
                }
            }
        };
        within(WAIT_TIMEOUT, &format!("/readyz to show {what}"), found).await
    }

    /// Expects a failed start, and that its message names all of `needles`.
    pub async fn refuses_to_start(mut self, needles: &[&str]) -> String {
        let status = self.process.exit().await;
        let message = self.process.stderr.text();
        assert!(
            status.code().is_some_and(|code| code != 0) && !message.contains("panicked"),
            "{status}: {message}"
        );
        for needle in needles {
            assert!(
                message.contains(needle),
                "{needle:?} is missing from: {message}"
            );
        }
        message
    }
}
