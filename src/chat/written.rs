//! Tells whether a message was written before a stop, although the platform's clock and the
//! gateway's may differ.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::time::{MINUTE, Timestamp};

/// How far the clocks of several gateways may differ.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(2);
/// Telegram counts only whole seconds.
const RESOLUTION: Duration = Duration::from_secs(1);
/// How far a platform's time may lie ahead of both the gateway's clock and the platform's own
/// latest message.
const MAX_LEAD: Duration = MINUTE.saturating_mul(15);

/// When something was written, and by whose clock.
#[derive(Clone, Copy, Debug)]
pub enum Written {
    ByPlatform(Timestamp),
    ByGateway(Timestamp),
}

/// When the latest of some commands was written.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Latest {
    /// Never later than the gateway's clock was then.
    #[serde(rename = "written")]
    by_gateway: Option<Timestamp>,
    /// As the platform gave it.
    #[serde(
        rename = "written_by_platform",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    by_platform: Option<Timestamp>,
}

impl Latest {
    /// A command that arrives late must not let through what an earlier arrival has overtaken.
    pub fn raise(&mut self, written: Written) {
        let (Written::ByPlatform(at) | Written::ByGateway(at)) = written;
        self.by_gateway = self.gateway_time().max(Some(at.min(Timestamp::now())));
        if let Written::ByPlatform(at) = written {
            self.by_platform = self.platform_time(at).max(Some(at));
        }
    }

    pub fn is_after(&self, written: Written) -> bool {
        let (latest, at) = match written {
            Written::ByPlatform(at) => (self.gateway_time().max(self.platform_time(at)), at),
            Written::ByGateway(at) => (self.gateway_time(), at),
        };
        latest.is_some_and(|latest| latest.since(at) > RESOLUTION)
    }

    /// A time in the future came from a clock that has been set back since, and would overtake
    /// every message.
    fn gateway_time(&self) -> Option<Timestamp> {
        self.by_gateway
            .filter(|at| *at <= Timestamp::now() + MAX_CLOCK_SKEW)
    }

    /// The gateway's clock alone cannot discredit it, since that may be behind. It takes a message,
    /// `dated` by the platform, which agrees with that clock. Otherwise one wrong date would leave
    /// everybody unheard for good.
    fn platform_time(&self, dated: Timestamp) -> Option<Timestamp> {
        let now = Timestamp::now();
        let clocks_agree = now.since(dated).max(dated.since(now)) <= MINUTE;
        let is_far_ahead = self.by_platform > Some(now + MAX_LEAD);
        if clocks_agree && is_far_ahead {
            return None;
        }
        self.by_platform
    }
}
