//! A run's life after its work is pushed: it follows the pull request, takes feedback back to the
//! author, and ends when the forge says that it is merged.
//!
//! Every push goes through the merge gate, so each revision is verified and reviewed like the first.

use super::{
    BlockReason, Change, Feedback, FeedbackKind, Heard, Joined, Landed, Phase, Published,
    PullRequest, Push, Seen, Step, SubmissionError, Work, WorkflowRun,
};
use crate::config::MergeMode;
use crate::config::workflow::{StageKind, StageOutcome, Target};
use crate::host::forge::ThreadState;

const MAX_ROUNDS: u8 = 10;
/// Rounds in a row for failed checks or conflicts alone.
const MAX_UNATTENDED_ROUNDS: u8 = 3;

impl WorkflowRun {
    /// Whether it waits for the forge, even if it is blocked meanwhile.
    pub fn is_following(&self) -> bool {
        matches!(self.progress.phase, Phase::Following)
    }

    /// Whether the pull request has all of the work, and every answer.
    pub fn is_all_pushed(&self) -> bool {
        self.work.proof.is_pushed && self.forge.feedback.is_empty()
    }

    pub fn goes_by_pull_request(&self) -> bool {
        let verification = self.work.proof.verification.as_ref();
        verification.is_some_and(|verification| verification.merge == MergeMode::PullRequest)
    }

    /// Whether the author has something to read, apart from a conflict.
    pub fn has_news_for_author(&self) -> bool {
        !self.forge.feedback.is_empty() || self.progress.has_unread_amendment
    }

    /// Whether applying `seen` would change anything.
    pub fn is_news(&self, seen: &Seen) -> bool {
        let (Some(known), Some(base)) = (&self.forge.pull_request, &self.work.base) else {
            return false;
        };
        (known.state, &known.head, &base.branch) != (seen.state, &seen.head, &seen.base_branch)
            || self.is_step_ended_when(seen)
    }

    pub(super) fn is_step_ended_when(&self, seen: &Seen) -> bool {
        match seen.state {
            ThreadState::Merged => true,
            // It was closed when the work was to be pushed, and has been reopened.
            ThreadState::Open => matches!(self.step(), Step::Follow) && !self.is_all_pushed(),
            ThreadState::Closed => false,
        }
    }

    /// Only a project without checks may push without any.
    pub(super) fn is_push_verified(&self, push: &Push) -> bool {
        let verification = self.work.proof.verification.as_ref();
        let has_checks = verification.is_some_and(|verification| !verification.checks.is_empty());
        let mut checks = push.checks.iter();
        checks.all(|check| check.is_green() && check.commit == push.head)
            && !(has_checks && push.checks.is_empty())
    }

    /// The work moves to its new base now. Built on the old one again, it would undo the difference.
    pub(super) fn on_pushing(&mut self, push: Push) {
        if let Some(base) = &mut self.work.base
            && base.commit != push.base
        {
            base.commit.clone_from(&push.base);
            base.red = None;
            self.work.reviewed_commit = None;
        }
        if let Some(change) = &mut self.work.change {
            change.commit.clone_from(&push.commit);
        }
        self.forge.repository = Some(push.repository.clone());
        self.forge.head.clone_from(&push.parent);
        self.forge.push = Some(push);
    }

    pub(super) fn has_pushed(&self) -> bool {
        let commit = self.work.change.as_ref().map(|change| &change.commit);
        let is_of_this_work = |push: &Push| commit.is_none_or(|commit| *commit == push.commit);
        self.forge.push.as_ref().is_some_and(is_of_this_work) || self.work.proof.is_pushed
    }

    pub(super) fn on_published(&mut self, published: Published) {
        let forge = &mut self.forge;
        if let Some(push) = forge.push.take() {
            forge.head = Some(push.head.clone());
            forge.pull_request = Some(PullRequest {
                published,
                state: ThreadState::Open,
                head: push.head.clone(),
                last_push: push,
            });
        } else if let Some(pull_request) = &mut forge.pull_request {
            pull_request.published = published;
            pull_request.state = ThreadState::Open;
        }
        forge.feedback.clear();
        self.work.proof.is_pushed = true;
        self.progress.phase = Phase::Following;
    }

    pub(super) fn on_seen(&mut self, seen: Seen) {
        let is_step_over = self.is_step_ended_when(&seen);
        if let Some(pull_request) = &mut self.forge.pull_request {
            pull_request.state = seen.state;
            pull_request.head.clone_from(&seen.head);
        }
        if let Some(base) = &mut self.work.base
            && base.branch != seen.base_branch
        {
            base.branch = seen.base_branch;
            base.is_side_branch = true;
        }

        if seen.state == ThreadState::Merged {
            self.block = None;
            self.progress.resume_at = None;
            self.progress.stage_after_revision = None;
            self.progress.stage = self.merge_stage();
            self.progress.phase = Phase::Landing(seen.merge_commit.unwrap_or(seen.head));
        } else if is_step_over {
            self.reenter_stage();
        }
    }

    /// The task is cancelled, which closes its pull request.
    pub fn note_closed(&mut self) {
        if let Some(pull_request) = &mut self.forge.pull_request {
            pull_request.state = ThreadState::Closed;
        }
    }

    /// A revert has no author, so what is said on it is left to people.
    pub(super) fn on_heard(&mut self, heard: Heard) {
        self.forge.heard.extend(heard.keys);
        let is_for_author = heard.may_conflict || !heard.feedback.is_empty();
        if is_for_author && self.author_stage().is_some() {
            self.forge.feedback = heard.feedback;
            self.progress.phase = Phase::CatchingUp;
        }
    }

