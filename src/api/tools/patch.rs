//! `patch`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::write_file::plan_edit;
use crate::agent::Agent;
use crate::agent::tool::{Arguments, Planned, ToolEffect};

/// Replace exact text in a file of your folder. Keep each edit small.
#[derive(Deserialize, JsonSchema)]
pub struct Patch {
    path: String,
    /// Must occur exactly once, unless `all` is set.
    old: String,
    new: String,
    all: Option<bool>,
}

impl Arguments for Patch {
    const NAME: &str = "patch";
    const EFFECT: ToolEffect = ToolEffect::Acts;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> Planned<'a> {
        let Self {
            path,
            old,
            new,
            all,
        } = self;
        Ok(plan_edit(
            agent
                .on_files(move |files| files.plan_patch(&path, &old, &new, all == Some(true)))
                .await?,
            agent,
        ))
    }
}
