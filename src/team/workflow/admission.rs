//! The rules that a submission must keep. Each refusal is written for the bot, and says how to do
//! better.

use std::path::{Component, Path};

use super::*;
use crate::config::glob;

const LARGEST_SUBMISSION: usize = 48_000;
const LONGEST_DOCUMENT: usize = 20_000;
const MAX_FIXES: usize = 10;
const MAX_FLAWS: usize = 20;
const MAX_CASES: usize = 10;
const FEWEST_CASES: usize = 2;

type Admitted = Result<(), String>;

fn require(holds: bool, otherwise: impl Into<String>) -> Admitted {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

fn filled<'a>(fields: impl IntoIterator<Item = (&'a str, &'a String)>) -> Admitted {
    fields.into_iter().try_for_each(|(name, text)| {
        require(
            !text.trim().is_empty(),
            format!("`{name}` must not be empty."),
        )
    })
}

impl Run {
    pub(super) fn admit(&self, by: &BotId, turn: &Turn, submission: &Submission) -> Admitted {
        let size = serde_json::to_string(submission).map_or(usize::MAX, |json| json.len());
        require(
            size <= LARGEST_SUBMISSION,
            "The submission is over 48 kB. Shorten it.",
        )?;
        require(
            !self.bars(by, turn.form),
            "You wrote some of this work, so you cannot review it.",
        )?;
        match (turn.form, submission) {
            (Form::Order, Submission::Order(order)) => self.admit_order(order),
            (Form::Design, Submission::Design(Design { summary, files, .. })) => {
                filled([("summary", summary)])?;
                let are_sound = !files.is_empty()
                    && files
                        .iter()
                        .all(|file| !file.is_empty() && glob(file).is_some());
                require(
                    are_sound,
                    "List in `files` the paths or globs that the work may touch.",
                )
            }
            (Form::Work, Submission::Work(work, _)) => {
                filled([("summary", &work.summary)])?;
                self.admit_arguments(&work.rebuttals)?;
                let upheld =
                    self.work.findings.iter().find(|it| {
                        it.is_upheld && work.rebuttals.iter().any(|said| it.is(&said.id))
                    });
                upheld.map_or(Ok(()), |finding| {
                    Err(format!("A ruling has upheld {}. Fix it.", finding.id))
                })
            }
            (
                Form::Work,
                Submission::Objection(Objection {
                    problem,
                    evidence,
                    risk,
                    alternative,
                }),
            ) => {
                require(
                    self.may_object(),
                    "An objection comes once, before any work. Use a rebuttal, or task_block.",
                )?;
                filled([
                    ("problem", problem),
                    ("evidence", evidence),
                    ("risk", risk),
                    ("alternative", alternative),
                ])
            }
            (Form::Review, Submission::Review(review)) => {
                self.admit_review(review, by.person().is_some())
            }
            (Form::Ruling, Submission::Ruling(ruling)) => self.admit_ruling(ruling),
            (Form::Decision, Submission::Ruling(ruling)) => {
                require(
                    ruling.dismiss.is_empty(),
                    "This stage cannot dismiss findings.",
                )?;
                filled([("reason", &ruling.reason)])
            }
            (
                Form::Result,
                Submission::Result(Completion {
                    summary, artifacts, ..
                }),
            ) => {
                filled([("summary", summary)])?;
                let lacking = turn
                    .artifact
                    .as_ref()
                    .filter(|name| !artifacts.contains(name) && by.person().is_none());
                lacking.map_or(Ok(()), |name| {
                    Err(format!("Write {name}, and list it in `artifacts`."))
                })
            }
            _ => Err("That is not this stage's submission.".into()),
        }
    }

