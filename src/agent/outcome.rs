//! How an agent's run ends: in a [`Reply`], or in an [`Interruption`].

use super::coding_agent::CodingAgentError;
use crate::model::ledger::BudgetStatus;
use crate::model::{self, ModelErrorKind};
use crate::store;

/// The result of work that can be interrupted.
pub type RunResult<T> = Result<T, RunError>;

/// How an agent finished.
pub enum Reply {
    Spoke(Speech),
    /// It had nothing to say.
    Passed,
    /// A tool took its submission.
    Submitted,
}

/// An agent's answer in words.
pub struct Speech {
    pub text: String,
    /// The model that stood in for the bot's own.
    pub fallback: Option<String>,
    /// The model reached its limit on output.
    pub cut_off: bool,
}

/// Why work ended before it was finished.
pub enum Interruption {
    /// By a stop, a halt or a cancellation.
    Stopped,
    /// The work is kept, and goes on when there is money again.
    Paused(SpendLimit),
    /// It waits for the approval with this id, and holds no worker meanwhile.
    Parked(String),
    Failed(Failure),
}

/// The limit on spending that work has reached.
pub enum SpendLimit {
    /// One of the home's own budgets.
    Budget(BudgetStatus),
    /// The provider's quota.
    Quota(model::Error),
}

/// Why a run failed.
pub enum Failure {
    Model(model::Error),
    /// It reached the limit on model calls or, for a coding agent, on prompts or tool calls.
    TooManyModelCalls,
    /// It kept making the same failing call to this tool.
    Stuck(String),
    /// Its submission was refused again and again, the last time with this text.
    Refused(String),
    /// A reload has removed the bot.
    NoProfile,
    /// The home has no model of this name.
    NoModel(String),
    /// The coding agent of this name failed.
    CodingAgent(String, CodingAgentError),
    /// The gateway's process died again and again during this work.
    Crashed,
    /// A panic, or stored data that cannot be read.
    Internal,
}

/// An interruption is an outcome that people are told of. After an error of the store, the job is
/// tried again.
pub enum RunError {
    Interrupted(Interruption),
    Store(store::Error),
}

impl Interruption {
    /// Whether the provider refused the request, and named no known cause.
    pub fn is_bad_request(&self) -> bool {
        matches!(self, Self::Failed(Failure::Model(error)) if error.is_bad_request())
    }

    /// Whether the provider found the history forbidden or too long. If that history were kept, it
    /// would fail every later turn too.
    pub fn poisons_history(&self) -> bool {
        let Self::Failed(Failure::Model(error)) = self else {
            return false;
        };
        matches!(
            error.kind,
            ModelErrorKind::Filtered | ModelErrorKind::Overflow
        )
    }
}

impl RunError {
    pub const STOPPED: Self = Self::Interrupted(Interruption::Stopped);

    /// See [`Interruption::poisons_history`].
    pub fn poisons_history(&self) -> bool {
        matches!(self, Self::Interrupted(interruption) if interruption.poisons_history())
    }
}

impl From<Interruption> for RunError {
    fn from(interruption: Interruption) -> Self {
        Self::Interrupted(interruption)
    }
}

impl From<Failure> for RunError {
    fn from(failure: Failure) -> Self {
        Interruption::Failed(failure).into()
    }
}

impl From<SpendLimit> for RunError {
    fn from(limit: SpendLimit) -> Self {
        Interruption::Paused(limit).into()
    }
}

impl From<model::Error> for RunError {
    fn from(error: model::Error) -> Self {
        if error.kind == ModelErrorKind::Quota {
            SpendLimit::Quota(error).into()
        } else {
            Failure::Model(error).into()
        }
    }
}

impl From<store::Error> for RunError {
    fn from(error: store::Error) -> Self {
        Self::Store(error)
    }
}
