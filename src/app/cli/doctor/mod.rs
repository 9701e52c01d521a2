//! `botfleet doctor`. It changes nothing and receives no event, so it may run beside a gateway.

pub mod accounts;
pub mod finding;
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
use super::screen::{self, tr};
use crate::base::http::Clients;
use crate::config::draft::Draft;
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

/// By project.
type Networks = HashMap<String, Network>;

/// Prints each finding as it comes, since some take minutes.
struct Report {
    language: Language,
    is_silent: bool,
    findings: Vec<Finding>,
}

impl Report {
    fn add(&mut self, finding: Finding) {
        self.note(&finding.line(self.language));
        self.findings.push(finding);
    }

    fn note(&self, line: &str) {
        if !self.is_silent {
            screen::show(line);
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
    let env = Env::of_process();
    let language = Draft::open(home).map_or(Language::English, |draft| draft.language(&env));
    let mut report = Report {
        language,
        is_silent: options.json,
        findings: Vec::new(),
    };
    screen::block_on(async {
        let (stop, interruption) = (CancellationToken::new(), screen::interruption()?);
        let stopper = stop.clone();
        let _watching = AbortOnDropHandle::new(tokio::spawn(async move {
            interruption.await;
            stopper.cancel();
        }));
        examine(home, env, options, &mut report, &stop).await;
        anyhow::ensure!(!stop.is_cancelled(), tr!(language, "interrupted", "已中断"));
        Ok(())
    })?;

    let [failed, warnings, unchecked] =
        [Status::Failed, Status::Warning, Status::Unchecked].map(|it| report.count(it));
    if options.json {
        screen::write(&format!(
            "{:#}\n",
            json!({"ok": failed == 0, "checks": report.findings})
        ));
    }
    let tally = tr!(
        language,
        "{failed} failed, {warnings} to look at, {unchecked} not checked",
        "{failed} 项失败，{warnings} 项需注意，{unchecked} 项未能检查"
    );
    if failed > 0 {
        bail!(tally);
    }
    report.note(&format!("\n{tally}"));
    Ok(())
}

async fn examine(
    home: &Path,
    env: Env,
    options: &Options,
    report: &mut Report,
    stop: &CancellationToken,
) {
    let Some(config) = home::config(home, &env, report) else {
        return;
    };
    let clients = Arc::new(Clients::default());
    let sandbox = Sandbox::new(&config.home, env);
    let mut networks = Networks::new();
    let asking = async {
        let groups = home::store(&config, report, &mut networks).await;
        let (models, accounts) = tokio::join!(
            models::check_all(&clients, &config),
            accounts::check(&clients, &config, &groups)
        );
        models
            .into_iter()
            .chain(accounts)
            .for_each(|finding| report.add(finding));
        for runtime in runtimes::in_use(&config) {
            report.add(runtimes::check(&config, &sandbox, runtime).await);
        }
    };
    if stop.run_until_cancelled(asking).await.is_some() {
        projects::check(
            &config,
            &sandbox,
            &networks,
            !options.no_verify,
            report,
            stop,
        )
        .await;
    }
}
