//! Coding agents as B's engine.

mod acp;
mod command;
mod kimi;
mod login;
mod puppet;
mod real;
mod tmux;

use super::*;

const SUBMISSION: &str = r#"{"tool": "submit_work", "arguments": {"summary": "By the agent."}}"#;

impl Team {
    /// The user's home is `user/`, beside the project.
    async fn with_runtime(table: &str) -> Self {
        let mut team = Team::new().await;
        team.home.append(&format!("[runtimes.engine]\n{table}"));
        team.home.write(
            "profiles/b_coder/profile.toml",
            "model = 'b_coder'\nruntime = 'engine'",
        );
        team.home.write("user/.profile", "");
        let user = team.home.path().join("user").display().to_string();
        team.env.push(("HOME", user));
        team
    }

    /// An agent that is a bash script.
    async fn with_script(kind: &str, script: &str, more: &str) -> Self {
        Self::with_runtime(&format!(
            "kind = '{kind}'\ncommand = ['bash', '-c', {script:?}]\n{more}"
        ))
        .await
    }

    async fn doctor_on_the_runtime(&self) -> Value {
        let mut doctor = tokio::process::Command::new(env!("CARGO_BIN_EXE_botfleet"));
        doctor
            .arg("--home")
            .arg(self.home.path())
            .args(["doctor", "--json", "--no-verify"]);
        let output = doctor
            .env_clear()
            .envs(self.env.iter().cloned())
            .output()
            .await
            .unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        report["checks"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["check"] == "runtime")
            .unwrap()
            .clone()
    }
}

/// A `sleep` that no other test has.
fn a_long_sleep() -> String {
    let nanos = std::time::UNIX_EPOCH.elapsed().unwrap().subsec_nanos();
    format!("sleep 600.{nanos}")
}

/// Whether that command itself runs, and not just something that holds its words.
fn sleeps(command: &str) -> bool {
    crate::support::is_running(&format!("\n{command}\n"))
}
