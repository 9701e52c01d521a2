//! Why a proposal's file could not be read or written.

use serde::{Deserialize, Serialize};

use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::host::git;

/// A problem's detail must fit on a card, beside the proposal's own words.
const MAX_DETAIL_CHARS: usize = 300;

/// Why a file was left as it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "kind", content = "detail", rename_all = "snake_case")]
pub enum FileProblem {
    #[error("it has changed")]
    Changed,
    #[error("it is a link, or lies behind one")]
    Link,
    #[error("uncommitted work is in the way: {0}")]
    Uncommitted(String),
    #[error("the home has settings that are not reloaded")]
    NotReloaded,
    #[error("the home does not load: {0}")]
    Unloadable(String),
    #[error("{0}")]
    Failed(String),
}

impl FileProblem {
    pub(super) fn failed(error: impl ToString) -> Self {
        Self::Failed(detail_of(error))
    }

    pub fn unloadable(error: impl ToString) -> Self {
        Self::Unloadable(detail_of(error))
    }
}

impl From<git::Error> for FileProblem {
    fn from(error: git::Error) -> Self {
        match error {
            git::Error::Dirty(detail) => Self::Uncommitted(detail_of(detail)),
            other => Self::failed(other),
        }
    }
}

fn detail_of(error: impl ToString) -> String {
    truncate_end(&redact(&error.to_string()), MAX_DETAIL_CHARS)
}
