//! The jobs that deal with a task's pull request between its steps: looking at it, merging it and
//! closing it. They need no worker and none of the task's files.

mod actions;
mod feedback;
mod poll;

use std::sync::Arc;

pub use self::actions::{close, merge};
pub use self::poll::poll;
use super::task::Task;
use crate::config::{Config, HostedRepository};
use crate::host::forge::{self, Error, ForgeApi};
use crate::jobs::Supervisor;
use crate::team::workflow::RepositoryName;

pub fn find_repository(config: &Config, name: &RepositoryName) -> forge::Result<HostedRepository> {
    match config.forge(&name.forge) {
        Some(forge) => Ok(HostedRepository {
            forge: forge.clone(),
            path: name.path.clone(),
        }),
        None => Err(Error::Unsupported(
            "the task's forge is no longer in fleet.toml",
        )),
    }
}

/// The cause, and for a token the fix.
pub fn describe_failure(hosted: &HostedRepository, error: &Error) -> String {
    let forge = &hosted.forge;
    let mut text = format!("[forges.{}]: {error}", forge.name);
    if matches!(error, Error::BadToken | Error::Forbidden(_) | Error::Git(_)) {
        let scopes = forge.kind.least_scopes();
        text += &format!(
            "\nThe token needs write access to {}, and: {scopes}",
            hosted.path
        );
    }
    text
}

/// The repository to which `task` has pushed.
fn connect(
    supervisor: &Supervisor,
    config: &Config,
    task: &Task,
) -> forge::Result<(HostedRepository, Arc<dyn ForgeApi>)> {
    let name = task.run.forge.repository.as_ref().ok_or(Error::NotFound)?;
    let hosted = find_repository(config, name)?;
    let api = supervisor.services.forges.get(&hosted.forge)?;
    Ok((hosted, api))
}
