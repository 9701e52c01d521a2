//! What the chat sees of a task. The gateway's words are in `cards/texts/`, so the Markdown here
//! has none.

use serde_json::json;

use super::prose::{self, bullet_list, outcome, short};
use super::task::{Status, Task, TaskState};
use crate::base::text::{truncate_end, truncate_middle};
use crate::base::time::Timestamp;
use crate::chat::markdown::code_block;
use crate::chat::{Card, Layout, Text, Tone};
use crate::config::{Actor, BotId, Config, PersonId, Spend};
use crate::team::workflow::{
    Argument, Check, DeployResult, Disposition, Ending, Event, Finding, Label, Question,
    ReworkReason, Submission, first_red,
};

const LONGEST_WORDS: usize = 900;
const LONGEST_RESULT: usize = 3000;
const LONGEST_OUTPUT: usize = 700;
const MAX_PINGS: usize = 3;

pub fn text(key: &str, task: &Task) -> Text {
    Text::new(key)
        .with("id", task.id)
        .with("title", &task.details.title)
}

/// What a task's card shows, apart from its time and its cost.
pub fn facts(task: &Task) -> serde_json::Value {
    json!({
        "id": task.id,
        "title": task.details.title,
        "state": task.state(),
        "workflow": task.run.workflow.name,
        "stage": task.run.stage().name,
        "stage_title": task.run.stage().title,
        "awaits_a_person": matches!(task.status, Status::Awaiting { .. }),
        "is_preparing": task.run.workflow.uses_git() && task.run.work.base.is_none(),
        "bot": task.dispatch().and_then(|dispatch| dispatch.actor.as_bot()),
        "step": task.current_stage.last_tool_call,
        "is_asking": matches!(task.status, Status::Asking { .. }),
        "pause": task.pause,
        "waits_for": task.schedule.waits_for,
        "why": task.run.block.as_ref().map(|block| block.reason),
        "comments": task.amendments(),
        "findings": task.run.work.findings.iter().filter(|finding| finding.is_open()).count(),
    })
}

/// Changes when the card is worth an edit.
pub fn gist(task: &Task) -> String {
    let mut facts = facts(task);
    facts["step"].take();
    facts.to_string()
}

pub fn minutes(task: &Task) -> u64 {
    if task.state() == TaskState::Backlog {
        return 0;
    }
    task.lifecycle
        .ended
        .unwrap_or_else(Timestamp::now)
        .since(
            task.lifecycle
                .left_backlog
                .unwrap_or(task.lifecycle.created),
        )
        .as_secs()
        / 60
}

pub fn status(task: &Task, spent: Spend) -> Text {
    Text::new("task_card")
        .with("task", facts(task))
        .with("minutes", minutes(task))
        .with("spent", spent)
}

/// Adds to cards what has to be looked up.
pub struct CardContext {
    pub spent: Spend,
    pub by_model: Vec<(String, Spend)>,
    pub leads: Vec<PersonId>,
}

impl CardContext {
    pub fn live(&self, task: &Task) -> Card {
        let card = Card::task(Tone::Info, status(task, self.spent), String::new());
        if task.state().has_ended() {
            card
        } else {
            card.with_button("cancel", &format!("/cancel {}", task.id))
        }
    }

    /// What needs a person mentions whoever asked, or else the leads.
    pub fn finish(&self, task: &Task, card: Card) -> Card {
        let needs_a_person =
            matches!(card.layout, Layout::Task(Tone::Success | Tone::Error)) && !task.place.direct;
        let people = task.details.requester.as_ref().map_or_else(
            || self.leads.iter().take(MAX_PINGS).cloned().collect(),
            |by| vec![by.id.clone()],
        );
        let note = card.note.clone().map(|note| {
            note.with("spent", self.spent)
                .with("by_model", &self.by_model)
        });
        Card {
            pings: if needs_a_person {
                people
            } else {
                card.pings.clone()
            },
            note,
            ..card
        }
    }
}

