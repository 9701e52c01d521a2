//! `terminal`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::policy::rules::{Action, Ruling};
use crate::agent::tool::{Answer, Arguments, Nature, Perform, Plan, Planned};
use crate::config::HostRule;
use crate::host::sandbox::{Exit, Finished, Job};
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
    const NATURE: Nature = Nature::Acts;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> Planned<'a> {
        let (action, detail) = (
            Action::Command {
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
    async fn run(self, agent: &Agent<'_>, ruling: Ruling) -> Answer {
        let (config, seconds) = (
            &agent.context.config,
            self.timeout
                .unwrap_or(DEFAULT_SECONDS)
                .clamp(1, MAX_SECONDS),
        );
        let mut network = agent.network().await.map_err(not_started)?;
        // The lead has read where it goes, and agreed.
        if ruling.asks_to_go_outside() {
            network.allow([HostRule::any_public_host()]);
        }
        let mut credentials = ruling.lends;
        credentials
            .env
            .splice(..0, agent.environment.credentials.env.iter().cloned());
        agent.on_files(Workspace::ensure).await?;
        crate::host::git::Mirror::make_all(config)
            .map_err(|error| format!("The command could not be started: {error}."))?;
        agent.environment.workspace.refresh_projects().await?;
        let job = Job {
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
            most_characters: agent.max_result_chars(),
        };
        let finished = agent
            .services
            .sandbox
            .run(config.harness.sandbox, job)
            .await;
        let Finished {
            exit,
            output,
            kept,
            took,
            refused,
        } = finished.map_err(not_started)?;
        // A command that was ended did not fail for want of a host.
        let has_failed = matches!(exit, Exit::Code(1..) | Exit::TimedOut);
        let refusal = agent.note_refused_hosts(&refused, has_failed).await;
        let refusal = refusal.unwrap_or_else(|_| {
            format!("The sandbox refused connections to {}.", refused.join(", "))
        });

        let ending = match exit {
            Exit::Code(code) => format!("Exit code {code}"),
            Exit::Signal(signal) => format!("Killed by signal {signal}"),
            Exit::TimedOut => {
                format!("Timed out and was killed; a `timeout` may be up to {MAX_SECONDS} seconds")
            }
            Exit::TooMuchOutput => "Killed for writing too much output".into(),
            Exit::OverLimit(limit) => {
                format!("Ended by the sandbox, because {limit}. That is no failed test")
            }
        };
        let kept = kept
            .map(|file| format!(" All that it printed until then is in {file}."))
            .unwrap_or_default();
        let summary = format!("{ending} ({:.1} s).{kept} {refusal}", took.as_secs_f32());
        let report = format!("{}\n{output}", summary.trim_end());
        if matches!(exit, Exit::Code(0)) {
            Ok(report)
        } else {
            Err(report)
        }
    }
}

fn not_started(error: impl std::fmt::Display) -> String {
    format!("The command could not be started: {error}.")
}
