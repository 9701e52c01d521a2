//! A task's log as the console shows it. The labels are keys, which the page puts into words.

use serde::Serialize;
use serde_json::{Value, json};

use crate::chat::markdown::to_tree;
use crate::config::BotId;
use crate::team::board::{LogEntry, LogEvent};
use crate::team::workflow::{
    Argument, Block, Check, Decision, DeployResult, Event, ReworkReason, Submission, Verdict,
    first_red,
};

#[derive(Default, Serialize)]
struct Moment<'a> {
    kind: &'static str,
    by: Option<&'a str>,
    is_good: Option<bool>,
    lists: Vec<(&'static str, Vec<String>)>,
    checks: Vec<&'a Check>,
    document: Option<Value>,
    debate: Option<u64>,
    /// It has a diff.
    commit: Option<&'a str>,
    #[serde(skip)]
    words: &'a str,
}

/// Whether it shows that its stage was done.
pub fn is_a_step(what: &LogEvent) -> bool {
    matches!(
        what,
        LogEvent::Event(
            Event::Submitted(..)
                | Event::Verified(_)
                | Event::Recorded(_)
                | Event::Debated(..)
                | Event::Deployed(_)
                | Event::Merged { .. }
                | Event::Answered { .. }
                | Event::ChildrenDone { .. }
        )
    )
}

pub fn moment(entry: &LogEntry, explain: impl Fn(&Block) -> String) -> Option<Value> {
    let mut moment = match &entry.what {
        LogEvent::Note(note) => Moment {
            kind: "note",
            words: note,
            ..Moment::default()
        },
        LogEvent::Comment(comment) => Moment {
            kind: "comment",
            by: Some(&comment.by),
            words: &comment.text,
            ..Moment::default()
        },
        LogEvent::Event(Event::Blocked(block)) => {
            let reasons = [explain(block), block.detail.clone()]
                .into_iter()
                .filter(|it| !it.is_empty())
                .collect();
            Moment {
                kind: "blocked",
                is_good: Some(false),
                lists: vec![("reason", reasons)],
                ..Moment::default()
            }
        }
        LogEvent::Event(event) => of_event(event)?,
    };
    moment.lists.retain(|(_, items)| !items.is_empty());
    let mut value = json!(moment);
    value["labels"] = json!(entry.labels);
    (value["at"], value["words"]) = (json!(entry.at), to_tree(moment.words));
    Some(value)
}

fn of_event(event: &Event) -> Option<Moment<'_>> {
    let plain = |kind| Moment {
        kind,
        ..Moment::default()
    };
    let ran = |kind, checks| Moment {
        is_good: Some(first_red(checks).is_none()),
        checks: <[Check]>::iter(checks).collect(),
        ..plain(kind)
    };
    Some(match event {
        Event::Prepared(base) => Moment {
            words: &base.branch,
            checks: base.red.iter().collect(),
            ..plain("base")
        },
        Event::Submitted(by, submission, enclosure) => {
            let mut moment = Moment {
                by: enclosure
                    .person
                    .as_deref()
                    .or(by.as_bot().map(BotId::as_str)),
                ..of_submission(submission)
            };
            let fixes = enclosure
                .fixes
                .iter()
                .map(|flaw| format!("{:?} {}", flaw.severity, flaw.title));
            let next = enclosure.next.iter().map(|next| {
                format!(
                    "@{} {} ({})",
                    next.target,
                    next.task,
                    next.address.join(", ")
                )
            });
            moment
                .lists
                .extend([("findings", fixes.collect()), ("hand_off", next.collect())]);
            Moment {
                document: enclosure.document.as_deref().map(to_tree),
                ..moment
            }
        }
        Event::Debated(number, verdict) => Moment {
            words: verdict,
            debate: Some(*number),
            ..plain("debated")
        },
        Event::Recorded(_) => plain("recorded"),
        Event::Verified(verified) => {
            let mut moment = ran("verified", &verified.checks);
            moment
                .checks
                .extend(verified.old_tests.iter().flat_map(|old| &old.red));
            Moment {
                lists: vec![(
                    "old_tests",
                    verified
                        .old_tests
                        .iter()
                        .flat_map(|old| old.files.clone())
                        .collect(),
                )],
                ..moment
            }
        }
        Event::CasesRan(checks) if !checks.is_empty() => ran("cases", checks),
        Event::Answered { allowed, by } => Moment {
            by: Some(by),
            is_good: Some(*allowed),
            ..plain("answered")
        },
        Event::Returned {
            reason: ReworkReason::Conflict(files),
            ..
        } => Moment {
            is_good: Some(false),
            lists: vec![("files", files.clone())],
            ..plain("conflict")
        },
        Event::Returned {
            reason: ReworkReason::RedWhenJoined(red),
            ..
        } => ran("joined", std::slice::from_ref(red)),
        Event::Merging(landing) => Moment {
            commit: Some(&landing.new),
            ..ran("joined", &landing.checks)
        },
        Event::Merged { .. } => Moment {
            is_good: Some(true),
            ..plain("merged")
        },
        Event::Deployed(DeployResult::Ran(check)) => ran("deployed", std::slice::from_ref(check)),
        Event::Deployed(DeployResult::Unknown) => Moment {
            is_good: Some(false),
            ..plain("deployed")
        },
        Event::Unblocked { .. } => plain("unblocked"),
        _ => return None,
    })
}