pub fn start(task: &Task) -> Card {
    let order = task.run.plan.order.as_ref();
    let body = order.map(|order| {
        format!(
            "{}\n\n{}",
            truncate_end(&order.goal, LONGEST_WORDS),
            bullet_list(&order.acceptance)
        )
    });
    Card::task(
        Tone::Info,
        text("task_start", task).with("workflow", &task.run.workflow.name),
        body.unwrap_or_default(),
    )
}

/// A question for a lead, with what it shows them.
pub fn question(task: &Task, question: &Question) -> (Text, String) {
    let run = &task.run;
    let shown = match question {
        Question::Stage(_) => (run
            .outputs
            .results
            .last()
            .map(|(_, result)| &result.summary))
        .or(run.plan.design.as_ref().map(|design| &design.summary))
        .cloned()
        .or(run.plan.order.as_ref().map(prose::order))
        .unwrap_or_else(|| task.details.request.clone()),
        Question::ChangeTests => run
            .plan
            .design
            .iter()
            .map(|design| format!("{}\n\n{}", design.summary, design.files.join("\n")))
            .collect(),
        Question::Merge(_) => {
            let (base, commit) = (
                run.work.base.iter().map(|it| &it.commit),
                run.work.change.iter().map(|it| &it.commit),
            );
            let range: Vec<_> = base.chain(commit).map(|commit| short(commit)).collect();
            let verified = run.work.proof.verification.iter();
            let old = verified
                .clone()
                .filter_map(|it| it.old_tests.as_ref()?.red.as_ref());
            let checks = verified
                .flat_map(|it| &it.checks)
                .map(outcome)
                .chain(old.map(with_output));
            let patch = run.work.change.iter().map(|change| change.excerpt.clone());
            checks
                .chain([format!("$ git diff {}", range.join(" "))])
                .chain(patch)
                .collect::<Vec<_>>()
                .join("\n")
        }
    };
    (
        text("task_question", task).with("question", question),
        truncate_middle(&shown, 3 * LONGEST_RESULT),
    )
}

fn with_output(check: &Check) -> String {
    format!(
        "{}\n{}",
        outcome(check),
        truncate_middle(check.output.trim(), LONGEST_OUTPUT)
    )
}

/// One block of the gateway's own runs. A failure comes with its output.
fn evidence<'a>(checks: impl IntoIterator<Item = &'a Check>) -> String {
    let lines: Vec<_> = checks
        .into_iter()
        .map(|check| {
            if check.is_green() {
                outcome(check)
            } else {
                with_output(check)
            }
        })
        .collect();
    if lines.is_empty() {
        String::new()
    } else {
        code_block(&lines.join("\n"))
    }
}

fn finding(finding: &Finding) -> String {
    let mark = ["🔴", "🟠", "🟡", "🔵", "⚪"][finding.flaw.severity as usize];
    format!(
        "{mark} **{:?} {}** {}",
        finding.flaw.severity,
        finding.id,
        truncate_end(&finding.flaw.title, 200)
    )
}

pub fn findings<'a>(findings: impl Iterator<Item = &'a Finding>) -> String {
    let mut sorted: Vec<_> = findings.collect();
    sorted.sort_by_key(|finding| finding.flaw.severity);
    let with_evidence = |it: &Finding| {
        if it.case.is_some() {
            finding(it)
        } else {
            format!("{}\n{}", finding(it), truncate_end(&it.flaw.evidence, 200))
        }
    };
    bullet_list(sorted.into_iter().map(with_evidence))
}

