//! The index of debates: one document that gives each debate its number, and lists the open ones
//! that are no stage of a task. Debates are started, paused and stopped through it.

use serde::{Deserialize, Serialize};

use super::queue::DebateJob;
use super::record::{DEBATE_NUMBERS, Debate, DebateRecord, Motion, Side};
use super::sides::{self, DebateRefusal};
use super::{cards, meta_review};
use crate::base::random;
use crate::base::secret::redact;
use crate::base::text::{truncate_end, truncate_middle};
use crate::base::time::Timestamp;
use crate::chat::{Place, Quote, outbox};
use crate::config::debate::DebateMode;
use crate::config::{BotId, ChatId, Config, Room, Spend};
use crate::jobs::{Pause, affinity};
use crate::store::{Commit, Key, Result, Store, Transaction};

const MAX_OPEN_PER_CHAT: usize = 3;
const MAX_QUESTION_CHARS: usize = 4000;
const MAX_BACKGROUND_CHARS: usize = 16_000;

const INDEX: Key<DebateIndex> = Key::fixed("debates");

#[derive(Default, Serialize, Deserialize)]
pub struct DebateIndex {
    /// How many debates there have been, which is also the newest one's number.
    pub count: u64,
    open: Vec<OpenDebate>,
}

/// A debate that is running or paused.
#[derive(Serialize, Deserialize)]
pub struct OpenDebate {
    number: u64,
    pub(super) chat: ChatId,
    /// The bots that take part. Stopping any of them ends the debate.
    bots: Vec<BotId>,
    /// While this is `None`, the debate has a job in its queue.
    #[serde(rename = "wait")]
    pub pause: Option<Pause>,
    /// What it had spent when it was last given a fresh budget.
    #[serde(rename = "forgiven")]
    pub(super) budget_baseline: Spend,
}

impl OpenDebate {
    /// With `None`, every chat is meant.
    fn is_in(&self, chat: Option<&ChatId>) -> bool {
        chat.is_none_or(|chat| self.chat == *chat)
    }

    fn has_any_of(&self, bots: &[BotId]) -> bool {
        self.bots.iter().any(|bot| bots.contains(bot))
    }
}

/// A debate as a person or a bot asks for it.
pub struct DebateRequest {
    pub question: String,
    pub quote: Option<Quote>,
    pub mode: Option<DebateMode>,
    pub teams: Vec<String>,
}

impl DebateIndex {
    pub async fn read(transaction: &mut Transaction<'_>) -> Result<Self> {
        Ok(transaction.read(&INDEX).await?.unwrap_or_default())
    }

    pub fn save(&self, commit: &mut Commit) {
        commit.put(&INDEX, self);
    }

    pub fn find_open(&self, number: u64) -> Option<&OpenDebate> {
        self.open.iter().find(|open| open.number == number)
    }

    /// The numbers of the open debates that are not paused, in one chat or in all.
    pub(super) async fn list_running(store: &Store, chat: Option<&ChatId>) -> Result<Vec<u64>> {
        let index = Self::read(&mut store.begin()).await?;
        let running = index
            .open
            .iter()
            .filter(|open| open.pause.is_none() && open.is_in(chat));
        Ok(running.map(|open| open.number).collect())
    }

    /// Checks a request, and returns the record to pass to [`Self::start`]. It writes nothing.
    pub async fn prepare(
        &self,
        store: &Store,
        config: &Config,
        room: &Room,
        place: &Place,
        request: DebateRequest,
    ) -> Result<Result<DebateRecord, DebateRefusal>> {
        let question_chars = request.question.trim().chars().count();
        if !(1..=MAX_QUESTION_CHARS).contains(&question_chars) {
            return Ok(Err(DebateRefusal::QuestionLength(MAX_QUESTION_CHARS)));
        }

        let (mode, teams) = match request.mode {
            Some(mode) => (mode, request.teams),
            None => sides::default_mode_and_sides(config, room, request.teams),
        };
        let motion = Motion {
            id: random::id(),
            question: request.question,
            background: String::new(),
            mode,
            teams,
        };
        let mut record = match self.new_record(store, config, room, place, &motion).await? {
            Ok(record) => record,
            Err(refusal) => return Ok(Err(refusal)),
        };
        if let Err(refusal) = self.check_capacity(&place.chat) {
            return Ok(Err(refusal));
        }
        record.quote = request.quote;
        Ok(Ok(record))
    }

    /// Starts a debate that has a job of its own.
    pub fn start(mut self, commit: &mut Commit, config: &Config, record: DebateRecord) {
        self.add_and_enqueue(commit, &record);
        self.save_new_debate(commit, config, record);
    }

    /// Runs a debate again that was stopped or gave no verdict.
    pub fn reopen(
        mut self,
        commit: &mut Commit,
        record: &DebateRecord,
    ) -> Result<(), DebateRefusal> {
        self.check_capacity(&record.place.chat)?;
        self.add_and_enqueue(commit, record);
        self.save(commit);
        Ok(())
    }

