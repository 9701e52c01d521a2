//! Imports the bots of Hermes Agent, another gateway. Its home is only ever read: the result is a
//! [`Plan`] of additions to our home, which can be previewed and then applied.

mod access;
mod accounts;
mod models;
mod persona;
mod plan;
mod providers;
mod routines;
mod skills;
mod source;
mod unsupported;

use std::path::Path;

use anyhow::Result;

pub use self::plan::Plan;
use crate::config::Env;

/// Works out what an import from `source` would do. It writes nothing.
pub fn plan(source: &Path, home: &Path, env: &Env) -> Result<Plan> {
    let mut plan = Plan::new(source::resolve_root(source)?, home, env)?;
    let bots = source::read_profiles(&mut plan)?;
    for bot in &bots {
        let model = models::import(&mut plan, bot);
        persona::import(&mut plan, bot, model);
        skills::import(&mut plan, bot);
        accounts::import(&mut plan, bot, &bots);
        access::import(&mut plan, bot);
        routines::import(&mut plan, bot, &bots);
        unsupported::report(&mut plan, bot);
    }
    models::fill_default(&mut plan);
    plan.check_targets()?;
    Ok(plan)
}
