//! Tasks in which an external coding agent does the coder's work.

mod acp;
mod command;
mod fake_acp;
mod kimi;
mod login;
mod real;
mod tmux;

use super::*;

/// The call with which an agent submits its work, in its output or in a file.
const SUBMISSION: &str = r#"{"tool": "submit_work", "arguments": {"summary": "By the agent."}}"#;

impl Team {
    /// A team whose coder is the runtime `engine`, with `table` as its settings. The user's home is
    /// `user/`, beside the project.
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

    /// The same for an agent that is a bash script, with `more` as further settings.
    async fn with_script(kind: &str, script: &str, more: &str) -> Self {
        Self::with_runtime(&format!(
            "kind = '{kind}'\ncommand = ['bash', '-c', {script:?}]\n{more}"
        ))
        .await
    }

    /// Runs `doctor`, and returns what it found about the runtime.
    async fn check_runtime(&self) -> Value {
        let output = tokio::process::Command::new(env!("CARGO_BIN_EXE_botfleet"))
            .arg("--home")
            .arg(self.home.path())
            .args(["doctor", "--json", "--no-verify"])
            .env_clear()
            .envs(self.env.iter().cloned())
            .output()
            .await
            .unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let checks = report["checks"].as_array().unwrap();
        let finding = checks.iter().find(|check| check["check"] == "runtime");
        finding.unwrap().clone()
    }
}

/// A long `sleep` command that no other test has, so that its process can be found.
fn unique_sleep_command() -> String {
    let nanos = std::time::UNIX_EPOCH.elapsed().unwrap().subsec_nanos();
    format!("sleep 600.{nanos}")
}

/// Whether that command itself runs, and not just something that holds its words.
fn is_command_running(command: &str) -> bool {
    crate::support::is_running(&format!("\n{command}\n"))
}
