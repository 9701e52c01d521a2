//! `[auditor]`: which tasks are long enough to be audited unasked.

use serde::Deserialize;

use super::Error;
use super::source::Source;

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
        let limits = [
            ("minutes", self.after_minutes),
            ("loops", self.after_loops),
            ("tokens", self.after_tokens),
        ];
        match limits.into_iter().find(|(_, limit)| *limit == 0) {
            Some((unit, _)) => Err(source.error(
                format!("auditor.after_{unit}"),
                "write 1 or more; automatic = false switches these audits off",
            )),
            None => Ok(self),
        }
    }
}