    /// Ends a chat's debates in which any of `bots` takes part, or all of them if `bots` is empty.
    /// Returns their numbers.
    pub(super) async fn stop(
        transaction: &mut Transaction<'_>,
        chat: &ChatId,
        bots: &[BotId],
    ) -> Result<Vec<u64>> {
        let mut index = Self::read(transaction).await?;
        let stopped = index.open.extract_if(.., |open| {
            open.chat == *chat && (bots.is_empty() || open.has_any_of(bots))
        });
        let numbers: Vec<_> = stopped.map(|open| open.number).collect();
        if !numbers.is_empty() {
            index.save(transaction);
        }
        Ok(numbers)
    }

    /// Continues the debates that are in one of `pauses`, in one chat or in all. Returns their
    /// numbers.
    pub(super) async fn unpause(
        transaction: &mut Transaction<'_>,
        pauses: &[Pause],
        chat: Option<&ChatId>,
    ) -> Result<Vec<u64>> {
        let mut index = Self::read(transaction).await?;
        let mut numbers = Vec::new();
        for open in index.open.iter_mut().filter(|open| open.is_in(chat)) {
            let Some(pause) = open.pause.take_if(|pause| pauses.contains(pause)) else {
                continue;
            };
            let Some(record) = DebateRecord::read(transaction, open.number).await? else {
                continue;
            };
            if matches!(pause, Pause::TaskBudget | Pause::Quota) {
                open.budget_baseline = record.spent;
            }
            DebateJob::enqueue_run(transaction, &record);
            numbers.push(open.number);
        }
        if !numbers.is_empty() {
            index.save(transaction);
        }
        Ok(numbers)
    }

    pub(super) fn pause(&mut self, number: u64, pause: Pause) {
        for open in &mut self.open {
            if open.number == number {
                open.pause = Some(pause);
            }
        }
    }

    pub(super) fn remove(&mut self, number: u64) {
        self.open.retain(|open| open.number != number);
    }

    fn check_capacity(&self, chat: &ChatId) -> Result<(), DebateRefusal> {
        let open_count = self.open.iter().filter(|open| open.chat == *chat).count();
        if open_count >= MAX_OPEN_PER_CHAT {
            return Err(DebateRefusal::TooManyOpen(MAX_OPEN_PER_CHAT));
        }
        Ok(())
    }

    fn add_and_enqueue(&mut self, commit: &mut Commit, record: &DebateRecord) {
        let mut bots: Vec<_> = record.sides.iter().filter_map(Side::bot).collect();
        bots.push(record.chair.clone());
        self.open.push(OpenDebate {
            number: record.number,
            chat: record.place.chat.clone(),
            bots,
            pause: None,
            budget_baseline: record.spent,
        });
        DebateJob::enqueue_run(commit, record);
    }

    /// Makes the record of the next debate, and writes nothing.
    pub(super) async fn new_record(
        &self,
        store: &Store,
        config: &Config,
        room: &Room,
        place: &Place,
        motion: &Motion,
    ) -> Result<Result<DebateRecord, DebateRefusal>> {
        let motion = Motion {
            question: truncate_end(redact(&motion.question).trim(), MAX_QUESTION_CHARS),
            background: truncate_middle(redact(&motion.background).trim(), MAX_BACKGROUND_CHARS),
            ..motion.clone()
        };
        let earlier_debates = if motion.mode == DebateMode::MetaReview {
            meta_review::load_earlier_debates(store, config, &place.chat).await?
        } else {
            Vec::new()
        };
        let sides = match sides::choose(config, room, &motion) {
            Ok(sides) => sides,
            Err(refusal) => return Ok(Err(refusal)),
        };

        Ok(Ok(DebateRecord {
            number: self.count + 1,
            motion,
            quote: None,
            place: place.clone(),
            placement: affinity::placement_for_room(room, &place.chat),
            began: Timestamp::now(),
            chair: room.coordinator().clone(),
            sides,
            max_seats: config.debates.max_teams,
            max_messages: room.caps.messages,
            earlier_debates,
            stage_of: None,
            thread: None,
            task: None,
            digested_rounds: 0,
            spent: Spend::default(),
            ending: None,
        }))
    }

    /// Stores the index and a record from [`Self::new_record`], and announces the debate in its
    /// chat.
    pub(super) fn save_new_debate(
        mut self,
        commit: &mut Commit,
        config: &Config,
        record: DebateRecord,
    ) {
        self.count = record.number;
        self.save(commit);
        commit.put(&DEBATE_NUMBERS.key(&record.motion.id), &record.number);
        record.save(commit);

        let debate = Debate {
            record,
            statements: Vec::new(),
        };
        let card = cards::opening(&debate, config.language);
        outbox::post(commit, &debate.record.delivery(card));
    }
}
