//! Clones the projects that have a `url`, before any bot needs them.

use crate::config::Config;
use crate::host::git;

/// It does not wait, so that a slow forge holds up nothing else. A task tries again if this fails.
pub fn start_missing(config: &Config, gateway: &str) {
    for project in &config.projects {
        let is_here = project
            .gateway
            .as_ref()
            .is_none_or(|named| named == gateway);
        if project.cloned_from.is_none() || (config.store.redis.is_some() && !is_here) {
            continue;
        }
        let project = project.clone();
        tokio::spawn(async move {
            if let Err(error) = git::ensure_cloned(&project).await {
                tracing::error!(%error, project = project.name, "cannot clone the project");
            }
        });
    }
}
