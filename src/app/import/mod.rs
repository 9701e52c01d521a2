//! A Hermes Agent home, turned into a plan of additions to ours. The source is only ever read.

mod access;
mod accounts;
mod leftovers;
mod models;
mod persona;
mod plan;
mod providers;
mod routines;
mod skills;
mod source;

use std::path::Path;

use anyhow::Result;

pub use self::plan::Plan;
use crate::config::Env;

/// Writes nothing.
pub fn plan(source: &Path, home: &Path, env: &Env) -> Result<Plan> {
    let mut plan = Plan::new(source::root(source)?, home, env)?;
    let bots = source::bots(&mut plan)?;
    for bot in &bots {
        let model = models::import(&mut plan, bot);
        persona::import(&mut plan, bot, model);
        skills::import(&mut plan, bot);
        accounts::import(&mut plan, bot, &bots);
        access::import(&mut plan, bot);
        routines::import(&mut plan, bot, &bots);
        leftovers::list(&mut plan, bot);
    }
    models::fill_default(&mut plan);
    plan.check_targets()?;
    Ok(plan)
}
