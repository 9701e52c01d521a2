//! What is stored of a debate. Its record is one document, and each statement is another, so that
//! sides that speak at the same time never conflict in the store.

use serde::{Deserialize, Serialize};

use super::ballot::{Ballot, Ruling};
use super::ending::DebateEnding;
use crate::base::time::Timestamp;
use crate::chat::{Place, Quote};
use crate::config::debate::{DebateMode, MAX_SIDES};
use crate::config::{BotId, Spend, TaskId};
use crate::store::{Collection, Commit, Key, Placement, Result, Store, Transaction};

/// Two rounds and the ruling.
const MAX_STATEMENTS: usize = 2 * MAX_SIDES + 1;

/// Each debate's record, by its number.
pub(super) const DEBATES: Collection<DebateRecord> = Collection::new("debate:");
/// Each debate's number, by the id of its motion.
pub(super) const DEBATE_NUMBERS: Collection<u64> = Collection::new("debate-id:");
const STATEMENTS: Collection<Statement> = Collection::new("statement:");

/// What is to be debated.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Motion {
    /// If a debate with this id exists, that debate is meant, and the other fields are ignored.
    pub id: String,
    pub question: String,
    pub background: String,
    pub mode: DebateMode,
    /// Names of teams, or of bots of the room. If there are none, the gateway chooses teams.
    pub teams: Vec<String>,
}

/// A team or a bot that argues in a debate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Side {
    pub name: String,
    pub title: String,
    /// How much its vote counts in a jury.
    pub weight: u32,
    pub is_bot: bool,
}

/// Everything about a debate but its statements.
#[derive(Clone, Serialize, Deserialize)]
pub struct DebateRecord {
    pub number: u64,
    pub motion: Motion,
    /// A quoted message that has yet to be fetched. Its text becomes the motion's background.
    pub quote: Option<Quote>,
    pub place: Place,
    pub placement: Placement,
    pub began: Timestamp,
    /// The room's coordinator.
    pub chair: BotId,
    /// A side's index in this list is called its seat.
    pub sides: Vec<Side>,
    /// How many of the sides a dynamic assembly may hear.
    #[serde(rename = "seats")]
    pub max_seats: usize,
    /// How many messages the debate may post, with its verdict.
    #[serde(rename = "messages")]
    pub max_messages: u32,
    /// The debates that a meta review looks at. Empty in other modes.
    #[serde(rename = "earlier")]
    pub earlier_debates: Vec<EarlierDebate>,
    /// The task of which this debate is a stage, if any.
    pub stage_of: Option<TaskId>,
    /// The slot of that task's card, if the debate is held in a thread under it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    /// The task that was made from its verdict.
    pub task: Option<TaskId>,
    /// For how many rounds a digest has been posted.
    #[serde(rename = "digests")]
    pub digested_rounds: usize,
    pub spent: Spend,
    pub ending: Option<DebateEnding>,
}

/// A decided debate, as a meta review sees it.
#[derive(Clone, Serialize, Deserialize)]
pub struct EarlierDebate {
    pub number: u64,
    pub report: String,
    /// The titles of the teams that it did not hear.
    pub unheard: Vec<String>,
}

/// One side's chance to speak in one round. The judge has seat 0 of the round after the last.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpeakingSlot {
    pub round: usize,
    pub seat: usize,
}

/// What came of one [`SpeakingSlot`].
#[derive(Clone, Serialize, Deserialize)]
pub struct Statement {
    #[serde(rename = "call")]
    pub slot: SpeakingSlot,
    #[serde(rename = "said")]
    pub content: StatementContent,
    /// The models that wrote it, as their providers name them.
    pub models: Vec<String>,
    /// What the whole debate had spent when this was stored.
    pub spent: Spend,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StatementContent {
    Ballot(Ballot),
    Ruling(Ruling),
    Absent(Absence),
}

/// Why a speaker gave neither a ballot nor a ruling.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind", content = "detail")]
pub enum Absence {
    Failed(String),
    TimedOut,
    /// It gave no ballot, or none that could be counted.
    Malformed,
    /// A reload has taken its file, its profile or its model away.
    Removed,
}

/// A debate's record with its statements so far.
#[derive(Clone)]
pub struct Debate {
    pub record: DebateRecord,
    /// Sorted by round, then by seat.
    pub statements: Vec<Statement>,
}

impl DebateRecord {
    pub async fn read(transaction: &mut Transaction<'_>, number: u64) -> Result<Option<Self>> {
        transaction.read(&DEBATES.key(number)).await
    }

    pub fn save(&self, commit: &mut Commit) {
        commit.put(&DEBATES.key(self.number), self);
    }

    /// The bot that rules as itself, which is the chair if any side is a bot. With teams alone, the
    /// judge is only a model.
    pub fn judging_bot(&self) -> Option<BotId> {
        let has_bots = self.sides.iter().any(|side| side.is_bot);
        has_bots.then(|| self.chair.clone())
    }
}

impl Side {
    /// `None` for a team.
    pub fn bot(&self) -> Option<BotId> {
        self.is_bot.then(|| BotId::new(&self.name))
    }
}

impl SpeakingSlot {
    pub fn statement_key(self, debate: u64) -> Key<Statement> {
        STATEMENTS.key(format!("{debate}:{}:{:02}", self.round, self.seat))
    }
}

impl Debate {
    pub async fn load(store: &Store, number: u64) -> Result<Option<Self>> {
        let Some(record) = DebateRecord::read(&mut store.begin(), number).await? else {
            return Ok(None);
        };
        let own_statements = STATEMENTS.starting_with(format!("{number}:"));
        let stored = store.list(&own_statements, "", MAX_STATEMENTS).await?;
        Ok(Some(Self {
            record,
            statements: stored.into_iter().map(|(_, statement)| statement).collect(),
        }))
    }

    /// `None` if the slot's speaker has yet to be asked.
    pub fn content_of(&self, slot: SpeakingSlot) -> Option<&StatementContent> {
        self.statements
            .iter()
            .find(|statement| statement.slot == slot)
            .map(|statement| &statement.content)
    }

    /// The ballots of one round, each with its side's seat.
    pub fn ballots(&self, round: usize) -> impl Iterator<Item = (usize, &Ballot)> {
        self.statements
            .iter()
            .filter(move |statement| statement.slot.round == round)
            .filter_map(|statement| match &statement.content {
                StatementContent::Ballot(ballot) => Some((statement.slot.seat, ballot)),
                StatementContent::Ruling(_) | StatementContent::Absent(_) => None,
            })
    }

    pub fn side(&self, seat: usize) -> &Side {
        &self.record.sides[seat]
    }

    /// The record and the statements each hold a running total, so the highest is the newest.
    pub fn spent(&self) -> Spend {
        self.statements
            .iter()
            .map(|statement| statement.spent)
            .chain([self.record.spent])
            .max_by_key(|spent| spent.tokens)
            .unwrap_or_default()
    }

    /// Every model that wrote a statement, once each.
    pub fn models(&self) -> Vec<&str> {
        let mut models = Vec::new();
        for statement in &self.statements {
            for model in &statement.models {
                if !models.contains(&model.as_str()) {
                    models.push(model.as_str());
                }
            }
        }
        models
    }
}
