//! What each event changes.

use super::*;
use crate::base::text::{ends, head};

const LONGEST_EVIDENCE: usize = 3000;
const LONGEST_NOTE: usize = 600;
const UNTIMELY: &str = "The task has moved on, so this no longer applies.";

impl Phase {
    fn after_landing(landing: Landing, deploys: bool) -> Self {
        if deploys {
            Self::Deploy {
                landing,
                has_begun: false,
            }
        } else {
            Self::Ended(Ending::Merged {
                landing,
                deploy: None,
            })
        }
    }
}

impl Run {
    /// An error changes nothing.
    pub fn apply(&mut self, event: Event) -> Result<(), String> {
        // These are stored in the middle of a step, which goes on.
        let mut has_moved = !matches!(
            event,
            Event::Landing(_) | Event::NotLanded | Event::Deploying
        );
        match (event, self.step(), self.progress.phase.clone()) {
            (Event::Prepared(base), Step::Prepare, _) => {
                self.work.base = Some(base);
                self.go(Target::Stage(0));
            }
            (Event::Submitted(by, submission, enclosure), Step::Turn(turn), _) => {
                self.admit(&by, turn, &submission)?;
                self.admit_enclosure(&by, turn, &submission, &enclosure)?;
                let mut next = self.clone();
                next.file(&submission, *enclosure);
                next.take(by, *submission);
                // The author can mend it at once, so no person is troubled.
                if let Some(block) = next.block.as_ref().filter(|it| {
                    it.why == Why::Gate
                        && next.progress.way_out == Some(Target::Stage(self.progress.stage))
                }) {
                    return Err(format!(
                        "The gate {}. A final document has no line `Status: draft`.",
                        block.detail
                    ));
                }
                *self = next;
            }
            (Event::Debated(_, summary), Step::Debate(_), _) => self.take_result(Completion {
                summary,
                ..Completion::default()
            }),
            (Event::Recorded(text), Step::Record(_), _) => {
                self.outputs
                    .papers
                    .documents
                    .extend(self.stage().document.clone().map(|name| (name, text)));
                self.follow(Outcome::Done);
            }
            (Event::Verified(verification), Step::Verify, _) => {
                self.work.setback = first_red(&verification.checks).cloned().map(Setback::Red);
                self.work.proof.verification = Some(verification);
                self.follow(if self.work.setback.is_some() {
                    Outcome::Red
                } else {
                    Outcome::Green
                });
            }
            (Event::CasesRan(checks), Step::Cases(cases), Phase::Cases(by, review))
                if checks.len() == cases.len() =>
            {
                self.close_review(by, review, cases.into_iter().zip(checks).collect());
            }
            (Event::Answered { allowed, .. }, Step::Ask(_), Phase::Consent(question)) => {
                self.answer(&question, allowed)
            }
            (Event::ChildrenDone { unmerged }, Step::Spawn(_), _) => {
                if matches!(self.stage().act, Act::Parallel(Parts::Fixes, _)) {
                    let closure = if unmerged.is_empty() {
                        Closure::Resolved
                    } else {
                        Closure::Deferred
                    };
                    self.work
                        .findings
                        .iter_mut()
                        .filter(|it| it.needs_a_fix())
                        .for_each(|it| it.closed = Some(closure.clone()));
                    self.work.setback = None;
                }
                let missing: String = unmerged.iter().map(|id| format!("#{id} ")).collect();
                self.outputs.unmerged.extend(unmerged);
                // They were given each amendment.
                self.progress.has_unread = false;
                self.follow(Outcome::Done);
                // Later stages would judge the project as if the work were in it.
                let is_judged = self.workflow.stages[self.progress.stage..]
                    .iter()
                    .any(|it| it.turn().is_some_and(|turn| turn.checkout));
                if !missing.is_empty()
                    && is_judged
                    && self.block.is_none()
                    && self.ending().is_none()
                {
                    self.stop(Why::Dependency, &missing, None);
                }
            }
            (
                Event::Returned {
                    base,
                    commit,
                    setback,
                },
                Step::Merge(None),
                _,
            ) => {
                self.work
                    .base
                    .iter_mut()
                    .for_each(|old| (old.commit, old.red) = (base.clone(), None));
                self.work
                    .change
                    .iter_mut()
                    .for_each(|change| change.commit.clone_from(&commit));
                let outcome = if matches!(setback, Setback::Conflict(_)) {
                    Outcome::Conflict
                } else {
                    Outcome::Red
                };
                (self.work.proof, self.work.setback) = (Proof::default(), Some(setback));
                self.void_verdicts();
                self.follow(outcome);
            }
            (Event::Landing(landing), Step::Merge(None), _) if self.may_land(&landing) => {
                self.progress.phase = Phase::Landing(landing)
            }
            (Event::NotLanded, Step::Merge(Some(_)), _) => self.progress.phase = Phase::Stage,
            (Event::Landed { deploys }, Step::Merge(_), Phase::Landing(landing)) => {
                self.sign(Outcome::Done);
                self.progress.phase = Phase::after_landing(landing, deploys);
            }
            (Event::FoundMerged { landing, deploys }, ..)
                if self.block.is_none() && !self.is_past_recall() =>
            {
                self.progress.phase = Phase::after_landing(landing, deploys);
            }
            (Event::Held(policy), Step::Merge(None), _) => self.take_policy(policy),
            (Event::NothingToMerge, Step::Merge(None), _) => {
                self.progress.phase = Phase::Ended(Ending::Delivered)
            }
            (
                Event::Deploying,
                Step::Deploy {
                    has_begun: false, ..
                },
                Phase::Deploy { landing, .. },
            ) => {
                self.progress.phase = Phase::Deploy {
                    landing,
                    has_begun: true,
                };
            }
            (Event::Deployed(deploy), Step::Deploy { .. }, Phase::Deploy { landing, .. }) => {
                self.progress.phase = Phase::Ended(Ending::Merged {
                    landing,
                    deploy: Some(deploy),
                });
            }
            (Event::Deploying, Step::Deploy { .. }, Phase::Stage) => {
                self.progress.phase = Phase::Publishing
            }
            (Event::Deployed(deploy), Step::Deploy { .. }, _) => self.take_publication(deploy),
            (Event::Refreshed, Step::Turn(_), _) => self.context += 1,
            (Event::Amended, ..) if !self.is_past_recall() => {
                self.progress.has_unread = true;
                has_moved = self.block.is_none() && self.is_at_the_gate();
                if has_moved {
                    self.enter(self.progress.stage);
                }
            }
            (Event::Blocked(block), step, _) if !matches!(step, Step::Rest) => {
                self.block = Some(block)
            }
            (Event::Unblocked { afresh }, ..) if self.block.is_some() => self.unblock(afresh),
            _ => return Err(UNTIMELY.into()),
        }
        self.moves += u32::from(has_moved);
        Ok(())
    }

