//! Decides whether an agent in a tmux pane is working, idle, stalled or waiting for a person. It
//! does no I/O: the caller passes in the screen, a fingerprint of the files, and the time.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use crate::agent::coding_agent::AttentionReason;
use crate::agent::coding_agent::process::{SIGNED_OUT, last_lines};

/// How long nothing must change before an agent counts as idle.
const QUIET_PERIOD: Duration = Duration::from_millis(1500);
/// The same for the files alone, for an agent whose clock or spinner keeps the screen changing.
const FILES_QUIET_PERIOD: Duration = Duration::from_secs(10);

/// Matches the usual dialogs that wait for a person's answer.
static QUESTION: LazyLock<Regex> = LazyLock::new(|| {
    let phrases = concat!(
        r"(?i)[\[(]y/n[\])]",
        r"|do you (want|trust)",
        r"|enter to (confirm|continue|select)",
        r"|[❯›>] *1\. ",
        r"|是否(允许|继续|信任)",
    );
    Regex::new(phrases).expect("it is a constant")
});

/// The result of [`IdleDetector::observe`].
#[derive(Debug, PartialEq)]
pub enum PaneStatus {
    /// Keep polling.
    Undecided,
    Idle,
    /// Returned when the reason first appears.
    NeedsAttention(AttentionReason),
    /// Nobody came within the grace period.
    TimedOut(AttentionReason),
}

/// Follows one wait for an agent. All times count from the start of that wait.
pub struct IdleDetector<'a> {
    /// Matches the screen of an agent that is working.
    busy_pattern: &'a Regex,
    stall_timeout: Duration,
    /// How long a person has to come and answer.
    grace_period: Duration,
    /// False while the agent is starting.
    is_prompted: bool,
    screen: String,
    files: Option<u64>,
    /// When the screen or the files last changed.
    changed_at: Duration,
    files_changed_at: Duration,
    files_checked_at: Duration,
    reported: Option<AttentionReason>,
}

impl<'a> IdleDetector<'a> {
    pub fn new(
        busy_pattern: &'a Regex,
        stall_timeout: Duration,
        grace_period: Duration,
        is_prompted: bool,
    ) -> Self {
        Self {
            busy_pattern,
            stall_timeout,
            grace_period,
            is_prompted,
            screen: String::new(),
            files: None,
            changed_at: Duration::ZERO,
            files_changed_at: Duration::ZERO,
            files_checked_at: Duration::ZERO,
            reported: None,
        }
    }

    /// Whether the next observation should include the files. They are checked twice in each quiet
    /// period.
    pub fn needs_files(&self, screen: &str, now: Duration) -> bool {
        let quiet_period = if screen == self.screen {
            QUIET_PERIOD
        } else {
            FILES_QUIET_PERIOD
        };
        now >= self.files_checked_at + quiet_period / 2
    }

    /// `files` is their fingerprint, if they were checked. `has_called` says whether the agent has
    /// written a call.
    pub fn observe(
        &mut self,
        screen: &str,
        files: Option<u64>,
        has_called: bool,
        now: Duration,
    ) -> PaneStatus {
        self.record(screen, files, now);
        let quiet_for = now - self.changed_at;
        let is_quiet = quiet_for >= QUIET_PERIOD;
        let are_files_quiet = now >= self.files_changed_at + FILES_QUIET_PERIOD;
        let bottom = last_lines(screen);
        let is_busy = self.busy_pattern.is_match(&bottom) || screen.is_empty();

        if has_called && !is_busy && (is_quiet || are_files_quiet) {
            return PaneStatus::Idle;
        }
        if !is_quiet {
            return PaneStatus::Undecided;
        }

        let is_stalled = quiet_for >= self.stall_timeout;
        let Some(reason) = self.attention_reason(&bottom, is_busy && is_stalled) else {
            if !is_busy && (!self.is_prompted || is_stalled) {
                return PaneStatus::Idle;
            }
            return PaneStatus::Undecided;
        };

        if self.reported != Some(reason) {
            self.reported = Some(reason);
            PaneStatus::NeedsAttention(reason)
        } else if quiet_for >= self.stall_timeout + self.grace_period {
            PaneStatus::TimedOut(reason)
        } else {
            PaneStatus::Undecided
        }
    }