/// The cards that an event brings, given the task as it was and as it is.
pub fn after(before: &Task, task: &Task, event: &Event, config: &Config) -> Vec<Card> {
    let news = |kind: &str, body| {
        Card::task(
            Tone::Warning,
            text("task_news", task).with("kind", kind),
            body,
        )
    };
    let own = match event {
        Event::Prepared(base) => base
            .red
            .as_ref()
            .map(|red| news("red_base", evidence([red]))),
        Event::Submitted(by, submission, enclosure) => {
            // A card shows a person as it would a bot that has no profile.
            let author = match &enclosure.person {
                Some(name) => BotId::new(&format!("👤 {name}")),
                None => BotId::new(&by.to_string()),
            };
            submitted(before, task, &author, submission)
        }
        Event::Verified(verified) if first_red(&verified.checks).is_some() => {
            Some(news("red", evidence(&verified.checks)))
        }
        Event::CasesRan(_) => reviewed(before, task),
        Event::Returned {
            reason: ReworkReason::Conflict(files),
            ..
        } => Some(news(
            "conflict",
            code_block(&truncate_middle(&files.join("\n"), LONGEST_OUTPUT)),
        )),
        Event::Returned {
            reason: ReworkReason::RedWhenJoined(red),
            ..
        } => Some(news("red_when_joined", evidence([red]))),
        _ => None,
    };
    let own = own.map(|card| Card {
        markdown: format!("{}\n\n{}", card.markdown, on_file(before, task, event))
            .trim_end()
            .into(),
        ..card
    });
    let block = task
        .run
        .block
        .as_ref()
        .filter(|_| before.run.block.is_none())
        .map(|block| {
            let note = text("task_blocked", task)
                .with("why", block.reason)
                .with("project", &task.project);
            let detail = if block.detail.is_empty() {
                String::new()
            } else {
                code_block(&block.detail)
            };
            let card = Card::task(Tone::Error, note, detail)
                .with_button("unblock", &format!("/unblock {}", task.id));
            card.with_button("retry", &format!("/retry {}", task.id))
                .with_button("cancel", &format!("/cancel {}", task.id))
        });
    let end = task
        .run
        .ending()
        .filter(|_| before.state() != task.state() && task.state() != TaskState::Cancelled);
    own.into_iter()
        .chain(block)
        .chain(end.map(|ending| ended(task, ending, config)))
        .collect()
}

pub fn signed<'a>(before: &'a Task, task: &'a Task) -> impl Iterator<Item = &'a Label> {
    task.run
        .outputs
        .documents
        .labels
        .iter()
        .filter(|label| !before.run.outputs.documents.labels.contains(label))
}

/// The fixes, the hand-off and the labels of a step.
fn on_file(before: &Task, task: &Task, event: &Event) -> String {
    let (run, is_submitted) = (&task.run, matches!(event, Event::Submitted(..)));
    let fixes = findings(
        run.work
            .findings
            .iter()
            .skip(before.run.work.findings.len())
            .filter(|_| is_submitted),
    );
    let next = run
        .outputs
        .documents
        .hand_off
        .iter()
        .filter(|_| is_submitted || matches!(event, Event::CasesRan(_)));
    let next = next.map(|next| format!("➡️ {}\n\n", truncate_end(&prose::hand_off(next), 400)));
    let labels = signed(before, task).map(|label| format!("🏷 `{}` ", label.name));
    format!("{fixes}\n{}", next.chain(labels).collect::<String>())
        .trim()
        .into()
}

pub fn your_turn(task: &Task, holder: &Actor) -> Card {
    let (run, stage) = (&task.run, task.run.stage());
    let before = (run.work.rework_reason.as_ref().map(prose::setback))
        .or(run.outputs.documents.hand_off.as_ref().map(prose::hand_off))
        .or(run.plan.order.as_ref().map(prose::order))
        .unwrap_or_else(|| task.details.request.clone());
    let body = format!(
        "{}\n\n{}",
        truncate_end(&before, LONGEST_RESULT),
        findings(run.work.findings.iter().filter(|it| it.needs_fix()))
    );
    let note = (text("task_your_turn", task)
        .with("stage", stage.title.as_ref().unwrap_or(&stage.name)))
    .with("role", stage.bot_stage().map(|turn| &turn.role))
    .with("form", stage.submission_kind())
    .with("branch", task.branch())
    .with(
        "base",
        run.work.base.as_ref().map(|base| short(&base.commit)),
    );
    Card {
        pings: holder.as_person().cloned().into_iter().collect(),
        ..Card::task(Tone::Warning, note, body)
    }
}