    fn take_publication(&mut self, deploy: Deploy) {
        // Going on asks a lead again.
        let asking = Some(Target::Stage(self.progress.stage.saturating_sub(1)));
        (self.progress.phase, self.outputs.published) = (Phase::Stage, Some(deploy.clone()));
        match deploy {
            Deploy::Ran(check) if !check.is_green() => {
                self.stop(Why::NotPublished, &check.output, asking)
            }
            Deploy::Unknown => self.stop(Why::NotPublished, "", asking),
            Deploy::Ran(_) | Deploy::Nothing => self.follow(Outcome::Done),
        }
    }

    fn file(
        &mut self,
        submission: &Submission,
        Enclosure {
            document,
            next,
            fixes,
            ..
        }: Enclosure,
    ) {
        let (index, stage) = (
            self.progress.stage,
            &self.workflow.stages[self.progress.stage],
        );
        self.outputs
            .papers
            .documents
            .extend(stage.document.clone().zip(document));
        self.outputs.papers.hand_off = next;
        if !self.workflow.documents.is_empty() {
            self.outputs
                .papers
                .notes
                .retain(|(earlier, ..)| *earlier != index);
            let note = |role: &String| (index, role.clone(), head(submission.gist(), LONGEST_NOTE));
            self.outputs
                .papers
                .notes
                .extend(stage.signers.iter().map(note));
        }
        fixes.into_iter().for_each(|flaw| self.raise(flaw, None));
    }

    fn is_at_the_gate(&self) -> bool {
        self.stage().act == Act::Merge
            && matches!(self.progress.phase, Phase::Stage | Phase::Consent(_))
    }

    fn may_land(&self, Landing { new, checks, .. }: &Landing) -> bool {
        (self.undoes.is_some() || !checks.is_empty())
            && checks
                .iter()
                .all(|check| check.is_green() && check.commit == *new)
    }

