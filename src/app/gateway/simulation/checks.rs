//! What the edges saw in one run, and the five promises that are held against it. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::base::random::fingerprint;
use crate::base::time::Timestamp;
use crate::chat::fake::FakeMessage;
use crate::config::TaskId;

pub const MAX_MESSAGES: usize = 4;
pub const MAX_ROUNDS: usize = 2;
/// Work whose last check came just before a halt is a few reads from hearing of it.
const IN_FLIGHT: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub struct Record {
    pub said: Vec<Said>,
    pub words: Vec<Words>,
    pub posts: Vec<FakeMessage>,
    /// Each message's id, with the causes on which a model has read it.
    pub heard: BTreeSet<(String, String)>,
    pub commands: Vec<String>,
    /// When each model call, command and step of a task began.
    pub starts: Vec<Timestamp>,
    /// By task and commit.
    pub green: BTreeSet<(TaskId, String)>,
    pub merges: Vec<(TaskId, String)>,
    pub tasks: Vec<String>,
    /// Queues that never came to rest, and tasks that were left running.
    pub unfinished: Vec<String>,
    pub crashes: usize,
}

/// A person's message.
#[derive(Debug)]
pub struct Said {
    pub id: String,
    pub chat: String,
    pub text: String,
    pub written: Timestamp,
    pub acknowledged: Option<Timestamp>,
}

/// What a model wrote for the chat.
#[derive(Debug)]
pub struct Words {
    pub mark: String,
    pub cause: String,
    pub bot: String,
    pub is_hand_off: bool,
}

#[derive(Debug, PartialEq)]
pub enum Broken {
    Lost,
    RanTwice,
    CapPassed,
    StartedInAHalt,
    MergedUnverified,
}

pub fn all(record: &Record) -> Result<(), (Broken, String)> {
    let found = [
        (Broken::RanTwice, record.repeated()),
        (Broken::CapPassed, record.over_a_cap()),
        (Broken::StartedInAHalt, record.started_in_a_halt()),
        (
            Broken::MergedUnverified,
            record
                .merges
                .iter()
                .find(|it| !record.green.contains(it))
                .map(|it| format!("{it:?}")),
        ),
        (Broken::Lost, record.lost()),
    ];
    found
        .into_iter()
        .find_map(|(broken, detail)| Some((broken, detail?)))
        .map_or(Ok(()), Err)
}

impl Record {
    fn command(&self, text: &str) -> Option<&Said> {
        self.said.iter().find(|said| said.text == text)
    }

    fn times_shown(&self, words: &Words) -> usize {
        self.posts
            .iter()
            .filter(|post| post.markdown.contains(&words.mark))
            .count()
    }

    fn is_answered(&self, said: &Said) -> bool {
        self.posts
            .iter()
            .any(|post| post.reply_to.as_ref() == Some(&said.id) && !post.is_live)
    }

    fn lost(&self) -> Option<String> {
        let (halt, resume) = (
            self.command("/halt"),
            self.command("/resume").and_then(|it| it.acknowledged),
        );
        let is_dealt_with = |said: &&Said| {
            let Some(acknowledged) = said.acknowledged else {
                return false;
            };
            let stop = self
                .command("/stop")
                .filter(|stop| stop.chat == said.chat)
                .and_then(|stop| stop.acknowledged);
            let was_read_under = |cause: &Said| {
                self.heard
                    .contains(&(said.id.clone(), fingerprint(&cause.id)))
            };
            let is_alone = self
                .said
                .iter()
                .filter(|other| other.chat == said.chat)
                .count()
                == 1;
            match said.text.strip_prefix("/task ") {
                // A halt turns a new task away, and only pauses one that has begun.
                Some(_)
                    if halt.is_some_and(|halt| halt.written <= acknowledged)
                        && Some(said.written) <= resume =>
                {
                    true
                }
                Some(request) => self.tasks.iter().any(|task| task == request),
                // A stop ends the talk before it, and a halt also the talk during it.
                None if Some(said.written) <= stop.max(resume) => true,
                None if said.text.starts_with('@') => {
                    // Requests that wait for the same bot share its next turn.
                    let bot = said.text.split(' ').next();
                    let shares = |other: &&Said| {
                        other.text.split(' ').next() == bot && was_read_under(other)
                    };
                    self.is_answered(said)
                        || self
                            .said
                            .iter()
                            .filter(shares)
                            .any(|other| self.is_answered(other))
                }
                // Another message may take a discussion's place.
                None => !is_alone || was_read_under(said),
            }
        };
        let lost = self
            .said
            .iter()
            .find(|said| !is_dealt_with(said))
            .map(|said| format!("{said:?}"));
        lost.or(self
            .unfinished
            .first()
            .map(|what| format!("{what} never ended")))
    }

    fn repeated(&self) -> Option<String> {
        let mut seen = BTreeSet::new();
        let shown_twice = self
            .words
            .iter()
            .find(|words| self.times_shown(words) > 1)
            .map(|words| &words.mark);
        self.commands
            .iter()
            .chain(&self.tasks)
            .find(|it| !seen.insert(*it))
            .or(shown_twice)
            .cloned()
    }

    fn over_a_cap(&self) -> Option<String> {
        let mut counts = BTreeMap::new();
        for words in self
            .words
            .iter()
            .filter(|words| self.times_shown(words) > 0)
        {
            let own = (!words.is_hand_off).then_some((Some(&words.bot), MAX_ROUNDS));
            for (bot, most) in own.into_iter().chain([(None, MAX_MESSAGES)]) {
                let count = counts.entry((&words.cause, bot)).or_insert(0);
                *count += 1;
                if *count > most {
                    return Some(format!("{count} messages of {bot:?} under {}", words.cause));
                }
            }
        }
        None
    }

    fn started_in_a_halt(&self) -> Option<String> {
        let halted =
            self.command("/halt")?.acknowledged? + IN_FLIGHT..self.command("/resume")?.written;
        self.starts
            .iter()
            .find(|start| halted.contains(start))
            .map(|start| format!("{start:?} is in {halted:?}"))
    }
}
