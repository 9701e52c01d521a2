//! How a step can end, and which errors block its task.

use crate::agent::coding_agent::CodingAgentError;
use crate::agent::{Failure, RunError};
use crate::base::secret::redact;
use crate::host::git;
use crate::team::workflow::{Block, BlockReason, Event};

/// What a step came to.
pub enum StepOutcome {
    /// The workflow is yet to be told of this.
    Event(Event),
    /// The step has stored its own outcome, as a bot does when it submits.
    AlreadyStored,
    /// The step was stopped, or the settings have changed under it. It is to be dispatched again.
    Unfinished,
}

/// Why a step could not be done.
pub enum StepError {
    /// A person has to act.
    Block(Block),
    /// The step was interrupted, or the store failed.
    Run(RunError),
}

/// The result of a step, or of a part of one.
pub type StepResult<T> = Result<T, StepError>;

impl From<Block> for StepError {
    fn from(block: Block) -> Self {
        Self::Block(block)
    }
}

impl<E: Into<RunError>> From<E> for StepError {
    fn from(error: E) -> Self {
        Self::Run(error.into())
    }
}

impl From<git::Error> for StepError {
    fn from(error: git::Error) -> Self {
        let reason = match error {
            git::Error::NotARepository(_) => BlockReason::NotARepository,
            git::Error::Empty => BlockReason::EmptyRepository,
            git::Error::Detached | git::Error::NoBranch(_) => BlockReason::NoBranch,
            git::Error::Dirty(_) => BlockReason::UncommittedWork,
            git::Error::Failed(_) => BlockReason::Git,
        };
        Self::Block(reason.because(error.to_string()))
    }
}

/// The block that a bot's failure causes.
pub fn block_for(failure: &Failure) -> Block {
    match failure {
        Failure::Model(error) => {
            BlockReason::ModelFailed.because(format!("[models.{}]: {}", error.model, error.detail))
        }
        Failure::NoModel(name) => {
            BlockReason::ModelFailed.because(format!("fleet.toml has no [models.{name}]"))
        }
        Failure::Refused(last) => BlockReason::Refused.because(last.as_str()),
        Failure::TooManyModelCalls => BlockReason::Stalled.because(""),
        Failure::Stuck(tool) => BlockReason::Stalled.because(tool.as_str()),
        Failure::NoProfile => BlockReason::Roles.because("the bot's profile was removed"),
        Failure::CodingAgent(name, error) => {
            let reason = match error {
                CodingAgentError::CannotStart(_) => BlockReason::AgentMissing,
                CodingAgentError::SignedOut(_) => BlockReason::AgentSignedOut,
                CodingAgentError::WrongModel(_) => BlockReason::AgentModel,
                CodingAgentError::TimedOut(_) | CodingAgentError::Failed(_) => {
                    BlockReason::AgentFailed
                }
            };
            reason.because(redact(&format!("[runtimes.{name}]: {error}")))
        }
        Failure::Crashed => BlockReason::Crashed.because(""),
        Failure::Internal => BlockReason::Internal.because(""),
    }
}
