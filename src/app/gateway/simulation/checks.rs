//! The five guarantees that the simulation checks in the [`Trace`] of each run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::trace::{ModelReply, Trace, UserMessage};
use crate::base::random::fingerprint;
use crate::base::time::Timestamp;

/// The caps of the simulated rooms.
pub const MAX_MESSAGES: usize = 4;
pub const MAX_ROUNDS: usize = 2;
/// Work may start this long after a halt. If it checked just before the halt, it needs a few more
/// reads to learn of it.
const HALT_GRACE_PERIOD: Duration = Duration::from_millis(100);

/// A guarantee that a run has broken.
pub struct Violation {
    pub kind: ViolationKind,
    pub detail: String,
}

/// Which guarantee was broken.
#[derive(Debug, PartialEq)]
pub enum ViolationKind {
    /// An acknowledged message had no effect, or some work never ended.
    Lost,
    /// A command ran twice, a task was created twice, or a reply was shown twice.
    RanTwice,
    CapExceeded,
    StartedDuringHalt,
    MergedUnverified,
}

pub fn find_violation(trace: &Trace) -> Option<Violation> {
    let findings = [
        (ViolationKind::RanTwice, trace.find_repeat()),
        (ViolationKind::CapExceeded, trace.find_exceeded_cap()),
        (ViolationKind::StartedDuringHalt, trace.find_start_in_halt()),
        (ViolationKind::MergedUnverified, trace.find_bad_merge()),
        (ViolationKind::Lost, trace.find_loss()),
    ];
    for (kind, detail) in findings {
        if let Some(detail) = detail {
            return Some(Violation { kind, detail });
        }
    }
    None
}

impl Trace {
    fn find_repeat(&self) -> Option<String> {
        let mut seen = BTreeSet::new();
        for effect in self.commands.iter().chain(&self.task_requests) {
            let is_new = seen.insert(effect);
            if !is_new {
                return Some(effect.clone());
            }
        }
        let shown_twice = self
            .replies
            .iter()
            .find(|reply| self.times_shown(reply) > 1)?;
        Some(shown_twice.marker.clone())
    }

    fn find_exceeded_cap(&self) -> Option<String> {
        // The replies under each trigger: those of one bot, and under `None` those of all bots.
        let mut counts = BTreeMap::new();
        for reply in &self.replies {
            if self.times_shown(reply) == 0 {
                continue;
            }
            let mut caps = Vec::new();
            if !reply.is_hand_off {
                caps.push((Some(&reply.bot), MAX_ROUNDS));
            }
            caps.push((None, MAX_MESSAGES));

            let trigger = &reply.trigger;
            for (bot, cap) in caps {
                let count = counts.entry((trigger, bot)).or_insert(0);
                *count += 1;
                if *count > cap {
                    return Some(format!("{count} messages of {bot:?} under {trigger}"));
                }
            }
        }
        None
    }

    fn find_start_in_halt(&self) -> Option<String> {
        let halted_at = self.message_with_text("/halt")?.acknowledged_at?;
        let resumed_at = self.message_with_text("/resume")?.written_at;
        let halt = halted_at + HALT_GRACE_PERIOD..resumed_at;
        let start = self.start_times.iter().find(|time| halt.contains(time))?;
        Some(format!("{start:?} is in {halt:?}"))
    }

    fn find_bad_merge(&self) -> Option<String> {
        let unverified = self
            .merges
            .iter()
            .find(|merge| !self.verified.contains(merge))?;
        Some(format!("{unverified:?}"))
    }

    fn find_loss(&self) -> Option<String> {
        for message in &self.user_messages {
            if !self.is_handled(message) {
                return Some(format!("{message:?}"));
            }
        }
        let unfinished = self.unfinished.first()?;
        Some(format!("{unfinished} never ended"))
    }

    /// Whether the message had its effect, or had a good reason to have none.
    fn is_handled(&self, message: &UserMessage) -> bool {
        let Some(acknowledged_at) = message.acknowledged_at else {
            return false;
        };
        if let Some(request) = message.text.strip_prefix("/task ") {
            // A halt or a stop turns away a request that it overtakes, and keeps a task that exists.
            let may_have_come_first = |text| {
                self.message_with_text(text)
                    .is_some_and(|command| command.written_at <= acknowledged_at)
            };
            let is_halted =
                may_have_come_first("/halt") && self.is_before_resume(message.written_at);
            let is_stopped = may_have_come_first("/stop") && self.is_before_stop(message);
            let is_created = self.task_requests.iter().any(|task| task == request);
            return is_halted || is_stopped || is_created;
        }

        // A stop ends the talk before it, and a halt also ends the talk during it.
        if self.is_before_stop(message) || self.is_before_resume(message.written_at) {
            return true;
        }
        if message.text.starts_with('@') {
            return self.is_answered(message) || self.is_answered_with_another(message);
        }

        // The message starts a discussion, whose place another message in the chat may take.
        let messages_in_chat = self
            .user_messages
            .iter()
            .filter(|other| other.chat == message.chat);
        messages_in_chat.count() > 1 || self.was_read_under(message, message)
    }

    fn is_before_resume(&self, time: Timestamp) -> bool {
        let resume = self.message_with_text("/resume");
        resume.is_some_and(|resume| resume.is_acknowledged_since(time))
    }

    fn is_before_stop(&self, message: &UserMessage) -> bool {
        let Some(stop) = self.message_with_text("/stop") else {
            return false;
        };
        stop.chat == message.chat && stop.is_acknowledged_since(message.written_at)
    }

    fn is_answered(&self, message: &UserMessage) -> bool {
        self.posts
            .iter()
            .any(|post| post.reply_to.as_ref() == Some(&message.id) && !post.is_live)
    }

    /// Requests that wait for the same bot share its next turn, whose reply goes to one of them.
    fn is_answered_with_another(&self, message: &UserMessage) -> bool {
        self.user_messages.iter().any(|other| {
            other.first_word() == message.first_word()
                && self.was_read_under(message, other)
                && self.is_answered(other)
        })
    }

    /// Whether a model read `message` in a turn that `trigger` started.
    fn was_read_under(&self, message: &UserMessage, trigger: &UserMessage) -> bool {
        let read = (message.id.clone(), fingerprint(&trigger.id));
        self.reads.contains(&read)
    }

    fn message_with_text(&self, text: &str) -> Option<&UserMessage> {
        self.user_messages
            .iter()
            .find(|message| message.text == text)
    }

    fn times_shown(&self, reply: &ModelReply) -> usize {
        self.posts
            .iter()
            .filter(|post| post.markdown.contains(&reply.marker))
            .count()
    }
}

impl UserMessage {
    fn first_word(&self) -> Option<&str> {
        self.text.split(' ').next()
    }

    /// Whether it was first acknowledged at `time` or later.
    fn is_acknowledged_since(&self, time: Timestamp) -> bool {
        self.acknowledged_at
            .is_some_and(|acknowledged_at| time <= acknowledged_at)
    }
}