    pub(super) fn admit_enclosure(
        &self,
        by: &BotId,
        turn: &Turn,
        submission: &Submission,
        enclosure: &Enclosure,
    ) -> Admitted {
        let Enclosure {
            document,
            next,
            fixes,
            ..
        } = enclosure;
        let decision = if let Submission::Ruling(ruling) = submission {
            Some(ruling.decision)
        } else {
            None
        };
        let passes_on =
            !matches!(submission, Submission::Objection(_)) && decision != Some(Decision::Escalate);
        let size = serde_json::to_string(&(next, fixes)).map_or(usize::MAX, |json| json.len());
        require(
            size <= LARGEST_SUBMISSION,
            "The submission is over 48 kB. Shorten it.",
        )?;

        let is_whole = |it: &HandOff| {
            !it.target.trim().is_empty() && !it.address.is_empty() && !it.task.trim().is_empty()
        };
        require(
            next.as_ref().map_or(
                !(turn.hand_off && passes_on && by.person().is_none()),
                is_whole,
            ),
            "A hand-off needs a target, an address (paths that exist) and a task. Give all three \
             in `next`.",
        )?;
        let length = document
            .as_ref()
            .map_or(0, |text| text.trim().chars().count());
        match &self.stage().document {
            Some(name) => require(
                length <= LONGEST_DOCUMENT && (length > 0 || !passes_on && document.is_none()),
                format!(
                    "Give the whole {name} in `document`, in at most {LONGEST_DOCUMENT} \
                     characters."
                ),
            )?,
            None => require(length == 0, "This stage writes no document.")?,
        }

        require(
            fixes.len() <= if turn.lists_fixes { MAX_FIXES } else { 0 },
            "That is more fixes than this stage can list.",
        )?;
        filled(
            fixes
                .iter()
                .flat_map(|flaw| [("title", &flaw.title), ("evidence", &flaw.evidence)]),
        )?;
        let needs_fixing = fixes.iter().any(|flaw| flaw.severity <= Severity::P2);
        require(
            !turn.lists_fixes || needs_fixing == (decision == Some(Decision::Rework)),
            "`rework` needs a fix of P0 to P2 in `fixes`, and such a fix needs `rework`.",
        )
    }

    fn admit_order(&self, order: &Order) -> Admitted {
        filled([("title", &order.title), ("goal", &order.goal)])?;
        require(
            !order.acceptance.is_empty(),
            "Give at least one acceptance criterion.",
        )?;
        filled(
            order
                .acceptance
                .iter()
                .map(|criterion| ("acceptance", criterion)),
        )?;
        if order.subtasks.is_empty() {
            return Ok(());
        }
        let splits = self
            .workflow
            .stages
            .iter()
            .any(|stage| matches!(stage.act, Act::Parallel(Parts::Subtasks, _)));
        require(splits, "This workflow has no subtasks. Leave them out.")?;
        require(
            Branch::are_sound(&order.branches()),
            "Give up to 10 subtasks, each with a request, and name only earlier ones in `after`.",
        )
    }

    fn admit_arguments(&self, arguments: &[Argument]) -> Admitted {
        arguments.iter().try_for_each(|Argument { id, evidence }| {
            self.is_open(id).and(filled([("evidence", evidence)]))
        })
    }

    fn is_open(&self, id: &str) -> Admitted {
        let open = || {
            self.work
                .findings
                .iter()
                .filter(|finding| finding.is_open())
        };
        let ids: Vec<_> = open().map(|finding| finding.id.as_str()).collect();
        require(
            open().any(|finding| finding.is(id)),
            format!(
                "{id} is no open finding. The open ones: [{}].",
                ids.join(", ")
            ),
        )
    }