fn of_submission(submission: &Submission) -> Moment<'_> {
    let arguments = |all: &[Argument]| {
        all.iter()
            .map(|it| format!("{}: {}", it.id, it.evidence))
            .collect()
    };
    let one = |text: &String| vec![text.clone()];
    let (kind, words, lists) = match submission {
        Submission::Order(it) => (
            "order",
            &it.goal,
            vec![
                ("acceptance", it.acceptance.clone()),
                ("constraints", it.constraints.clone()),
                ("risks", it.cautions.clone()),
            ],
        ),
        Submission::Design(it) => ("design", &it.summary, vec![("files", it.files.clone())]),
        Submission::Work(it, change) => {
            let flags = change
                .flags
                .iter()
                .map(|flag| format!("{}: {}", flag.location, flag.kind.meaning()));
            (
                "work",
                &it.summary,
                vec![
                    ("rebuttals", arguments(&it.rebuttals)),
                    ("flags", flags.collect()),
                ],
            )
        }
        Submission::Objection(it) => (
            "objection",
            &it.problem,
            vec![
                ("evidence", one(&it.evidence)),
                ("risks", one(&it.risk)),
                ("alternative", one(&it.alternative)),
            ],
        ),
        Submission::Review(it) => {
            let flaws = it
                .findings
                .iter()
                .map(|flaw| format!("{:?} {}", flaw.severity, flaw.title))
                .collect();
            (
                "review",
                &it.normal,
                vec![
                    ("abnormal", one(&it.abnormal)),
                    ("extreme", one(&it.extreme)),
                    ("findings", flaws),
                    ("resolved", it.resolved.clone()),
                ],
            )
        }
        Submission::Ruling(it) => (
            "ruling",
            &it.reason,
            vec![
                ("dismissed", arguments(&it.dismiss)),
                ("amendment", it.amend.iter().cloned().collect()),
            ],
        ),
        Submission::Result(it) => (
            "result",
            &it.summary,
            vec![
                ("files", it.artifacts.clone()),
                ("risks", it.risks.clone()),
                ("questions", it.questions.clone()),
            ],
        ),
    };
    let (is_good, commit) = match submission {
        Submission::Work(_, change) => (None, Some(change.commit.as_str())),
        Submission::Review(review) => (Some(review.verdict == Verdict::Pass), None),
        Submission::Ruling(ruling) => (Some(ruling.decision == Decision::Accept), None),
        _ => (None, None),
    };
    Moment {
        kind,
        words,
        lists,
        is_good,
        commit,
        ..Moment::default()
    }
}
