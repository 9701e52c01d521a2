//! A stage that a person holds. They answer in words, which become the submission that a bot would
//! have made.

use super::{BoardTransaction, Result, TaskRefusal};
use crate::base::secret::redact;
use crate::chat::Person;
use crate::config::workflow::{BotStage, SubmissionKind};
use crate::config::{Actor, TaskId};
use crate::team::board::task::{Status, Task};
use crate::team::workflow::{
    Completion, Decision, Design, Event, Flaw, Order, Review, Ruling, Severity, Step, Submission,
    SubmissionExtras, Verdict, is_draft_marker,
};

const LONGEST_WORDS: usize = 16_000;
const YES: [&str; 6] = ["accept", "pass", "yes", "通过", "接受", "同意"];
const NO: [&str; 6] = ["rework", "fail", "no", "不通过", "返工", "驳回"];

impl BoardTransaction<'_, '_> {
    pub async fn submit(&mut self, id: TaskId, person: &Person, words: &str) -> Result<()> {
        let (mut task, words) = (self.task(id).await?, redact(words.trim()));
        let (Status::Awaiting { holder, .. }, Step::Turn(turn)) =
            (task.status.clone(), task.run.step())
        else {
            return Err(TaskRefusal::NotYours(id).into());
        };
        let mut ids = std::iter::once(&person.id).chain(&person.local_id);
        if !ids.any(|id| holder == Actor::Person(id.clone())) {
            return Err(TaskRefusal::NotYours(id).into());
        }
        if !(1..=LONGEST_WORDS).contains(&words.chars().count()) {
            return Err(TaskRefusal::Length(LONGEST_WORDS).into());
        }
        let name = person.name.clone().unwrap_or_else(|| person.id.to_string());
        let mut enclosure = SubmissionExtras {
            person: Some(name),
            document: document(&task, &words),
            ..SubmissionExtras::default()
        };
        match read(&task, turn, &words, &mut enclosure)? {
            Some(submission) => self.apply_to(
                &mut task,
                Event::Submitted(holder, submission.into(), enclosure.into()),
            )?,
            None => {
                (task.current_stage.handed_in, task.status) = (
                    Some(Box::new((holder, words.into(), enclosure))),
                    Status::Ready,
                )
            }
        }
        self.put(task);
        Ok(())
    }
}

/// Work that waits on the task's branch for the gateway to look at it.
pub type HandedIn = (Actor, String, SubmissionExtras);

/// Their words go below what the document says already, and end its time as a draft.
fn document(task: &Task, words: &str) -> Option<String> {
    let before = task
        .run
        .outputs
        .documents
        .texts
        .get(task.run.stage().document.as_ref()?);
    let kept = before
        .into_iter()
        .flat_map(|text| text.lines())
        .filter(|line| !is_draft_marker(line));
    Some(kept.chain(["", words]).collect::<Vec<_>>().join("\n"))
}

/// `None` for work, which has to be fetched from git first.
fn read(
    task: &Task,
    turn: &BotStage,
    words: &str,
    enclosure: &mut SubmissionExtras,
) -> Result<Option<Submission>, TaskRefusal> {
    let (summary, title) = (words.to_owned(), super::title_of(words));
    let verdict = || {
        let (first, rest) = words
            .split_once(|c: char| c.is_whitespace() || ",，:：。.".contains(c))
            .unwrap_or((words, ""));
        let is_good = [(YES, true), (NO, false)]
            .into_iter()
            .find(|(all, _)| all.contains(&&*first.to_lowercase()));
        let reason = Some(rest.trim())
            .filter(|rest| !rest.is_empty())
            .unwrap_or(words)
            .to_owned();
        let flaw = Flaw {
            severity: Severity::P1,
            title: super::title_of(&reason),
            evidence: reason.clone(),
        };
        is_good
            .map(|(_, is_good)| (is_good, reason, flaw))
            .ok_or(TaskRefusal::NoVerdict(task.id))
    };
    Ok(Some(match turn.submission_kind {
        SubmissionKind::Work => return Ok(None),
        SubmissionKind::Order => {
            let listed: Vec<_> = words
                .lines()
                .filter_map(|line| line.trim().strip_prefix("- "))
                .map(String::from)
                .collect();
            let acceptance = if listed.is_empty() {
                vec![summary.clone()]
            } else {
                listed
            };
            Submission::Order(Order {
                title,
                goal: summary,
                acceptance,
                ..Order::default()
            })
        }
        SubmissionKind::Design => Submission::Design(Design {
            summary,
            files: vec!["**".into()],
            ..Design::default()
        }),
        SubmissionKind::Result => Submission::Result(Completion {
            summary,
            ..Completion::default()
        }),
        SubmissionKind::Review => {
            let (passes, reason, flaw) = verdict()?;
            let open = task
                .run
                .work
                .findings
                .iter()
                .filter(|it| passes && it.needs_fix());
            Submission::Review(Review {
                verdict: if passes { Verdict::Pass } else { Verdict::Fail },
                findings: if passes { Vec::new() } else { vec![flaw] },
                resolved: open.map(|finding| finding.id.clone()).collect(),
                falsification: Vec::new(),
                normal: reason,
                abnormal: "–".into(),
                extreme: "–".into(),
                fix_myself: false,
            })
        }
        SubmissionKind::Ruling | SubmissionKind::Decision => {
            let (accepts, reason, flaw) = verdict()?;
            enclosure
                .fixes
                .extend((turn.lists_fixes && !accepts).then_some(flaw));
            let blocking = task.run.work.findings.iter().filter(|it| {
                accepts && turn.submission_kind == SubmissionKind::Ruling && it.is_blocking()
            });
            let dismiss = blocking
                .map(|it| crate::team::workflow::Argument {
                    id: it.id.clone(),
                    evidence: reason.clone(),
                })
                .collect();
            let decision = if accepts {
                Decision::Accept
            } else {
                Decision::Rework
            };
            Submission::Ruling(Ruling {
                decision,
                reason,
                dismiss,
                amend: None,
                fix_myself: false,
            })
        }
    }))
}
