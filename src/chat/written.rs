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
const MAX_TIME_AHEAD: Duration = MINUTE.saturating_mul(15);
/// Two clocks that differ by no more than this count as agreeing.
const MAX_AGREEING_SKEW: Duration = MINUTE;

/// When something was written, and by whose clock.
#[derive(Clone, Copy, Debug)]
pub enum WrittenAt {
    ByPlatform(Timestamp),
    ByGateway(Timestamp),
}

/// When the latest stop, halt or resume was written, by each of the two clocks.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct LatestCommandTime {
    /// The command's time, capped at the gateway's clock when it was recorded.
    #[serde(rename = "written")]
    by_gateway: Option<Timestamp>,
    /// The command's time as the platform gave it.
    #[serde(
        rename = "written_by_platform",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    by_platform: Option<Timestamp>,
}

impl LatestCommandTime {
    /// Records a command. The time never goes back, so a command that arrives late cannot let
    /// through messages that a newer one has already cancelled.
    pub fn record(&mut self, written: WrittenAt) {
        let (WrittenAt::ByPlatform(at) | WrittenAt::ByGateway(at)) = written;
        self.by_gateway = self.gateway_time().max(Some(at.min(Timestamp::now())));
        if let WrittenAt::ByPlatform(at) = written {
            self.by_platform = self.platform_time(at).max(Some(at));
        }
    }

    /// Whether the latest command was clearly written after `written`.
    pub fn is_after(&self, written: WrittenAt) -> bool {
        let (latest, at) = match written {
            WrittenAt::ByPlatform(at) => (self.gateway_time().max(self.platform_time(at)), at),
            WrittenAt::ByGateway(at) => (self.gateway_time(), at),
        };
        latest.is_some_and(|latest| latest.since(at) > RESOLUTION)
    }

    /// Ignores a time in the future. It came from a clock that has since been set back, and would
    /// cancel every new message.
    fn gateway_time(&self) -> Option<Timestamp> {
        self.by_gateway
            .filter(|at| *at <= Timestamp::now() + MAX_CLOCK_SKEW)
    }

    /// Ignores a time that is far in the future, since one wrong date would otherwise cancel all
    /// messages for good. The gateway's clock may itself be behind, so the time counts as wrong
    /// only if the platform's `message_time` for a new message agrees with that clock.
    fn platform_time(&self, message_time: Timestamp) -> Option<Timestamp> {
        let now = Timestamp::now();
        let clocks_agree =
            now.since(message_time).max(message_time.since(now)) <= MAX_AGREEING_SKEW;
        let is_far_ahead = self.by_platform > Some(now + MAX_TIME_AHEAD);
        if clocks_agree && is_far_ahead {
            return None;
        }
        self.by_platform
    }
}
