//! `terminal`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::policy::rules::{PolicyDecision, ToolAction};
use crate::agent::tool::{Arguments, Perform, Plan, Planned, ToolEffect, ToolResult};
use crate::config::HostRule;
use crate::host::sandbox::{CommandExit, CommandSpec, FinishedCommand};
use crate::host::workspace::Workspace;

const DEFAULT_SECONDS: u64 = 300;
const MAX_SECONDS: u64 = 3600;

/// Run a shell command in your folder, in a sandbox. It gets no input, and nothing that it starts
/// outlives it.
#[derive(Deserialize, JsonSchema)]
pub struct Terminal {
    command: String,
    /// Seconds; 300 unless given.
    timeout: Option<u64>,
}

impl Arguments for Terminal {
    const NAME: &str = "terminal";
    const EFFECT: ToolEffect = ToolEffect::Acts;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> Planned<'a> {
        let (action, detail) = (
            ToolAction::Command {
                line: self.command.clone(),
            },
            self.command.clone(),
        );
        Ok(Plan {
            action,
            detail,
            perform: Perform::Outside(Box::new(move |ruling| Box::pin(self.run(agent, ruling)))),
        })
    }
}

impl Terminal {
    async fn run(self, agent: &Agent<'_>, ruling: PolicyDecision) -> ToolResult {
        let (config, seconds) = (
            &agent.context.config,
            self.timeout
                .unwrap_or(DEFAULT_SECONDS)
                .clamp(1, MAX_SECONDS),
        );
        let mut network = agent.network().await.map_err(not_started)?;
        // The lead has read where it goes, and agreed.
        if ruling.needs_outward_approval() {
            network.allow([HostRule::any_public_host()]);
        }
        let mut credentials = ruling.credentials;
        credentials
            .env
            .splice(..0, agent.environment.credentials.env.iter().cloned());
        agent.on_files(Workspace::ensure_exists).await?;
        crate::host::git::Mirror::create_all(config)
            .map_err(|error| format!("The command could not be started: {error}."))?;
        agent.environment.workspace.refresh_projects().await?;
        let job = CommandSpec {
            command: &self.command,
            workspace: agent.environment.workspace.root(),
            readable: &[
                agent.environment.workspace.readable(),
                &agent.environment.extra_readable,
            ]
            .concat(),
            cache: &agent.environment.package_cache,
            network: &network,
            credentials: &credentials,
            timeout: Duration::from_secs(seconds),
            max_output_chars: agent.max_result_chars(),
        };
        let finished = agent
            .services
            .sandbox
            .run(config.harness.sandbox, job)
            .await;
        let FinishedCommand {
            exit,
            output,
            output_file: kept,
            duration: took,
            refused_hosts: refused,
        } = finished.map_err(not_started)?;
        // A command that was ended did not fail for want of a host.
        let has_failed = matches!(exit, CommandExit::Code(1..) | CommandExit::TimedOut);
        let refusal = agent.note_refused_hosts(&refused, has_failed).await;
        let refusal = refusal.unwrap_or_else(|_| {
            format!("The sandbox refused connections to {}.", refused.join(", "))
        });

        let ending = match exit {
            CommandExit::Code(code) => format!("Exit code {code}"),
            CommandExit::Signal(signal) => format!("Killed by signal {signal}"),
            CommandExit::TimedOut => {
                format!("Timed out and was killed; a `timeout` may be up to {MAX_SECONDS} seconds")
            }
            CommandExit::TooMuchOutput => "Killed for writing too much output".into(),
            CommandExit::OverLimit(limit) => {
                format!("Ended by the sandbox, because {limit}. That is no failed test")
            }
        };
        let kept = kept
            .map(|file| format!(" All that it printed until then is in {file}."))
            .unwrap_or_default();
        let summary = format!("{ending} ({:.1} s).{kept} {refusal}", took.as_secs_f32());
        let report = format!("{}\n{output}", summary.trim_end());
        if matches!(exit, CommandExit::Code(0)) {
            Ok(report)
        } else {
            Err(report)
        }
    }
}

fn not_started(error: impl std::fmt::Display) -> String {
    format!("The command could not be started: {error}.")
}