    fn unblock(&mut self, afresh: bool) {
        let reviser = match self.block.take().map(|block| block.why) {
            // Asking again would be pointless: the answer says what to do instead.
            Some(Why::Denied) if matches!(self.stage().act, Act::Ask(_)) => {
                self.progress.last_work.or(self.progress.last_turn)
            }
            // Without an answer the same check is run again, as after the limit was raised.
            Some(Why::OverLimit) => self.progress.last_work,
            _ => None,
        };
        let reviser = if self.progress.has_unread {
            reviser
        } else {
            None
        };
        self.context += u32::from(afresh);
        match self.progress.way_out.take().or(reviser.map(Target::Stage)) {
            Some(target) => self.go(target),
            None if matches!(self.progress.phase, Phase::Stage | Phase::Consent(_)) => {
                self.enter(self.progress.stage)
            }
            None => {}
        }
    }

    fn answer(&mut self, question: &Question, allowed: bool) {
        match (question, allowed) {
            (Question::Stage(_), true) => {
                self.plan.is_order_approved = self.plan.order.is_some();
                self.follow(Outcome::Allow);
            }
            (Question::Stage(_), false) => {
                self.work.setback = Some(Setback::Denied);
                self.follow(Outcome::Deny);
            }
            (Question::ChangeTests, true) => {
                self.plan.tests_may_change = true;
                self.follow(Outcome::Done);
            }
            (Question::Merge(_), true) => {
                self.work.proof.is_approved = true;
                self.enter(self.progress.stage);
            }
            (Question::ChangeTests | Question::Merge(_), false) => self.stop(Why::Denied, "", None),
        }
    }

    fn take(&mut self, by: BotId, submission: Submission) {
        (self.progress.has_unread, self.progress.last_turn) = (false, Some(self.progress.stage));
        match submission {
            Submission::Order(order) => {
                match self.plan.order.as_mut().filter(|_| {
                    self.plan.is_order_approved && self.plan.ordered_by != Some(self.progress.stage)
                }) {
                    // A later stage may split what was approved, and not change it.
                    Some(approved) => approved.subtasks = order.subtasks,
                    None => {
                        (
                            self.plan.order,
                            self.plan.ordered_by,
                            self.plan.is_order_approved,
                        ) = (Some(order), Some(self.progress.stage), false)
                    }
                }
                self.work
                    .setback
                    .take_if(|setback| matches!(setback, Setback::Denied));
                self.follow(Outcome::Done);
            }
            Submission::Design(design) => {
                // Consent covers the files that the lead saw.
                self.plan.tests_may_change &= self
                    .plan
                    .design
                    .as_ref()
                    .is_some_and(|old| old.files == design.files);
                let asks = design.changes_tests && !self.plan.tests_may_change;
                self.plan.design = Some(design);
                self.work
                    .setback
                    .take_if(|setback| matches!(setback, Setback::Outgrown));
                if asks {
                    self.progress.phase = Phase::Consent(Question::ChangeTests)
                } else {
                    self.follow(Outcome::Done)
                }
            }
            Submission::Work(work, change) => self.take_work(by, work, change),
            Submission::Objection(objection) => {
                self.plan.objection = Some(objection);
                self.follow(Outcome::Objected);
            }
            Submission::Review(review) => {
                (self.progress.last_review, self.progress.phase) =
                    (Some(self.progress.stage), Phase::Cases(by, review))
            }
            Submission::Ruling(ruling) => self.take_ruling(by, ruling),
            Submission::Result(result) => self.take_result(result),
        }
    }

    fn take_result(&mut self, result: Completion) {
        let stage = self.stage().name.clone();
        self.outputs
            .results
            .retain(|(earlier, _)| *earlier != stage);
        self.outputs.results.push((stage, result));
        self.work.setback = None;
        self.follow(Outcome::Done);
    }

    fn take_work(&mut self, by: BotId, work: Work, change: Change) {
        for Argument { id, evidence } in work.rebuttals {
            self.work
                .findings
                .iter_mut()
                .filter(|finding| finding.is(&id))
                .for_each(|it| it.rebuttal = Some(evidence.clone()));
        }
        let is_outgrown = self.holds("trivial") && change.needs_design;
        self.plan
            .order
            .iter_mut()
            .for_each(|order| order.trivial &= !is_outgrown);
        self.work.authors.insert(by);
        self.void_verdicts();
        (self.work.proof, self.work.change, self.progress.last_work) =
            (Proof::default(), Some(change), Some(self.progress.stage));
        self.work.setback = is_outgrown.then_some(Setback::Outgrown);
        self.follow(if is_outgrown {
            Outcome::Outgrown
        } else {
            Outcome::Done
        });
    }

