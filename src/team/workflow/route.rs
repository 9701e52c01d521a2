//! Moving between stages, and the gate before the merge.

use super::{Ending, Phase, Question, Run, Why, first_red};
use crate::config::Merge;
use crate::config::workflow::{Act, Outcome, Route, Target};

impl Run {
    /// Leaves the stage by `outcome`.
    pub(super) fn follow(&mut self, outcome: Outcome) {
        let plainer = match outcome {
            Outcome::Disputed => Outcome::Fail,
            Outcome::Fix => Outcome::Rework,
            Outcome::Outgrown => Outcome::Done,
            other => other,
        };
        let stage = self.stage().name.clone();
        let name = |outcome: Outcome| format!("{stage} {outcome}");
        let mut outcome = if self.stage().on.contains_key(&outcome) {
            outcome
        } else {
            plainer
        };
        // A disputed review is a failed one too, so rebuttals buy no more loops.
        if let (Outcome::Disputed, Some(Route::InTurn(targets))) = (
            outcome,
            self.workflow.stages[self.progress.stage]
                .on
                .get(&Outcome::Fail),
        ) {
            match self.progress.taken.entry(name(Outcome::Fail)).or_default() {
                failures if *failures + 1 < targets.len() => *failures += 1,
                _ => outcome = Outcome::Fail,
            }
        }
        let _ = self.sign(outcome) || self.sign(plainer);
        let (taken, red) = (name(outcome), name(Outcome::Red));
        // Only red runs in a row count.
        if outcome == Outcome::Green {
            self.progress.taken.remove(&red);
        }
        match self.stage().on.get(&outcome).cloned() {
            Some(Route::Always(target)) => self.go(target),
            Some(Route::InTurn(targets)) => {
                let times = self.progress.taken.remove(&taken).unwrap_or(0);
                match targets.get(times) {
                    Some(target) => {
                        self.progress.taken.insert(taken, times + 1);
                        self.go(*target);
                    }
                    None => self.stop(
                        Why::Exhausted,
                        &format!("{taken} ×{}", times + 1),
                        Some(targets[0]),
                    ),
                }
            }
            None if outcome == Outcome::Deny => self.stop(Why::Denied, "", None),
            None => self.stop(
                Why::Exhausted,
                &taken,
                self.progress
                    .last_work
                    .or(self.progress.last_turn)
                    .map(Target::Stage),
            ),
        }
    }

    pub(super) fn stop(&mut self, why: Why, detail: &str, way_out: Option<Target>) {
        (self.block, self.progress.way_out) = (Some(why.because(detail)), way_out);
    }

    pub(super) fn go(&mut self, target: Target) {
        self.context += 1;
        let Target::Stage(index) = target else {
            return self.finish();
        };
        let stage = &self.workflow.stages[index];
        if stage.when.as_ref().is_some_and(|fact| !self.holds(fact))
            || stage.unless.as_ref().is_some_and(|fact| self.holds(fact))
        {
            return self.go(self.workflow.after(index));
        }
        self.enter(index);
    }

    pub(super) fn enter(&mut self, index: usize) {
        (self.progress.stage, self.progress.phase) = (index, Phase::Stage);
        if !self.pass_gate() {
            return;
        }
        let is_last_word = self
            .workflow
            .stages
            .get(index + 1)
            .is_some_and(|next| next.act == Act::Publish);
        match &self.stage().act {
            Act::Ask(_) if is_last_word && !self.outputs.unmerged.is_empty() => self.finish(),
            Act::Publish if self.progress.has_unread || !self.outputs.unmerged.is_empty() => {
                self.finish()
            }
            Act::Ask(question) => {
                self.progress.phase = Phase::Consent(Question::Stage(question.clone()))
            }
            Act::Merge if self.undoes.is_none() => self.gate(),
            _ => {}
        }
    }

    fn go_back(&mut self, index: usize) {
        self.context += 1;
        self.enter(index);
    }

    fn finish(&mut self) {
        match self.progress.last_turn.filter(|_| self.progress.has_unread) {
            _ if self.work.change.is_some() => self.unproven(),
            Some(reader) => self.go_back(reader),
            None if !self.outputs.unmerged.is_empty() => {
                self.progress.phase =
                    Phase::Ended(Ending::Incomplete(self.outputs.unmerged.clone()))
            }
            None => self.progress.phase = Phase::Ended(Ending::Delivered),
        }
    }

    fn unproven(&mut self) {
        self.stop(
            Why::Unproven,
            "",
            self.progress.last_work.map(Target::Stage),
        );
    }

    /// Leaves the phase as it is only if the commit may now be merged.
    fn gate(&mut self) {
        if let Some(reader) = self.progress.last_turn.filter(|_| self.progress.has_unread) {
            return self.go_back(reader);
        }
        let is_reviewed = self.work.proof.signatures > 0
            && !self.work.findings.iter().any(|finding| finding.blocks());
        let Some(verified) = self
            .work
            .proof
            .verification
            .as_ref()
            .filter(|it| is_reviewed && first_red(&it.checks).is_none())
        else {
            return self.unproven();
        };
        let (is_untested, merge, concerns) =
            (verified.checks.is_empty(), verified.merge, self.concerns());
        match self
            .progress
            .last_review
            .filter(|_| self.is_high_risk() && self.work.proof.signatures < 2)
        {
            Some(review) => self.go_back(review),
            None if is_untested => self.progress.phase = Phase::Ended(Ending::Unverified),
            None if merge == Merge::Branch => self.progress.phase = Phase::Ended(Ending::OnBranch),
            None if !concerns.is_empty() && !self.work.proof.is_approved => {
                self.progress.phase = Phase::Consent(Question::Merge(concerns))
            }
            None => {}
        }
    }
}