fn arguments(mark: &str, arguments: &[Argument]) -> String {
    bullet_list(
        arguments
            .iter()
            .map(|it| format!("{mark} **{}** {}", it.id, truncate_end(&it.evidence, 400))),
    )
}

fn submitted(before: &Task, task: &Task, by: &BotId, submission: &Submission) -> Option<Card> {
    let words = |text: &str| truncate_end(text, LONGEST_WORDS);
    let (kind, body, detail) = match submission {
        Submission::Order(_) if before.run.plan.order.is_none() => {
            return Some(start(task).with_author(by));
        }
        Submission::Order(order) => (
            "order",
            bullet_list(
                order
                    .acceptance
                    .iter()
                    .chain(order.subtasks.iter().map(|it| &it.request))
                    .map(|it| truncate_end(it, 400)),
            ),
            json!(null),
        ),
        Submission::Design(design) => ("design", words(&design.summary), json!(design.high_risk)),
        Submission::Work(work, change) => {
            let kind = if before.run.work.change.is_some() {
                "fix"
            } else {
                "work"
            };
            let detail = json!({"files": change.files, "commit": short(&change.commit), "flags": change.flags.len()});
            (
                kind,
                format!(
                    "{}\n\n{}",
                    words(&work.summary),
                    arguments("↩️", &work.rebuttals)
                ),
                detail,
            )
        }
        Submission::Objection(it) => {
            let parts = [
                ("❗", &it.problem),
                ("🔎", &it.evidence),
                ("⚠️", &it.risk),
                ("💡", &it.alternative),
            ];
            (
                "objection",
                bullet_list(
                    parts.map(|(mark, text)| format!("{mark} {}", truncate_end(text, 400))),
                ),
                json!(null),
            )
        }
        // It shows once the gateway has run its cases.
        Submission::Review(_) => return None,
        Submission::Ruling(ruling) => {
            let kind = if before.run.stage().submission_kind()
                == Some(crate::config::workflow::SubmissionKind::Ruling)
            {
                "ruling"
            } else {
                "decision"
            };
            (
                kind,
                format!(
                    "{}\n\n{}",
                    words(&ruling.reason),
                    arguments("✖️", &ruling.dismiss)
                ),
                json!(ruling.decision),
            )
        }
        // DONE has it whole.
        Submission::Result(_) if task.run.ending().is_some() => return None,
        Submission::Result(result) => ("result", words(&result.summary), json!(null)),
    };
    Some(
        Card::from_bot(Layout::Step, by, body).with_note(Some(
            text("task_step", task)
                .with("kind", kind)
                .with("detail", detail),
        )),
    )
}

fn reviewed(before: &Task, task: &Task) -> Option<Card> {
    let (review, all) = (task.run.work.proof.reviews.last()?, &task.run.work.findings);
    let was_open = |id: &str| {
        before
            .run
            .work
            .findings
            .iter()
            .any(|old| old.id == id && old.is_open())
    };
    let resolved: Vec<_> = all
        .iter()
        .filter(|it| matches!(it.closed, Some(Disposition::Resolved)) && was_open(&it.id))
        .map(|it| &it.id)
        .collect();
    let shown = findings(all.iter().filter(|it| {
        it.is_blocking() || !review.passed && it.needs_fix() || review.raised.contains(&it.id)
    }));
    let body = format!(
        "{shown}\n{}",
        evidence(review.cases.iter().map(|(_, check)| check))
    );
    let note = text("task_review", task)
        .with("passed", review.passed)
        .with("resolved", resolved)
        .with("cases", review.cases.len());
    let person_mark = BotId::new("👤");
    let author = review.by.as_bot().unwrap_or(&person_mark);
    let body = if review.by.is_person() && review.passed {
        truncate_end(&review.review.normal, LONGEST_WORDS)
    } else {
        body
    };
    Some(Card::from_bot(Layout::Review, author, body).with_note(Some(note)))
}

