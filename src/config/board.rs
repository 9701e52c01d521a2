//! The `[board]` and `[lanes.<name>]` tables: how many tasks run at once, and who may take them.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::source::Source;
use super::{BotId, Error, Profiles};

const DEFAULT_MAX_PARALLEL: usize = 4;
const MAX_PARALLEL: usize = 100;

/// The settings of the task board.
#[derive(Debug)]
pub struct Board {
    /// How many tasks may run at once.
    pub max_parallel: usize,
    /// Each kind of work, with the bots that may take it.
    pub lanes: BTreeMap<String, Vec<BotId>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    max_parallel: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LaneTable {
    bots: Vec<String>,
}

impl Board {
    pub(super) fn check(
        source: &Source,
        table: Table,
        lane_tables: BTreeMap<String, LaneTable>,
        profiles: &Profiles,
    ) -> Result<Self, Error> {
        let max_parallel = table.max_parallel.unwrap_or(DEFAULT_MAX_PARALLEL);
        source.check_range("board.max_parallel", max_parallel, 1..=MAX_PARALLEL)?;

        let mut lanes = BTreeMap::new();
        for (name, lane) in lane_tables {
            let key = format!("lanes.{name}.bots");
            if lane.bots.is_empty() {
                return Err(source.error(key, "list the bots that may take this lane's tasks"));
            }
            let bots = profiles.check_names(source, &key, &lane.bots)?;
            lanes.insert(name.to_lowercase(), bots);
        }
        Ok(Self {
            max_parallel,
            lanes,
        })
    }
}
