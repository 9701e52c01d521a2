//! Turns a task's log into the timeline that the console shows. An item's kind and the names of its
//! lists are keys, which the page translates.

use serde::Serialize;
use serde_json::{Value, json};

use super::language::translate_each;
use crate::base::text::truncate_output;
use crate::chat::markdown::to_tree;
use crate::config::{Actor, BotId, Language};
use crate::team::board::{LogEntry, LogEvent};
use crate::team::workflow::flags::Flag;
use crate::team::workflow::{
    Argument, Block, Check, Decision, DeployResult, Event, Probes, ReworkReason, Severity,
    Submission, SubmissionExtras, Verdict, Verification,
};

const MAX_OUTPUT_CHARS: usize = 700;

#[derive(Default, Serialize)]
struct TimelineItem<'a> {
    kind: &'static str,
    by: Option<&'a str>,
    is_good: Option<bool>,
    lists: Vec<(&'static str, Vec<String>)>,
    checks: Vec<&'a Check>,
    flags: &'a [Flag],
    document: Option<Value>,
    debate: Option<u64>,
    /// The commit whose diff the page can show.
    commit: Option<&'a str>,
    /// It is sent as a tree, under the key `words`.
    #[serde(skip)]
    markdown: &'a str,
}

impl<'a> TimelineItem<'a> {
    fn new(kind: &'static str) -> Self {
        Self {
            kind,
            ..Self::default()
        }
    }

    fn with_text(kind: &'static str, markdown: &'a str) -> Self {
        Self {
            markdown,
            ..Self::new(kind)
        }
    }

    fn with_outcome(kind: &'static str, is_good: bool) -> Self {
        Self {
            is_good: Some(is_good),
            ..Self::new(kind)
        }
    }

    fn with_checks(kind: &'static str, checks: impl IntoIterator<Item = &'a Check>) -> Self {
        let checks = Vec::from_iter(checks);
        let is_good = checks.iter().all(|check| check.is_green());
        Self {
            checks,
            ..Self::with_outcome(kind, is_good)
        }
    }

    /// Adds a list, unless it is empty.
    fn list(mut self, name: &'static str, lines: Vec<String>) -> Self {
        if !lines.is_empty() {
            self.lists.push((name, lines));
        }
        self
    }
}

/// Whether the event shows that its stage was done.
pub fn completes_stage(event: &LogEvent) -> bool {
    matches!(
        event,
        LogEvent::Event(
            Event::Submitted(..)
                | Event::Verified(_)
                | Event::Recorded(_)
                | Event::Debated(..)
                | Event::Deployed(_)
                | Event::Merged { .. }
                | Event::Landed(_)
                | Event::ReviewPosted
                | Event::Answered { .. }
                | Event::ChildrenDone { .. }
        )
    )
}

/// `None` for an entry that the timeline leaves out. `explain` puts a block's reason into words.
pub fn item_json(
    entry: &LogEntry,
    language: Language,
    explain: impl Fn(&Block) -> String,
) -> Option<Value> {
    let translated_note;
    let item = match &entry.event {
        LogEvent::Note(note) => {
            translated_note = language.translate_note(note);
            TimelineItem::with_text("note", &translated_note)
        }
        LogEvent::Comment(comment) => TimelineItem {
            by: Some(&comment.by),
            ..TimelineItem::with_text("comment", &comment.text)
        },
        LogEvent::Event(Event::Blocked(block)) => {
            let mut reasons = vec![explain(block), language.translate_causes(&block.detail)];
            reasons.retain(|reason| !reason.is_empty());
            TimelineItem::with_outcome("blocked", false).list("reason", reasons)
        }
        LogEvent::Event(event) => event_item(event)?,
    };

    let mut value = json!(item);
    translate_each(&mut value["checks"], "output", |output| {
        language.translate_causes(output)
    });
    // A label is stored as `NAME by BOT`, and the page may be in Chinese.
    let labels = entry.labels.iter();
    value["labels"] = labels.map(|label| label.replace(" by ", " · ")).collect();
    value["at"] = json!(entry.at);
    value["words"] = to_tree(item.markdown);
    Some(value)
}