    fn close_review(&mut self, by: BotId, review: Review, cases: Vec<(Case, Check)>) {
        let mut failed: Vec<_> = cases
            .iter()
            .filter(|(_, check)| !check.is_green())
            .collect();
        for finding in self
            .work
            .findings
            .iter_mut()
            .filter(|it| review.resolved.iter().any(|id| it.is(id)))
        {
            if !failed
                .iter()
                .any(|(case, _)| finding.case.as_ref() == Some(case))
            {
                finding.closed = Some(Closure::Resolved);
            } else if finding.is_disputed() {
                // Both hold that the case is wrong. They may be right, and a lead will be asked.
                finding.closed = finding.rebuttal.clone().map(Closure::Dismissed);
                failed.retain(|(case, _)| finding.case.as_ref() != Some(case));
            }
        }
        let known = self.work.findings.len();
        review
            .findings
            .iter()
            .for_each(|flaw| self.raise(flaw.clone(), None));
        for (case, check) in &failed {
            if !self
                .work
                .findings
                .iter()
                .any(|finding| finding.is_open() && finding.case.as_ref() == Some(case))
            {
                let flaw = Flaw {
                    severity: Severity::P1,
                    title: case.case.clone(),
                    evidence: ends(&check.output, LONGEST_EVIDENCE),
                };
                self.raise(flaw, Some(case.clone()));
            }
        }
        let passed = review.verdict == Verdict::Pass && failed.is_empty();
        let fixes_itself = review.fix_myself && self.stage().on.contains_key(&Outcome::Fix);
        let raised = self.work.findings[known..]
            .iter()
            .map(|finding| finding.id.clone())
            .collect();
        let Proof {
            reviews,
            signatures,
            accepted_by,
            ..
        } = &mut self.work.proof;
        reviews.drain(..reviews.len().saturating_sub(1));
        reviews.push(Reviewed {
            by,
            review,
            cases,
            passed,
            raised,
        });
        (*signatures, *accepted_by) = (
            if passed {
                signatures.saturating_add(1)
            } else {
                0
            },
            None,
        );

        self.progress.phase = Phase::Stage;
        match passed {
            true if self.is_high_risk() && self.work.proof.signatures < 2 => self.context += 1,
            true => self.follow(Outcome::Pass),
            false
                if self
                    .work
                    .findings
                    .iter()
                    .any(|it| it.needs_a_fix() && it.is_disputed()) =>
            {
                self.follow(Outcome::Disputed)
            }
            false => self.follow(if fixes_itself {
                Outcome::Fix
            } else {
                Outcome::Fail
            }),
        }
    }

    fn raise(&mut self, flaw: Flaw, case: Option<Case>) {
        let id = format!("F{}", self.work.findings.len() + 1);
        self.work.findings.push(Finding {
            id,
            flaw,
            case,
            rebuttal: None,
            is_upheld: false,
            closed: None,
        });
    }

    fn take_ruling(&mut self, by: BotId, ruling: Ruling) {
        let is_on_the_commit = self.stage().form() == Some(Form::Ruling);
        for finding in self
            .work
            .findings
            .iter_mut()
            .filter(|finding| finding.is_open() && is_on_the_commit)
        {
            match (
                ruling
                    .dismiss
                    .iter()
                    .find(|argument| finding.is(&argument.id)),
                ruling.decision,
            ) {
                (Some(argument), _) => {
                    finding.closed = Some(Closure::Dismissed(argument.evidence.clone()))
                }
                (None, Decision::Accept) => finding.closed = Some(Closure::Deferred),
                (None, Decision::Rework) => finding.is_upheld = finding.rebuttal.is_some(),
                (None, Decision::Escalate) => {}
            }
        }
        self.plan
            .amendments
            .extend(ruling.amend.clone().filter(|text| !text.trim().is_empty()));
        self.work.setback =
            (ruling.decision == Decision::Rework).then(|| Setback::Rework(ruling.reason.clone()));
        self.work.ruling = Some(ruling.clone());
        match ruling.decision {
            Decision::Accept => {
                if is_on_the_commit {
                    (self.work.proof.signatures, self.work.proof.accepted_by) =
                        (self.work.proof.signatures.max(1), Some(by));
                }
                self.follow(Outcome::Accept);
            }
            Decision::Rework => self.follow(if ruling.fix_myself {
                Outcome::Fix
            } else {
                Outcome::Rework
            }),
            Decision::Escalate => self.stop(Why::Escalated, &ruling.reason, None),
        }
    }
}
