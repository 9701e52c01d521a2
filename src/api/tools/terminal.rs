//! The `terminal` tool, which runs a shell command in the sandbox and reports how it ended.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::remotes;
use crate::agent::Agent;
use crate::agent::policy::rules::{PolicyDecision, ToolAction};
use crate::agent::tool::{Perform, Plan, PlanResult, ToolArguments, ToolEffect, ToolResult};
use crate::config::HostRule;
use crate::host::git::Mirror;
use crate::host::sandbox::{CommandExit, CommandSpec, FinishedCommand};
use crate::host::workspace::Workspace;

const DEFAULT_TIMEOUT_SECONDS: u64 = 300;
const MAX_TIMEOUT_SECONDS: u64 = 3600;

/// Run a shell command in your folder, in a sandbox. It gets no input, and nothing that it starts
/// outlives it.
#[derive(Deserialize, JsonSchema)]
pub struct Terminal {
    command: String,
    /// Seconds; 300 unless given.
    timeout: Option<u64>,
}

impl ToolArguments for Terminal {
    const NAME: &str = "terminal";
    const EFFECT: ToolEffect = ToolEffect::Acts;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> PlanResult<'a> {
        let detail = self.command.clone();
        let action = ToolAction::Command {
            line: self.command.clone(),
        };
        let perform = Perform::Outside(Box::new(move |decision| {
            Box::pin(self.run(agent, decision))
        }));
        Ok(Plan {
            action,
            detail,
            perform,
        })
    }
}

impl Terminal {
    async fn run(self, agent: &Agent<'_>, decision: PolicyDecision) -> ToolResult {
        let mut words = self.command.split(|c: char| !c.is_alphanumeric());
        let mut note = String::new();
        if words.any(|word| word == "git") {
            note = Box::pin(remotes::fetch_once(agent)).await;
        }
        let seconds = self.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        let timeout = Duration::from_secs(seconds.clamp(1, MAX_TIMEOUT_SECONDS));
        match run(agent, &self.command, timeout, decision).await {
            Ok(report) => Ok(note + &report),
            Err(report) => Err(note + &report),
        }
    }
}

/// Runs a command that the rules have judged, in the agent's folder.
pub(super) async fn run(
    agent: &Agent<'_>,
    command: &str,
    timeout: Duration,
    decision: PolicyDecision,
) -> ToolResult {
    let config = &agent.context.config;
    let environment = &agent.environment;
    let workspace = &environment.workspace;

    let mut network = agent.network().await.map_err(not_started)?;
    // A lead has read where this command pushes or publishes to, and has approved it.
    if decision.needs_outward_approval() {
        network.allow([HostRule::any_public_host()]);
    }
    // The variables that the rule lends come after the bot's own.
    let mut credentials = decision.credentials;
    credentials.env = [environment.credentials.env.clone(), credentials.env].concat();
    credentials
        .files
        .extend_from_slice(&environment.credentials.files);

    agent.on_files(Workspace::ensure_exists).await?;
    Mirror::create_all(config).map_err(not_started)?;
    workspace.refresh_projects().await?;

    let spec = CommandSpec {
        command,
        workspace: workspace.root(),
        readable: &[workspace.readable(), &environment.extra_readable].concat(),
        cache: &environment.package_cache,
        network: &network,
        credentials: &credentials,
        timeout,
        max_output_chars: agent.max_result_chars(),
    };
    let _ports = match &environment.port_lock {
        Some(lock) => Some(lock.read().await),
        None => None,
    };
    let sandbox = &agent.services.sandbox;
    let finished = sandbox.run(config.harness.sandbox, spec).await;
    report(agent, finished.map_err(not_started)?).await
}

/// A line on how the command ended, and then its output.
async fn report(agent: &Agent<'_>, finished: FinishedCommand) -> ToolResult {
    let FinishedCommand {
        exit,
        output,
        output_file,
        duration,
        refused_hosts,
        // A bot is not to learn which files exist outside its sandbox.
        hidden_paths: _,
    } = finished;

    // A command that was killed for another reason than time did not fail for want of a host.
    let has_failed = matches!(exit, CommandExit::Code(1..) | CommandExit::TimedOut);
    let hosts_note = match agent.note_refused_hosts(&refused_hosts, has_failed).await {
        Ok(note) => note,
        Err(_) => format!(
            "The sandbox refused connections to {}.",
            refused_hosts.join(", ")
        ),
    };
    let file_note = match output_file {
        Some(file) => format!(" All that it printed until then is in {file}."),
        None => String::new(),
    };

    let ending = describe_exit(&exit);
    let seconds = duration.as_secs_f32();
    let summary = format!("{ending} ({seconds:.1} s).{file_note} {hosts_note}");
    let report = format!("{}\n{output}", summary.trim_end());
    if matches!(exit, CommandExit::Code(0)) {
        Ok(report)
    } else {
        Err(report)
    }
}

fn describe_exit(exit: &CommandExit) -> String {
    match exit {
        CommandExit::Code(code) => format!("Exit code {code}"),
        CommandExit::Signal(signal) => format!("Killed by signal {signal}"),
        CommandExit::TimedOut => format!(
            "Timed out and was killed; a `timeout` may be up to {MAX_TIMEOUT_SECONDS} seconds"
        ),
        CommandExit::TooMuchOutput => "Killed for writing too much output".into(),
        CommandExit::OverLimit(limit) => {
            format!("Ended by the sandbox, because {limit}. That is no failed test")
        }
    }
}

fn not_started(error: impl std::fmt::Display) -> String {
    format!("The command could not be started: {error}.")
}