    /// A person has added to the order. Whatever the author makes of that is reviewed.
    pub(super) fn amend_pull_request(&mut self) {
        if self.forge.pull_request.is_none() || self.author_stage().is_none() {
            return;
        }
        self.work.proof.is_pushed = false;
        (self.forge.rounds, self.forge.unattended_rounds) = (0, 0);
        if self.is_following() {
            self.progress.phase = Phase::CatchingUp;
        }
    }

    pub(super) fn on_caught_up(&mut self, joined: Option<Joined>) {
        let is_for_author = joined.is_some() || self.has_news_for_author();
        let Some(stage) = self.author_stage().filter(|_| is_for_author) else {
            // A task that was cancelled and retried needs a pull request again.
            let pull_request = self.forge.pull_request.as_ref();
            let is_closed = pull_request.is_some_and(|it| it.state == ThreadState::Closed);
            self.progress.phase = if is_closed {
                Phase::Stage
            } else {
                Phase::Following
            };
            return;
        };
        if let Some(joined) = joined {
            self.outputs.documents.texts.extend(joined.documents);
            self.forge.head = joined.head;
            self.forge.push = None;
            self.move_to_base(joined.base, joined.commit, joined.reason);
        }

        // Each round has the tries of a new task.
        self.progress.route_counts.clear();
        match self.count_round() {
            Ok(()) => self.return_to_stage(stage),
            Err(detail) => {
                self.set_block(BlockReason::Exhausted, &detail, Some(Target::Stage(stage)));
            }
        }
    }

    /// After the last round the counts start over, and the error says which bound was reached.
    fn count_round(&mut self) -> Result<(), String> {
        let forge = &mut self.forge;
        let mut kinds = forge.feedback.iter().map(|item| &item.kind);
        let is_attended = kinds.any(|kind| *kind != FeedbackKind::FailedCheck)
            || self.progress.has_unread_amendment;
        forge.rounds += 1;
        forge.unattended_rounds = if is_attended {
            0
        } else {
            forge.unattended_rounds + 1
        };

        let detail = if forge.unattended_rounds > MAX_UNATTENDED_ROUNDS {
            format!(
                "The pull request had failed checks or conflicts (×{}).",
                forge.unattended_rounds
            )
        } else if forge.rounds > MAX_ROUNDS {
            format!("The pull request got feedback (×{}).", forge.rounds)
        } else {
            return Ok(());
        };
        (forge.rounds, forge.unattended_rounds) = (0, 0);
        Err(detail)
    }

    fn merge_stage(&self) -> usize {
        let mut stages = self.workflow.stages.iter();
        let found = stages.position(|stage| stage.kind == StageKind::Merge);
        found.unwrap_or(self.progress.stage)
    }

    /// Feedback goes where the workflow sends a conflict.
    fn author_stage(&self) -> Option<usize> {
        let routes = &self.workflow.stages[self.merge_stage()].on;
        let route = routes.get(&StageOutcome::Conflict);
        match route.and_then(|route| route.targets().first()) {
            Some(Target::Stage(index)) => Some(*index),
            _ => self.progress.last_work_stage,
        }
    }

    pub(super) fn validate_answers(&self, work: &Work) -> Result<(), SubmissionError> {
        let count = self.forge.feedback.len();
        for answer in &work.answers {
            if !(0..count).any(|index| answer.is_for(&Feedback::id(index))) {
                return Err(SubmissionError::NoSuchFeedback(answer.id.clone()));
            }
        }
        Ok(())
    }

    /// An item without an answer gets the summary of the round's first submission, since later
    /// ones are about the review.
    pub(super) fn take_answers(&mut self, work: &Work) {
        for (index, item) in self.forge.feedback.iter_mut().enumerate() {
            let mut answers = work.answers.iter();
            let given = answers.find(|answer| answer.is_for(&Feedback::id(index)));
            match given.filter(|answer| !answer.text.trim().is_empty()) {
                Some(answer) => item.answer = Some(answer.text.clone()),
                None if item.answer.is_none() => item.answer = Some(work.summary.clone()),
                None => {}
            }
        }
    }

    /// If the author has only answered, nothing needs proof, and the answers go out at once.
    /// Returns whether that is so.
    pub(super) fn go_to_answers_if_unchanged(&mut self, change: &Change) -> bool {
        let pushed = self.work.change.as_ref();
        let is_unchanged = pushed.is_some_and(|pushed| pushed.commit == change.commit);
        if !self.work.proof.is_pushed || !is_unchanged {
            return false;
        }
        self.add_outcome_labels(StageOutcome::Done);
        self.context_version += 1;
        self.progress.stage = self.merge_stage();
        self.progress.phase = Phase::Stage;
        true
    }

    /// A push and the merge may have crossed, so the merged head says whether the work is in it.
    pub(super) fn on_landed(&mut self, landed: Landed) {
        let commit = self.work.change.as_ref().map(|change| &change.commit);
        let begun = self
            .forge
            .push
            .take()
            .filter(|push| push.head == landed.head);
        if let Some(pull_request) = &mut self.forge.pull_request {
            pull_request.head = landed.head;
            if let Some(push) = begun {
                self.work.proof.is_pushed = commit == Some(&push.commit);
                pull_request.last_push = push;
            }
            self.work.proof.is_pushed &= !pull_request.has_missed_last_push();
        }
        self.forge.merged_change = Some(landed.change);
        self.on_merged(landed.merge, landed.deploys);
    }
}