fn ended(task: &Task, ending: &Ending, config: &Config) -> Card {
    let run = &task.run;
    let (mut commit, mut checks) = (
        run.work.change.as_ref().map(|it| &it.commit),
        run.work
            .proof
            .verification
            .iter()
            .flat_map(|it| &it.checks)
            .collect::<Vec<_>>(),
    );
    let (kind, deploy) = match ending {
        Ending::Merged {
            merge: landing,
            deploy,
        } => {
            (commit, checks) = (Some(&landing.new), landing.checks.iter().collect());
            let deploy = deploy.as_ref().map(|deploy| match deploy {
                DeployResult::Ran(check) => {
                    checks.push(check);
                    if check.is_green() {
                        "deployed"
                    } else {
                        "failed"
                    }
                }
                DeployResult::Unknown => "unknown",
                DeployResult::Nothing => "failed",
            });
            ("merged", deploy)
        }
        Ending::OnBranch => ("on_branch", None),
        Ending::Unverified => ("unverified", None),
        Ending::Incomplete(_) => ("incomplete", None),
        Ending::Delivered if run.work.change.is_some() || run.reverts.is_some() => {
            ("already_there", None)
        }
        Ending::Delivered => (
            "delivered",
            run.outputs.published.as_ref().map(|it| {
                if let DeployResult::Nothing = it {
                    "nothing"
                } else {
                    "deployed"
                }
            }),
        ),
    };
    let result = run
        .outputs
        .results
        .last()
        .filter(|_| kind == "delivered")
        .map(|(_, result)| {
            let marked = |mark: &str, items: &[String]| {
                bullet_list(
                    items
                        .iter()
                        .map(|item| format!("{mark} {}", truncate_end(item, 400))),
                )
            };
            let next = run.outputs.documents.hand_off.iter().map(prose::hand_off);
            let more = [
                marked("⚠️", &result.risks),
                marked("❓", &result.questions),
                marked("➡️", &next.collect::<Vec<_>>()),
            ];
            format!(
                "{}\n\n{}",
                truncate_end(&result.summary, LONGEST_RESULT),
                more.concat()
            )
        });
    let note = (text("task_done", task)
        .with("kind", kind)
        .with("deploy", deploy)
        .with("commit", commit.map(|it| short(it))))
    .with("base", run.work.base.as_ref().map(|base| &base.branch))
    .with("branch", task.branch())
    .with(
        "unmerged",
        if let Ending::Incomplete(tasks) = ending {
            &tasks[..]
        } else {
            &[]
        },
    )
    .with(
        "reviewer",
        run.work.proof.reviews.last().map(|review| &review.by),
    )
    .with(
        "cases",
        run.work
            .proof
            .reviews
            .iter()
            .map(|review| review.cases.len())
            .sum::<usize>(),
    )
    .with("findings", run.work.findings.len())
    .with(
        "left",
        run.work
            .findings
            .iter()
            .filter(|it| matches!(it.closed, None | Some(Disposition::Deferred)))
            .count(),
    )
    .with(
        "needs_care",
        kind != "merged"
            && run
                .concerns()
                .iter()
                .any(|it| *it != crate::team::workflow::Concern::Confirm),
    )
    .with("files", task.artifacts(config).len())
    .with("minutes", minutes(task));
    Card::task(
        Tone::Success,
        note,
        result.unwrap_or_else(|| evidence(checks)),
    )
}
