//! `[board]` and `[lanes.<name>]`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::source::Source;
use super::{BotId, Error, Profiles};

const DEFAULT_PARALLEL: usize = 4;

#[derive(Debug)]
pub struct Board {
    /// Tasks that run at once.
    pub max_parallel: usize,
    /// Each kind of work, with who may take it.
    pub lanes: BTreeMap<String, Vec<BotId>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    max_parallel: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Lane {
    bots: Vec<String>,
}

impl Board {
    pub(super) fn check(
        source: &Source,
        table: Table,
        lanes: BTreeMap<String, Lane>,
        profiles: &Profiles,
    ) -> Result<Self, Error> {
        let max_parallel = table.max_parallel.unwrap_or(DEFAULT_PARALLEL);
        if !(1..=100).contains(&max_parallel) {
            return Err(source.error("board.max_parallel", "write a number from 1 to 100"));
        }
        let lane = |(name, Lane { bots }): (String, Lane)| {
            let key = format!("lanes.{name}.bots");
            if bots.is_empty() {
                return Err(source.error(key, "list the bots that may take this lane's tasks"));
            }
            let bots = bots
                .iter()
                .map(|bot| profiles.check_name(source, key.clone(), bot));
            Ok((name.to_lowercase(), bots.collect::<Result<_, _>>()?))
        };
        Ok(Self {
            max_parallel,
            lanes: lanes.into_iter().map(lane).collect::<Result<_, _>>()?,
        })
    }
}
