//! Whether an agent in a pane is at work, done, stalled or waiting for a person. Pure: it is shown
//! what there is to see.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use crate::agent::coding_agent::Attention;
use crate::agent::coding_agent::process::{SIGNED_OUT, last_lines};

/// How long nothing must change before an agent counts as idle.
const QUIET: Duration = Duration::from_millis(1500);
/// The same for its files alone, where a clock or a spinner keeps the pane from ever being still.
const QUIET_FILES: Duration = Duration::from_secs(10);

static QUESTION: LazyLock<Regex> = LazyLock::new(|| {
    let phrases = r"(?i)[\[(]y/n[\])]|do you (want|trust)|enter to (confirm|continue|select)|[❯›>] *1\. |是否(允许|继续|信任)";
    Regex::new(phrases).expect("it is a constant")
});

#[derive(Debug, PartialEq)]
pub enum Look {
    Again,
    Rests,
    Needs(Attention),
    GaveUp(Attention),
}

pub struct Watch<'a> {
    busy: &'a Regex,
    stall: Duration,
    /// How long a person has to come and answer.
    patience: Duration,
    is_at_work: bool,
    pane: String,
    files: Option<u64>,
    /// When anything last changed, when the files did, and when they were last seen.
    changed: Duration,
    written: Duration,
    walked: Duration,
    reported: Option<Attention>,
}

impl<'a> Watch<'a> {
    pub fn new(busy: &'a Regex, stall: Duration, patience: Duration, is_at_work: bool) -> Self {
        let (pane, files, changed, written, walked, reported) = Default::default();
        Self {
            busy,
            stall,
            patience,
            is_at_work,
            pane,
            files,
            changed,
            written,
            walked,
            reported,
        }
    }

    pub fn needs_files(&self, pane: &str, now: Duration) -> bool {
        now >= self.walked
            + if pane == self.pane {
                QUIET
            } else {
                QUIET_FILES
            } / 2
    }

    pub fn look(
        &mut self,
        pane: &str,
        files: Option<u64>,
        has_called: bool,
        now: Duration,
    ) -> Look {
        if pane != self.pane || files.is_some() && files != self.files {
            (self.pane, self.changed) = (pane.into(), now);
        }
        if files.is_some() && files != self.files {
            self.written = now;
        }
        if files.is_some() {
            (self.files, self.walked) = (files, now);
        }
        let (still, end) = (now - self.changed, last_lines(pane));
        let is_busy = self.busy.is_match(&end) || pane.is_empty();
        // Once it is at work, words about logins may as well be the work's.
        let login = (!self.is_at_work && SIGNED_OUT.is_match(&end)).then_some(Attention::Login);
        let waits_for = login.or(QUESTION.is_match(&end).then_some(Attention::Question));
        // A dialog may name the keys that a busy agent does. One that is frozen at work is not
        // typed at either.
        let attention =
            waits_for.or((is_busy && still >= self.stall).then_some(Attention::Stalled));
        match attention {
            _ if has_called && !is_busy && now >= self.written + QUIET_FILES => Look::Rests,
            _ if still < QUIET => Look::Again,
            _ if has_called && !is_busy => Look::Rests,
            Some(attention) if self.reported.replace(attention) != Some(attention) => {
                Look::Needs(attention)
            }
            Some(attention) if still >= self.stall + self.patience => Look::GaveUp(attention),
            None if !is_busy && (!self.is_at_work || still >= self.stall) => Look::Rests,
            _ => Look::Again,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Attention::*;
    use super::Look::*;
    use super::*;

    /// Each second shows `pane`, and the files change for the first `writes` seconds. Returns all
    /// but `Again`.
    fn watch(is_at_work: bool, pane: &str, writes: u64, has_called: bool) -> Vec<(u64, Look)> {
        let busy = Regex::new("esc to").unwrap();
        let mut watch = Watch::new(
            &busy,
            Duration::from_secs(10),
            Duration::from_secs(20),
            is_at_work,
        );
        let mut seen = Vec::new();
        for second in 0..60 {
            match watch.look(
                &pane.replace("CLOCK", &second.to_string()),
                Some(second.min(writes)),
                has_called,
                Duration::from_secs(second),
            ) {
                Again => {}
                needs @ Needs(_) => seen.push((second, needs)),
                last => return seen.into_iter().chain([(second, last)]).collect(),
            }
        }
        seen
    }

    #[test]
    fn it_is_done_only_when_the_pane_and_the_files_agree() {
        let cases = [
            (watch(false, "> ", 0, false), vec![(2, Rests)]),
            (watch(true, "> ", 0, true), vec![(2, Rests)]),
            (watch(true, "> ", 30, true), vec![(32, Rests)]),
            (watch(true, "> CLOCK", 5, true), vec![(15, Rests)]),
            (
                watch(true, "The form now says: Please log in", 0, false),
                vec![(10, Rests)],
            ),
            (watch(true, "> ", 0, false), vec![(10, Rests)]),
            (
                watch(true, "esc to stop", 0, true),
                vec![(10, Needs(Stalled)), (30, GaveUp(Stalled))],
            ),
            (
                watch(false, "", 0, false),
                vec![(10, Needs(Stalled)), (30, GaveUp(Stalled))],
            ),
            (
                watch(false, "Please log in", 0, false),
                vec![(2, Needs(Login)), (30, GaveUp(Login))],
            ),
            (
                watch(true, "Do you want to run it? esc to cancel", 0, false),
                vec![(2, Needs(Question)), (30, GaveUp(Question))],
            ),
            (
                watch(true, "Done. Do you want more?", 0, true),
                vec![(2, Rests)],
            ),
        ];
        for (index, (seen, expected)) in cases.into_iter().enumerate() {
            assert_eq!(seen, expected, "case {index}");
        }
    }
}