fn event_item(event: &Event) -> Option<TimelineItem<'_>> {
    let item = match event {
        Event::Prepared(base) => TimelineItem {
            checks: base.red.iter().collect(),
            ..TimelineItem::with_text("base", &base.branch)
        },
        Event::Submitted(actor, submission, extras) => submitted_item(actor, submission, extras),
        Event::Debated(number, verdict) => TimelineItem {
            debate: Some(*number),
            ..TimelineItem::with_text("debated", verdict)
        },
        Event::Recorded(_) => TimelineItem::new("recorded"),
        Event::Verified(verification) => verified_item(verification),
        Event::Probed(probes) => with_probes(TimelineItem::new("probed"), probes),
        Event::BaseMended => TimelineItem::new("base_mended"),
        Event::CasesRan(runs) if !runs.is_empty() => {
            TimelineItem::with_checks("cases", runs.iter().map(|run| &run.check))
        }
        Event::Answered { allowed, by } => TimelineItem {
            by: Some(by),
            ..TimelineItem::with_outcome("answered", *allowed)
        },
        Event::Returned { reason, .. } => match reason {
            ReworkReason::Conflict(files) => {
                TimelineItem::with_outcome("conflict", false).list("files", files.clone())
            }
            ReworkReason::RedWhenJoined(check) => TimelineItem::with_checks("joined", [check]),
            ReworkReason::LostWhenJoined(tests) => {
                TimelineItem::with_outcome("joined", false).list("lost_tests", tests.lines())
            }
            ReworkReason::BaseMended => TimelineItem::new("base_mended"),
            _ => return None,
        },
        Event::Merging(merge) => TimelineItem {
            commit: Some(&merge.new),
            ..TimelineItem::with_checks("joined", &merge.checks)
        },
        Event::Pushing(push) => TimelineItem {
            commit: Some(&push.commit),
            ..TimelineItem::with_checks("pushed", &push.checks)
        },
        Event::Published(published) => TimelineItem::with_text("pull_request", &published.url),
        Event::Heard(heard) if !heard.feedback.is_empty() => {
            let items = heard.feedback.iter();
            let lines = items.map(|item| {
                format!(
                    "{}: {}",
                    item.from,
                    truncate_output(&item.text, MAX_OUTPUT_CHARS)
                )
            });
            TimelineItem::new("feedback").list("comment", lines.collect())
        }
        Event::CaughtUp(Some(joined)) => match &joined.reason {
            ReworkReason::Conflict(files) => {
                TimelineItem::with_outcome("conflict", false).list("files", files.clone())
            }
            ReworkReason::PersonPushed => TimelineItem::new("person_pushed"),
            _ => return None,
        },
        Event::Merged { .. } | Event::Landed(_) => TimelineItem::with_outcome("merged", true),
        Event::Deployed(DeployResult::Ran(check)) => TimelineItem::with_checks("deployed", [check]),
        Event::Deployed(DeployResult::Unknown) => TimelineItem::with_outcome("deployed", false),
        Event::Unblocked { .. } => TimelineItem::new("unblocked"),
        _ => return None,
    };
    Some(item)
}

fn verified_item(verification: &Verification) -> TimelineItem<'_> {
    let mut item = TimelineItem::with_checks("verified", &verification.checks);
    if let Some(red) = &verification.flaky {
        item = item.list(
            "flaky",
            vec![truncate_output(&red.output, MAX_OUTPUT_CHARS)],
        );
    }
    if let Some(tests) = &verification.tests {
        item = item
            .list("tests_passed", vec![tests.passed.to_string()])
            .list("lost_tests", tests.lost.lines());
    }
    if !verification.losses().is_empty() {
        item.is_good = Some(false);
    }
    if verification.are_probes_pending {
        return item;
    }
    with_probes(item, &verification.probes)
}

