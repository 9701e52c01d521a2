//! A project's repository on its forge, and how a step deals with a forge that fails.

use std::sync::Arc;
use std::time::Duration;

use super::outcome::StepResult;
use super::project::OpenProject;
use super::worker::StepWorker;
use crate::config::HostedRepository;
use crate::host::forge::{self, Error, ForgeApi};
use crate::team::board::following::{describe_failure, find_repository};
use crate::team::board::forge_text::Words;
use crate::team::workflow::{BlockReason, RepositoryName};

/// The waits before each further attempt.
const RETRY_WAITS: [Duration; 3] = [
    Duration::from_secs(1),
    Duration::from_secs(4),
    Duration::from_secs(10),
];
/// A step holds a worker while it waits, so a longer rate limit blocks the task.
const MAX_RATE_LIMIT_SECONDS: u64 = 300;

pub struct OpenForge {
    pub hosted: HostedRepository,
    pub api: Arc<dyn ForgeApi>,
}

impl StepWorker<'_> {
    pub fn open_forge(&self, hosted: HostedRepository) -> StepResult<OpenForge> {
        match self.supervisor.services.forges.get(&hosted.forge) {
            Ok(api) => Ok(OpenForge { hosted, api }),
            Err(error) => Err(BlockReason::Forge.because(error.to_string()).into()),
        }
    }

    pub fn open_named_forge(&self, name: &RepositoryName) -> StepResult<OpenForge> {
        match find_repository(self.config, name) {
            Ok(hosted) => self.open_forge(hosted),
            Err(error) => Err(BlockReason::Forge.because(error.to_string()).into()),
        }
    }

    pub fn words(&self) -> Words<'_> {
        let project = self.task.project_in(self.config);
        Words {
            shows_output: project.is_some_and(|project| !project.has_private_settings()),
            chats: &self.supervisor.chats,
            language: self.config.language,
        }
    }
}

impl OpenProject<'_> {
    /// Whether the task's base is the forge's, and its work goes there.
    pub fn uses_pull_requests(&self) -> bool {
        self.settings.has_pull_requests() || self.worker.task.run.forge.repository.is_some()
    }

    /// Where the task has pushed, or else where the project's pull requests go.
    pub async fn open_forge(&self) -> StepResult<OpenForge> {
        let worker = self.worker;
        if let Some(name) = &worker.task.run.forge.repository {
            return worker.open_named_forge(name);
        }
        let finding = self
            .repository
            .hosted_for(&worker.config.forges, self.settings);
        let Some(hosted) = finding.await? else {
            let detail = "The project has no remote on one of the [forges]. Compare their `url` \
                          with `git remote -v`.";
            return Err(BlockReason::Forge.because(detail).into());
        };
        worker.open_forge(hosted)
    }

    /// Finds out whether the token will do, before any model is paid.
    pub async fn check_forge_access(&self) -> StepResult<()> {
        let forge = self.open_forge().await?;
        forge.retrying(|| forge.api.account()).await?;
        let check = || self.repository.check_push_access(&forge.hosted);
        forge.retrying(check).await
    }

    /// The commit of `branch` on the forge, which is here afterwards.
    pub async fn fetch_branch(
        &self,
        forge: &OpenForge,
        branch: &str,
    ) -> StepResult<Option<String>> {
        let fetch = || self.repository.fetch_hosted_branch(&forge.hosted, branch);
        forge.retrying(fetch).await
    }
}

impl OpenForge {
    pub fn path(&self) -> &str {
        &self.hosted.path
    }

    pub fn name(&self) -> RepositoryName {
        RepositoryName {
            forge: self.hosted.forge.name.clone(),
            path: self.hosted.path.clone(),
        }
    }

    /// Makes calls that are safe to repeat, until they work. Otherwise the task is blocked.
    pub async fn retrying<T, E, F>(&self, calls: impl Fn() -> F) -> StepResult<T>
    where
        F: Future<Output = Result<T, E>>,
        E: Into<Error>,
    {
        self.attempt(calls).await.map_err(|error| {
            let detail = describe_failure(&self.hosted, &error);
            BlockReason::Forge.because(detail).into()
        })
    }

    /// The same for a caller that deals with the last error itself.
    pub async fn attempt<T, E, F>(&self, calls: impl Fn() -> F) -> forge::Result<T>
    where
        F: Future<Output = Result<T, E>>,
        E: Into<Error>,
    {
        for usual_wait in RETRY_WAITS {
            let wait = match Box::pin(calls()).await.map_err(Into::into) {
                Err(Error::RateLimited { seconds }) => Duration::from_secs(seconds.unsigned_abs()),
                Err(error) if error.is_transient() => usual_wait,
                result => return result,
            };
            if wait.as_secs() > MAX_RATE_LIMIT_SECONDS {
                break;
            }
            tokio::time::sleep(wait).await;
        }
        Box::pin(calls()).await.map_err(Into::into)
    }
}
