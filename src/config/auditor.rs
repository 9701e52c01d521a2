//! The `[auditor]` table: which tasks are long enough to be audited without anyone asking.

use serde::Deserialize;

use super::Error;
use super::source::Source;

/// The thresholds beyond which a task is audited automatically.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Auditor {
    pub automatic: bool,
    pub after_minutes: u64,
    pub after_loops: u64,
    pub after_tokens: u64,
}

impl Default for Auditor {
    fn default() -> Self {
        Self {
            automatic: true,
            after_minutes: 60,
            after_loops: 3,
            after_tokens: 2_000_000,
        }
    }
}

impl Auditor {
    pub(super) fn check(self, source: &Source) -> Result<Self, Error> {
        let thresholds = [
            ("minutes", self.after_minutes),
            ("loops", self.after_loops),
            ("tokens", self.after_tokens),
        ];
        for (unit, threshold) in thresholds {
            if threshold == 0 {
                let fix = "write 1 or more; automatic = false switches these audits off";
                return Err(source.error(format!("auditor.after_{unit}"), fix));
            }
        }
        Ok(self)
    }
}
