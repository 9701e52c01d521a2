//! Takes `/submit` from a person who holds a stage.
//!
//! The person answers in plain text, which becomes the submission that a bot would have made.

use super::request::title_of;
use super::{BoardTransaction, Result};
use crate::base::secret::redact;
use crate::chat::Person;
use crate::config::TaskId;
use crate::config::workflow::{BotStage, SubmissionKind};
use crate::team::board::error::TaskRefusal;
use crate::team::board::task::{BoardStatus, HandedIn, Task};
use crate::team::workflow::{
    Argument, Decision, Design, Event, Flaw, Order, Review, Ruling, Severity, StageResult, Step,
    Submission, SubmissionExtras, Verdict, is_draft_marker,
};

const MAX_SUBMISSION_CHARS: usize = 16_000;
const ACCEPTING_WORDS: [&str; 6] = ["accept", "pass", "yes", "通过", "接受", "同意"];
const REJECTING_WORDS: [&str; 6] = ["rework", "fail", "no", "不通过", "返工", "驳回"];

impl BoardTransaction<'_, '_> {
    pub async fn submit(&mut self, id: TaskId, person: &Person, text: &str) -> Result<()> {
        let mut task = self.task(id).await?;
        let BoardStatus::AwaitingPerson { holder, .. } = task.status.clone() else {
            return Err(TaskRefusal::NotYours(id).into());
        };
        let Step::BotStage(stage) = task.run.step() else {
            return Err(TaskRefusal::NotYours(id).into());
        };
        let mut person_ids = std::iter::once(&person.id).chain(&person.local_id);
        if !person_ids.any(|person_id| holder.as_person() == Some(person_id)) {
            return Err(TaskRefusal::NotYours(id).into());
        }
        let text = redact(text.trim());
        if !(1..=MAX_SUBMISSION_CHARS).contains(&text.chars().count()) {
            return Err(TaskRefusal::Length(MAX_SUBMISSION_CHARS).into());
        }

        let name = person.name.clone().unwrap_or_else(|| person.id.to_string());
        let mut extras = SubmissionExtras {
            person: Some(name),
            document: extended_document(&task, &text),
            ..SubmissionExtras::default()
        };
        if let Some(submission) = parse_submission(&task, stage, &text, &mut extras)? {
            let event = Event::Submitted(holder, submission.into(), extras.into());
            return self.apply_and_put(task, event);
        }

        task.current_stage.handed_in = Some(Box::new(HandedIn {
            person: holder,
            summary: text.into(),
            extras,
        }));
        task.status = BoardStatus::Ready;
        self.put(task);
        Ok(())
    }
}

/// The stage's document with `text` added at its end, and without the lines that mark it as a
/// draft. `None` if the stage writes no document.
fn extended_document(task: &Task, text: &str) -> Option<String> {
    let name = task.run.stage().document.as_ref()?;
    let mut lines = Vec::new();
    if let Some(document) = task.run.outputs.documents.texts.get(name) {
        lines.extend(document.lines().filter(|line| !is_draft_marker(line)));
    }
    lines.extend(["", text]);
    Some(lines.join("\n"))
}

/// `None` for work, which a worker has to fetch from the task's branch first.
fn parse_submission(
    task: &Task,
    stage: &BotStage,
    text: &str,
    extras: &mut SubmissionExtras,
) -> Result<Option<Submission>, TaskRefusal> {
    let submission = match stage.submission_kind {
        SubmissionKind::Work => return Ok(None),
        SubmissionKind::Order => Submission::Order(parse_order(text)),
        SubmissionKind::Design => Submission::Design(Design {
            summary: text.into(),
            files: vec!["**".into()],
            ..Design::default()
        }),
        SubmissionKind::Result => Submission::Result(StageResult {
            summary: text.into(),
            ..StageResult::default()
        }),
        SubmissionKind::Review => {
            let judgement = Judgement::parse(text).ok_or(TaskRefusal::NoVerdict(task.id))?;
            Submission::Review(judgement.into_review(task))
        }
        SubmissionKind::Ruling | SubmissionKind::Decision => {
            let judgement = Judgement::parse(text).ok_or(TaskRefusal::NoVerdict(task.id))?;
            if stage.lists_fixes && !judgement.accepts {
                extras.fixes.push(judgement.to_flaw());
            }
            Submission::Ruling(judgement.into_ruling(task, stage.submission_kind))
        }
    };
    Ok(Some(submission))
}

/// The items of a list in `text` are the acceptance criteria. Without one, the whole text is.
fn parse_order(text: &str) -> Order {
    let mut acceptance: Vec<_> = text
        .lines()
        .filter_map(|line| line.trim().strip_prefix("- "))
        .map(String::from)
        .collect();
    if acceptance.is_empty() {
        acceptance.push(text.into());
    }
    Order {
        title: title_of(text),
        goal: text.into(),
        acceptance,
        ..Order::default()
    }
}

/// A person's yes or no to the work, such as "rework it loses the draft".
struct Judgement {
    accepts: bool,
    reason: String,
}

impl Judgement {
    /// `None` if the first word says neither yes nor no.
    fn parse(text: &str) -> Option<Self> {
        let (first_word, rest) = text
            .split_once(|c: char| c.is_whitespace() || ",，:：。.".contains(c))
            .unwrap_or((text, ""));
        let first_word = first_word.to_lowercase();
        let accepts = ACCEPTING_WORDS.contains(&first_word.as_str());
        if !accepts && !REJECTING_WORDS.contains(&first_word.as_str()) {
            return None;
        }

        let rest = rest.trim();
        let reason = if rest.is_empty() { text } else { rest };
        Some(Self {
            accepts,
            reason: reason.into(),
        })
    }

    fn to_flaw(&self) -> Flaw {
        Flaw {
            proven_by: None,
            path: None,
            line: None,
            severity: Severity::P1,
            title: title_of(&self.reason),
            evidence: self.reason.clone(),
        }
    }

    /// A pass resolves every finding that needs a fix, and a fail adds one.
    fn into_review(self, task: &Task) -> Review {
        let mut review = Review {
            verdict: Verdict::Pass,
            findings: Vec::new(),
            resolved: Vec::new(),
            falsification: Vec::new(),
            normal: self.reason.clone(),
            abnormal: "–".into(),
            extreme: "–".into(),
            fix_myself: false,
        };
        if self.accepts {
            let findings = task.run.work.findings.iter();
            let unfixed = findings.filter(|finding| finding.needs_fix());
            review.resolved = unfixed.map(|finding| finding.id.clone()).collect();
        } else {
            review.verdict = Verdict::Fail;
            review.findings.push(self.to_flaw());
        }
        review
    }

    /// To accept in a ruling stage dismisses every finding that would prevent the merge.
    fn into_ruling(self, task: &Task, kind: SubmissionKind) -> Ruling {
        let mut dismiss = Vec::new();
        if self.accepts && kind == SubmissionKind::Ruling {
            for finding in &task.run.work.findings {
                if finding.is_blocking() {
                    dismiss.push(Argument {
                        id: finding.id.clone(),
                        evidence: self.reason.clone(),
                    });
                }
            }
        }
        let decision = if self.accepts {
            Decision::Accept
        } else {
            Decision::Rework
        };
        Ruling {
            decision,
            reason: self.reason,
            dismiss,
            amend: None,
            fix_myself: false,
        }
    }
}
