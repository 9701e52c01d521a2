//! What a run keeps of its dealings with a forge, and the events that tell it of those.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Check, PendingMerge, ReworkReason};
use crate::host::forge::{Spot, ThreadState};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ForgeState {
    /// The pages that the request or a later comment links.
    pub linked: Vec<LinkedPage>,
    /// Where the task's branch is pushed.
    pub repository: Option<RepositoryName>,
    /// The commit of that branch whose content the task's own commit includes.
    pub head: Option<String>,
    /// A push that has begun, and may or may not have arrived.
    pub push: Option<Push>,
    pub pull_request: Option<PullRequest>,
    /// What is being dealt with now. Each item gets its answer with the next push.
    pub feedback: Vec<Feedback>,
    /// The keys of all that has been seen on the pull request, so that nothing counts twice.
    pub heard: BTreeSet<String>,
    /// How often the work has come back from its pull request.
    pub(super) rounds: u8,
    /// How many of the latest rounds no person has asked for.
    pub(super) unattended_rounds: u8,
    /// All that the merged pull request has changed, as one commit.
    pub merged_change: Option<String>,
}

/// An issue, a pull request or a log, as a bot is shown it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkedPage {
    pub address: String,
    pub title: Option<String>,
    pub text: String,
    /// `text` only says why. It is tried again once a person has acted.
    pub has_failed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RepositoryName {
    /// Its name in `[forges]`.
    pub forge: String,
    pub path: String,
}

/// A move of the task's branch on the forge.
///
/// The task's work stays one commit on its base. The branch only ever gains commits, so `head` has
/// the same files as `commit`, on top of what was there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Push {
    pub repository: RepositoryName,
    /// What the branch had before.
    pub parent: Option<String>,
    pub head: String,
    pub base: String,
    pub commit: String,
    /// The checks that ran on `head`.
    pub checks: Vec<Check>,
}

/// The forge has the pull request, with the latest push and the answers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Published {
    pub number: u64,
    pub url: String,
    /// The title that the gateway last gave it.
    pub title: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PullRequest {
    #[serde(flatten)]
    pub published: Published,
    pub state: ThreadState,
    /// As it was last seen. A person may have added to what the gateway has pushed.
    pub head: String,
    pub last_push: Push,
}

impl PullRequest {
    pub fn has_unchecked_commits(&self) -> bool {
        self.head != self.last_push.head && !self.has_missed_last_push()
    }

    /// Whether it was merged as it was just before that.
    pub fn has_missed_last_push(&self) -> bool {
        let push = &self.last_push;
        self.state == ThreadState::Merged
            && self.head != push.head
            && push.parent.as_ref() == Some(&self.head)
    }
}

/// How the pull request stands on the forge.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seen {
    pub state: ThreadState,
    pub head: String,
    pub base_branch: String,
    pub merge_commit: Option<String>,
}

/// What is new on the pull request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Heard {
    /// Also those of what needs no answer, or may not be heard.
    pub keys: Vec<String>,
    pub feedback: Vec<Feedback>,
    pub may_conflict: bool,
}

/// A comment by somebody with write access, or a check that has failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Feedback {
    pub key: String,
    /// A login, or the name of the check.
    pub from: String,
    pub kind: FeedbackKind,
    pub text: String,
    /// What was said before in the same thread.
    pub earlier: String,
    pub answer: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FeedbackKind {
    Comment,
    ChangesRequested,
    Inline(Spot),
    FailedCheck,
}

impl Feedback {
    /// What the coder calls the item at `index` in its answers.
    pub fn id(index: usize) -> String {
        format!("C{}", index + 1)
    }
}

/// The work was joined with what people have pushed to its branch, or with a base that conflicts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Joined {
    /// The branch's commit that it now includes.
    pub head: Option<String>,
    pub base: String,
    pub commit: String,
    pub reason: ReworkReason,
    /// By name, the task's documents that people have edited on the branch.
    #[serde(default)]
    pub documents: BTreeMap<String, String>,
}

/// A merged pull request, once its commits are here.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Landed {
    pub merge: PendingMerge,
    /// The branch's commit that was merged.
    pub head: String,
    /// All that the pull request has changed, as one commit.
    pub change: String,
    pub deploys: bool,
}