/// The probes are shown as labelled lists, since a red run among the checks would mislead.
fn with_probes<'a>(mut item: TimelineItem<'a>, probes: &Probes) -> TimelineItem<'a> {
    if let Some(sabotage) = &probes.sabotage {
        let name = if sabotage.is_noticed {
            "can_fail"
        } else {
            "cannot_fail"
        };
        item = item.list(name, vec![sabotage.file.clone()]);
    }
    if let Some(old_tests) = &probes.old_tests {
        let mut failures = old_tests.failed.lines();
        failures.extend_from_slice(&old_tests.rewritten);
        if let Some(red) = &old_tests.red {
            failures.push(truncate_output(&red.output, MAX_OUTPUT_CHARS));
        }
        item = item
            .list("old_tests", old_tests.files.clone())
            .list("old_tests_failed", failures);
    }
    if let Some(pin) = &probes.pin {
        item = item.list("failed_before", pin.tests.lines());
    }
    item
}

fn submitted_item<'a>(
    actor: &'a Actor,
    submission: &'a Submission,
    extras: &'a SubmissionExtras,
) -> TimelineItem<'a> {
    let mut item = submission_item(submission);
    item.by = extras
        .person
        .as_deref()
        .or(actor.as_bot().map(BotId::as_str));
    item.document = extras.document.as_deref().map(to_tree);

    let fixes = extras
        .fixes
        .iter()
        .map(|fix| finding_line(fix.severity, &fix.title));
    let mut hand_offs = Vec::new();
    if let Some(next) = &extras.next {
        let address = next.address.join(", ");
        hand_offs.push(format!("@{} {} ({})", next.target, next.task, address));
    }
    item.list("findings", fixes.collect())
        .list("hand_off", hand_offs)
}

fn submission_item(submission: &Submission) -> TimelineItem<'_> {
    match submission {
        Submission::Order(order) => TimelineItem::with_text("order", &order.goal)
            .list("acceptance", order.acceptance.clone())
            .list("constraints", order.constraints.clone())
            .list("risks", order.cautions.clone()),
        Submission::Design(design) => {
            TimelineItem::with_text("design", &design.summary).list("files", design.files.clone())
        }
        Submission::Work(work, change) => {
            let mut item = TimelineItem::with_text("work", &work.summary);
            item.commit = Some(&change.commit);
            item.flags = &change.flags;
            item.list("rebuttals", argument_lines(&work.rebuttals))
        }
        Submission::Objection(objection) => {
            TimelineItem::with_text("objection", &objection.problem)
                .list("evidence", vec![objection.evidence.clone()])
                .list("risks", vec![objection.risk.clone()])
                .list("alternative", vec![objection.alternative.clone()])
        }
        Submission::Review(review) => {
            let findings = review
                .findings
                .iter()
                .map(|finding| finding_line(finding.severity, &finding.title));
            let mut item = TimelineItem::with_text("review", &review.normal);
            item.is_good = Some(review.verdict == Verdict::Pass);
            item.list("abnormal", vec![review.abnormal.clone()])
                .list("extreme", vec![review.extreme.clone()])
                .list("findings", findings.collect())
                .list("resolved", review.resolved.clone())
        }
        Submission::Ruling(ruling) => {
            let mut item = TimelineItem::with_text("ruling", &ruling.reason);
            item.is_good = Some(ruling.decision == Decision::Accept);
            item.list("dismissed", argument_lines(&ruling.dismiss))
                .list("amendment", ruling.amend.iter().cloned().collect())
        }
        Submission::Result(result) => TimelineItem::with_text("result", &result.summary)
            .list("files", result.artifacts.clone())
            .list("risks", result.risks.clone())
            .list("questions", result.questions.clone()),
    }
}

fn finding_line(severity: Severity, title: &str) -> String {
    format!("{severity} {title}")
}

fn argument_lines(arguments: &[Argument]) -> Vec<String> {
    arguments
        .iter()
        .map(|argument| format!("{}: {}", argument.id, argument.evidence))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::Timestamp;
    use crate::team::workflow::TestNames;

    #[test]
    fn labels_and_lists_of_tests_add_no_english() {
        let lost = TestNames {
            count: 3,
            names: vec!["adds".into()],
        };
        assert_eq!(lost.lines(), ["adds", "… +2"]);

        let entry = LogEntry {
            at: Timestamp(0),
            stage: "spec".into(),
            event: LogEvent::Event(Event::BaseMended),
            labels: vec!["APPROVED by po".into()],
        };
        let item = item_json(&entry, Language::Chinese, |_| String::new()).unwrap();
        assert_eq!(item["labels"], json!(["APPROVED · po"]));
    }
}
