//! Remembers what runs of a project's checks have shown, so that none is repeated for nothing.
//!
//! The results hold only on this machine, so they are files in its cache. Each is keyed on all that
//! the gateway knows can change it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::command::on_disk;
use crate::base::random;
use crate::base::time::Timestamp;
use crate::config::Network;
use crate::team::board::copied_files;
use crate::team::board::step::outcome::StepResult;
use crate::team::board::step::project::OpenProject;
use crate::team::workflow::BlockReason;

/// A project keeps this many results. The oldest are removed first.
const MAX_RESULTS: usize = 300;

impl OpenProject<'_> {
    /// What was remembered about `subject` under the same conditions, unless it has expired.
    pub(super) async fn recall<T>(&self, subject: &str) -> StepResult<Option<T>>
    where
        T: DeserializeOwned + Send + 'static,
    {
        let file = self.result_file(subject).await?;
        let read = move || {
            // A file that is missing or damaged only costs a run.
            let json = fs::read(file).unwrap_or_default();
            Ok(serde_json::from_slice::<(Timestamp, T)>(&json).ok())
        };
        match on_disk("results", read).await? {
            Some((expires, value)) if expires > Timestamp::now() => Ok(Some(value)),
            _ => Ok(None),
        }
    }

    pub(super) async fn remember(
        &self,
        subject: &str,
        value: &impl Serialize,
        lifetime: Duration,
    ) -> StepResult<()> {
        let file = self.result_file(subject).await?;
        let json = serde_json::to_vec(&(Timestamp::now() + lifetime, value));
        let write = move || {
            let json = json.map_err(io::Error::from);
            if let Err(error) = json.and_then(|json| save(&file, &json)) {
                tracing::warn!(%error, "cannot remember a result of the checks");
            }
            Ok(())
        };
        on_disk("results", write).await
    }

    async fn result_file(&self, subject: &str) -> StepResult<PathBuf> {
        let conditions = self
            .conditions
            .get_or_try_init(|| self.describe_conditions());
        let name = random::fingerprint(&format!("{} {subject}", conditions.await?));
        Ok(self.folders().cache("results").join(name))
    }

    /// A fingerprint of everything but the commit that decides what the checks do.
    async fn describe_conditions(&self) -> StepResult<String> {
        let settings = self.settings;
        let variables = settings.env.env.iter();
        let variables: Vec<_> = variables
            .map(|(name, value)| (name, value.expose()))
            .collect();
        let network = match self.network().await? {
            Network::Off => json!(false),
            Network::Open => json!(true),
            Network::Listed(rules) => rules
                .iter()
                .map(|rule| json!([rule.to_string(), rule.must_be_public]))
                .collect(),
        };
        let sandbox = &self.worker.supervisor.services.sandbox;
        let limits = &self.worker.config.harness.sandbox;

        let copied = copied_files::describe(settings, &self.repository).await;
        let conditions = json!({
            "gateway": env!("CARGO_PKG_VERSION"),
            "setup": settings.setup,
            "verify": settings.verify,
            "env": variables,
            "folder": settings.folder.to_string_lossy(),
            "read": format!("{:?}", settings.env.files),
            "copy": copied.map_err(|problem| BlockReason::CannotVerify.because(problem))?,
            "keep": settings.keep,
            "tests": settings.tests,
            "timeout": settings.timeout,
            "network": network,
            "sandbox": self.sandbox_kind().await,
            "limits": [limits.max_memory, limits.max_processes],
            "machine": sandbox.fingerprint().await,
        });
        Ok(random::fingerprint(&conditions.to_string()))
    }
}

fn save(file: &Path, json: &[u8]) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    fs::create_dir_all(folder)?;
    fs::write(file, json)?;

    let mut results = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        results.push((entry.metadata()?.modified()?, entry.path()));
    }
    results.sort();
    for (_, old) in results.iter().rev().skip(MAX_RESULTS) {
        fs::remove_file(old)?;
    }
    Ok(())
}
