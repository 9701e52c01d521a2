//! What is stored of a debate: one document for itself, and one for each statement, so that sides
//! never contend.

use serde::{Deserialize, Serialize};

use super::ballot::{Ballot, Ruling};
use super::verdict::Ending;
use crate::base::time::Timestamp;
use crate::chat::{Place, Quote};
use crate::config::debate::{DebateMode, MAX_SIDES};
use crate::config::{BotId, Spend, TaskId};
use crate::store::{Commit, Placement, Result, Store, Transaction};

/// Two rounds and the ruling.
const MAX_STATEMENTS: usize = 2 * MAX_SIDES + 1;

/// What is to be debated.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Motion {
    /// The same id always means the same debate, and the rest is then ignored.
    pub id: String,
    pub question: String,
    pub background: String,
    pub mode: DebateMode,
    /// Teams, or bots of the room. With none, code chooses teams.
    pub teams: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Side {
    pub name: String,
    pub title: String,
    pub weight: u32,
    pub is_bot: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct DebateRecord {
    pub number: u64,
    pub motion: Motion,
    /// The message that becomes its background, until that has been fetched.
    pub quote: Option<Quote>,
    pub place: Place,
    pub placement: Placement,
    pub began: Timestamp,
    /// The room's lead bot.
    pub chair: BotId,
    /// A side's place here is its seat.
    pub sides: Vec<Side>,
    /// How many of them a dynamic assembly may hear.
    pub seats: usize,
    /// The room's cap on messages.
    pub messages: u32,
    /// For a meta review.
    pub earlier: Vec<Earlier>,
    /// Set if it is a stage of this task.
    pub stage_of: Option<TaskId>,
    /// The task that was made of its verdict.
    pub task: Option<TaskId>,
    /// How many rounds the chat has had a digest of.
    pub digests: usize,
    pub spent: Spend,
    pub ending: Option<Ending>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Earlier {
    pub number: u64,
    pub report: String,
    /// The teams that it did not hear.
    pub unheard: Vec<String>,
}

/// One side's turn in one round. The judge has seat 0 of the round after the last.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub round: usize,
    pub seat: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Statement {
    pub call: Call,
    pub said: Said,
    /// Those that wrote it, as their providers name them.
    pub models: Vec<String>,
    /// By the whole debate until then.
    pub spent: Spend,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Said {
    Ballot(Ballot),
    Ruling(Ruling),
    Absent(Absence),
}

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

#[derive(Clone)]
pub struct Debate {
    pub record: DebateRecord,
    /// By round, then by seat.
    pub statements: Vec<Statement>,
}

impl DebateRecord {
    pub async fn read(transaction: &mut Transaction<'_>, number: u64) -> Result<Option<Self>> {
        transaction.read(&format!("debate:{number}")).await
    }

    pub fn save(&self, commit: &mut Commit) {
        commit.put(&format!("debate:{}", self.number), self);
    }

    /// Where bots are the sides, the lead bot rules in person.
    pub fn is_among_bots(&self) -> bool {
        self.sides.iter().any(|side| side.is_bot)
    }
}

impl Call {
    pub fn key(self, debate: u64) -> String {
        format!("statement:{debate}:{}:{:02}", self.round, self.seat)
    }
}

impl Debate {
    pub async fn load(store: &Store, number: u64) -> Result<Option<Self>> {
        let Some(record) = DebateRecord::read(&mut store.begin(), number).await? else {
            return Ok(None);
        };
        let stored = store
            .list(&format!("statement:{number}:"), "", MAX_STATEMENTS)
            .await?;
        Ok(Some(Self {
            record,
            statements: stored.into_iter().map(|(_, statement)| statement).collect(),
        }))
    }

    pub fn said(&self, call: Call) -> Option<&Said> {
        self.statements
            .iter()
            .find(|statement| statement.call == call)
            .map(|statement| &statement.said)
    }

    /// Each with its seat.
    pub fn ballots(&self, round: usize) -> impl Iterator<Item = (usize, &Ballot)> {
        self.statements
            .iter()
            .filter_map(move |Statement { call, said, .. }| match said {
                Said::Ballot(ballot) if call.round == round => Some((call.seat, ballot)),
                _ => None,
            })
    }

    pub fn side(&self, seat: usize) -> &Side {
        &self.record.sides[seat]
    }

    pub fn spent(&self) -> Spend {
        let all = self
            .statements
            .iter()
            .map(|statement| statement.spent)
            .chain([self.record.spent]);
        all.max_by_key(|spent| spent.tokens).unwrap_or_default()
    }

    pub fn models(&self) -> Vec<&str> {
        let mut models = Vec::new();
        for model in self
            .statements
            .iter()
            .flat_map(|statement| &statement.models)
        {
            models.extend((!models.contains(&model.as_str())).then_some(model.as_str()));
        }
        models
    }
}
