//! `botfleet doctor` checks everything that the fleet needs, and says how to fix what fails.
//!
//! It changes nothing and receives no event, so it may run beside a gateway.

pub mod accounts;
pub mod finding;
pub mod forges;
mod home;
pub mod models;
pub mod projects;
mod runtimes;
mod sandbox;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::finding::{Finding, Status};
use super::terminal::{self, tr};
use crate::base::http::HttpClients;
use crate::config::draft::ConfigDraft;
use crate::config::{Env, Language, Network};
use crate::host::sandbox::Sandbox;

#[derive(clap::Args)]
pub struct Options {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Do not run the projects' `setup` and `verify` commands
    #[arg(long)]
    no_verify: bool,
}

/// The network that each project's commands may reach, by the project's name.
type Networks = HashMap<String, Network>;

/// Collects the findings, and prints each as it comes, since some checks take minutes.
struct Report {
    language: Language,
    is_silent: bool,
    findings: Vec<Finding>,
}

impl Report {
    fn add(&mut self, finding: Finding) {
        self.print(&finding.render(self.language));
        self.findings.push(finding);
    }

    fn print(&self, line: &str) {
        if !self.is_silent {
            terminal::show(line);
        }
    }

    fn count(&self, status: Status) -> usize {
        self.findings
            .iter()
            .filter(|finding| finding.status == status)
            .count()
    }
}

pub fn run(home: &Path, options: &Options) -> Result<()> {
    let env = Env::from_process();
    let language = ConfigDraft::open(home).map_or(Language::English, |draft| draft.language(&env));
    let mut report = Report {
        language,
        is_silent: options.json,
        findings: Vec::new(),
    };
    terminal::block_on(async {
        let stop = CancellationToken::new();
        let interruption = terminal::interruption()?;
        let stop_on_signal = stop.clone();
        let _signal_task = AbortOnDropHandle::new(tokio::spawn(async move {
            interruption.await;
            stop_on_signal.cancel();
        }));

        run_checks(home, env, options, &mut report, &stop).await;
        anyhow::ensure!(!stop.is_cancelled(), tr!(language, "interrupted", "已中断"));
        Ok(())
    })?;

    let failed = report.count(Status::Failed);
    let warnings = report.count(Status::Warning);
    let unchecked = report.count(Status::Unchecked);
    if options.json {
        let json = json!({"ok": failed == 0, "checks": report.findings});
        terminal::write(&format!("{json:#}\n"));
    }
    let summary = tr!(
        language,
        "{failed} failed, {warnings} to look at, {unchecked} not checked",
        "{failed} 项失败，{warnings} 项需注意，{unchecked} 项未能检查"
    );
    if failed > 0 {
        bail!(summary);
    }
    report.print(&format!("\n{summary}"));
    Ok(())
}

async fn run_checks(
    home: &Path,
    env: Env,
    options: &Options,
    report: &mut Report,
    stop: &CancellationToken,
) {
    let Some(config) = home::check_config(home, &env, report) else {
        return;
    };
    let clients = Arc::new(HttpClients::default());
    let sandbox = Sandbox::new(&config.home, env);
    let mut networks = Networks::new();

    let service_checks = async {
        let groups = home::check_store(&config, report, &mut networks).await;
        let (models, accounts, forges) = tokio::join!(
            models::check_all(&clients, &config),
            accounts::check_all(&clients, &config, &groups),
            forges::check_all(&clients, &config)
        );
        for finding in models.into_iter().chain(accounts).chain(forges) {
            report.add(finding);
        }
        for runtime in runtimes::in_use(&config) {
            report.add(runtimes::check_runtime(&config, &sandbox, runtime).await);
        }
    };
    if stop.run_until_cancelled(service_checks).await.is_none() {
        return;
    }

    // These watch `stop` themselves, so that they can clean up after a project's commands.
    let should_verify = !options.no_verify;
    projects::check_all(&config, &sandbox, &networks, should_verify, report, stop).await;
}