    fn record(&mut self, screen: &str, files: Option<u64>, now: Duration) {
        if screen != self.screen {
            self.screen = screen.into();
            self.changed_at = now;
        }
        if files.is_some() {
            self.files_checked_at = now;
            if files != self.files {
                self.files = files;
                self.files_changed_at = now;
                self.changed_at = now;
            }
        }
    }

    /// `bottom` is the end of the screen. An agent `is_frozen` if it has looked busy, without any
    /// change, for the whole stall timeout.
    fn attention_reason(&self, bottom: &str, is_frozen: bool) -> Option<AttentionReason> {
        // Once the agent is prompted, text about logins may just as well be part of its work.
        if !self.is_prompted && SIGNED_OUT.is_match(bottom) {
            return Some(AttentionReason::Login);
        }
        // This holds even if the agent looks busy, since a dialog may name the same keys.
        if QUESTION.is_match(bottom) {
            return Some(AttentionReason::Question);
        }
        // A frozen agent does not count as idle, so that nothing is typed at it.
        if is_frozen {
            return Some(AttentionReason::Stalled);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::AttentionReason::*;
    use super::PaneStatus::*;
    use super::*;

    const STALL_TIMEOUT: Duration = Duration::from_secs(10);
    const GRACE_PERIOD: Duration = Duration::from_secs(20);

    /// Shows `screen` every second, while the files change for the first `writing_seconds`. Returns
    /// each status but `Undecided`, with its second.
    fn observe(
        is_prompted: bool,
        screen: &str,
        writing_seconds: u64,
        has_called: bool,
    ) -> Vec<(u64, PaneStatus)> {
        let busy = Regex::new("esc to").unwrap();
        let mut detector = IdleDetector::new(&busy, STALL_TIMEOUT, GRACE_PERIOD, is_prompted);
        let mut seen = Vec::new();
        for second in 0..60 {
            let screen = screen.replace("CLOCK", &second.to_string());
            let files = Some(second.min(writing_seconds));
            let status = detector.observe(&screen, files, has_called, Duration::from_secs(second));
            match status {
                Undecided => {}
                NeedsAttention(_) => seen.push((second, status)),
                Idle | TimedOut(_) => {
                    seen.push((second, status));
                    break;
                }
            }
        }
        seen
    }

    #[test]
    fn an_agent_is_idle_only_when_its_screen_and_its_files_agree() {
        let cases = [
            (observe(false, "> ", 0, false), vec![(2, Idle)]),
            (observe(true, "> ", 0, true), vec![(2, Idle)]),
            (observe(true, "> ", 30, true), vec![(32, Idle)]),
            (observe(true, "> CLOCK", 5, true), vec![(15, Idle)]),
            (
                observe(true, "The form now says: Please log in", 0, false),
                vec![(10, Idle)],
            ),
            (observe(true, "> ", 0, false), vec![(10, Idle)]),
            (
                observe(true, "esc to stop", 0, true),
                vec![(10, NeedsAttention(Stalled)), (30, TimedOut(Stalled))],
            ),
            (
                observe(false, "", 0, false),
                vec![(10, NeedsAttention(Stalled)), (30, TimedOut(Stalled))],
            ),
            (
                observe(false, "Please log in", 0, false),
                vec![(2, NeedsAttention(Login)), (30, TimedOut(Login))],
            ),
            (
                observe(true, "Do you want to run it? esc to cancel", 0, false),
                vec![(2, NeedsAttention(Question)), (30, TimedOut(Question))],
            ),
            (
                observe(true, "Done. Do you want more?", 0, true),
                vec![(2, Idle)],
            ),
        ];
        for (index, (seen, expected)) in cases.into_iter().enumerate() {
            assert_eq!(seen, expected, "case {index}");
        }
    }
}