    fn none_blocks_but<'a>(
        &self,
        closed: impl Iterator<Item = &'a String> + Clone,
        fix: &str,
    ) -> Admitted {
        let blocking = self
            .work
            .findings
            .iter()
            .filter(|finding| finding.blocks() && !closed.clone().any(|id| finding.is(id)));
        let ids: Vec<_> = blocking
            .map(|finding| format!("{} ({:?})", finding.id, finding.flaw.severity))
            .collect();
        require(
            ids.is_empty(),
            format!("Still open: {}. {fix}", ids.join(", ")),
        )
    }

    fn admit_review(&self, review: &Review, is_a_persons: bool) -> Admitted {
        let Review {
            verdict,
            findings,
            falsification: cases,
            resolved,
            ..
        } = review;
        filled([
            ("normal", &review.normal),
            ("abnormal", &review.abnormal),
            ("extreme", &review.extreme),
        ])?;
        let is_bounded = findings.len() <= MAX_FLAWS && cases.len() <= MAX_CASES;
        require(
            is_bounded,
            format!("Give at most {MAX_FLAWS} findings and {MAX_CASES} cases, the worst first."),
        )?;
        filled(
            findings
                .iter()
                .flat_map(|flaw| [("title", &flaw.title), ("evidence", &flaw.evidence)]),
        )?;
        filled(
            cases
                .iter()
                .flat_map(|case| [("case", &case.case), ("command", &case.command)]),
        )?;
        let is_plain = |part: Component| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
        let is_inside = |file: &CaseFile| {
            !file.path.is_empty() && Path::new(&file.path).components().all(is_plain)
        };
        require(
            cases.iter().flat_map(|case| &case.files).all(is_inside),
            "A case's files need plain relative paths, like tests/attack.sh.",
        )?;
        resolved.iter().try_for_each(|id| self.is_open(id))?;

        let worst = findings.iter().map(|flaw| flaw.severity).min();
        if *verdict == Verdict::Fail {
            let remains = |it: &Finding| it.needs_a_fix() && !resolved.iter().any(|id| it.is(id));
            let has_ground = worst.is_some_and(|worst| worst <= Severity::P2)
                || self.work.findings.iter().any(remains);
            return require(
                has_ground,
                "`fail` needs an open finding of P0 to P2. P3 and P4 never block.",
            );
        }
        require(
            worst.is_none_or(|worst| worst > Severity::P1),
            "A review with a P0 or P1 finding is a `fail`.",
        )?;
        self.none_blocks_but(
            resolved.iter(),
            "List what is really fixed in `resolved`, or give `fail`.",
        )?;
        let attacks: BTreeSet<_> = cases.iter().filter_map(attack).collect();
        require(
            attacks.len() >= FEWEST_CASES || is_a_persons,
            "`pass` needs two or more different falsification cases, each a command that could \
             fail.",
        )
    }

    fn admit_ruling(&self, ruling: &Ruling) -> Admitted {
        filled([("reason", &ruling.reason)])?;
        self.admit_arguments(&ruling.dismiss)?;
        if ruling.decision != Decision::Accept {
            return Ok(());
        }
        require(
            ruling
                .amend
                .as_ref()
                .is_none_or(|text| text.trim().is_empty()),
            "An amendment needs `rework`.",
        )?;
        let is_green = self
            .work
            .proof
            .verification
            .as_ref()
            .is_some_and(|it| first_red(&it.checks).is_none());
        require(
            is_green && !self.work.proof.reviews.is_empty(),
            "This commit has no green run and review, so it cannot be accepted.",
        )?;
        let dismissed = ruling.dismiss.iter().map(|argument| &argument.id);
        self.none_blocks_but(
            dismissed,
            "Choose `rework` or `escalate`, or dismiss with evidence what is wrong.",
        )
    }
}

/// What tells a case from another, or `None` if it plainly cannot fail.
fn attack(case: &Case) -> Option<(Vec<&str>, Vec<&str>)> {
    let words: Vec<_> = case
        .command
        .split_whitespace()
        .take_while(|word| !word.starts_with('#'))
        .collect();
    let is_simple = !case.command.contains(['|', '&', ';', '\n']);
    let is_idle = matches!(
        words[..],
        [] | ["true" | ":" | "echo" | "printf" | "exit", ..]
    ) && is_simple;
    let is_excused = matches!(words[..], [.., "||", "true" | ":"]);
    (!is_idle && !is_excused).then(|| {
        (
            words,
            case.files
                .iter()
                .map(|file| file.content.as_str())
                .collect(),
        )
    })
}
