//! The whole chain of a task as Markdown, made from its log.

use super::prose::{self, bullet_list, sections, short};
use super::task::{LogEntry, LogEvent, Task};
use crate::chat::markdown::code_block;
use crate::config::Config;
use crate::model::ledger::spent_on_task;
use crate::store::{Result, Store};
use crate::team::workflow::{DeployResult, Event, Submission};

pub async fn write(store: &Store, config: &Config, task: &Task) -> Result<String> {
    let entry = |LogEntry {
                     at,
                     stage,
                     what,
                     labels,
                 }: LogEntry| {
        let labels =
            Some(format!("\n\nLabels: {}", labels.join(", "))).filter(|_| !labels.is_empty());
        let text = [tell(&what), labels]
            .into_iter()
            .flatten()
            .reduce(|text, labels| text + &labels)?;
        Some(format!(
            "### {} · {stage}\n{}\n\n",
            at.format(&config.timezone, "%F %T"),
            text.trim()
        ))
    };
    let (log, spent) = (
        task.log(store)
            .await?
            .into_iter()
            .filter_map(entry)
            .collect(),
        spent_on_task(store, task.id).await?,
    );
    let parts = [
        ("Request", task.details.request.clone()),
        (
            "Findings",
            task.run.work.findings.iter().map(prose::finding).collect(),
        ),
        (
            "Artifacts",
            bullet_list(
                task.artifacts(config)
                    .iter()
                    .map(|file| file.to_string_lossy()),
            ),
        ),
        (
            "Documents",
            task.run
                .outputs
                .documents
                .texts
                .iter()
                .map(|(name, text)| format!("### {name}\n{}\n", code_block(text)))
                .collect(),
        ),
        ("Log", log),
    ];
    Ok(format!(
        "# Task #{}: {}\n\n{}\n\n{}",
        task.id,
        task.details.title,
        super::view::line(task, spent),
        sections("##", parts)
    ))
}

pub(super) fn tell(what: &LogEvent) -> Option<String> {
    let event = match what {
        LogEvent::Note(note) => return Some(note.clone()),
        LogEvent::Comment(comment) => {
            return Some(format!("{} adds: {}", comment.by, comment.text));
        }
        LogEvent::Event(event) => event,
    };
    Some(match event {
        Event::Prepared(base) => {
            format!(
                "The base is {} at {}.\n{}",
                base.branch,
                short(&base.commit),
                prose::checks(&base.red)
            )
        }
        Event::Submitted(by, submission, enclosure) => {
            let fixes = enclosure
                .fixes
                .iter()
                .map(|flaw| format!("{:?} {}", flaw.severity, flaw.title));
            let next = enclosure
                .next
                .iter()
                .filter(|_| !matches!(**submission, Submission::Result(_)))
                .map(prose::hand_off);
            format!(
                "{by} submits:\n\n{}\n{}",
                submitted(submission),
                bullet_list(fixes.chain(next))
            )
        }
        Event::Verified(verified) if verified.checks.is_empty() => {
            "The project has no checks.".into()
        }
        Event::Verified(verified) => {
            let old = verified.old_tests.iter().map(|old| match &old.red {
                Some(red) => format!(
                    "The base's tests fail on this code:\n{}",
                    prose::checks([red])
                ),
                None => "The base's tests pass on this code too.".into(),
            });
            prose::checks(&verified.checks) + &old.collect::<String>()
        }
        Event::CasesRan(checks) if checks.is_empty() => return None,
        Event::CasesRan(checks) => format!("The gateway ran the cases.\n{}", prose::checks(checks)),
        Event::Answered { allowed, by } => {
            format!("{} by {by}.", if *allowed { "Allowed" } else { "Denied" })
        }
        Event::ChildrenDone { .. } => "Its own tasks have ended.".into(),
        Event::Returned {
            reason: setback, ..
        } => prose::setback(setback),
        Event::Merging(it) => {
            format!(
                "The base is to move from {} to {}.\n{}",
                short(&it.old),
                short(&it.new),
                prose::checks(&it.checks)
            )
        }
        Event::Debated(number, verdict) => format!("Debate {number}:\n\n{verdict}"),
        Event::PolicyChanged(_) => {
            "The project's settings have changed, and hold the merge back.".into()
        }
        Event::NothingToMerge => "The base already has this change, so nothing was merged.".into(),
        Event::FoundMerged { merge: landing, .. } => {
            format!("It was merged before, as {}.", short(&landing.new))
        }
        Event::NotMerged => "The base did not move.".into(),
        Event::Merged { .. } => "Merged.".into(),
        Event::Deployed(DeployResult::Ran(check)) => prose::checks([check]),
        Event::Deployed(DeployResult::Unknown) => {
            "`after_merge` was cut short, and its outcome is unknown.".into()
        }
        Event::Refreshed => "The stage goes on in a fresh context.".into(),
        Event::Blocked(block) => {
            format!("Blocked: {:?}\n{}", block.reason, code_block(&block.detail))
        }
        Event::Unblocked { .. } => "Unblocked.".into(),
        Event::Deployed(DeployResult::Nothing) => {
            "The project has no `after_merge`, so nothing was run.".into()
        }
        Event::Amended | Event::Deploying | Event::Recorded(_) => return None,
    })
}

pub(super) fn submitted(submission: &Submission) -> String {
    let arguments = |verb: &str, all: &[crate::team::workflow::Argument]| {
        bullet_list(
            all.iter()
                .map(|it| format!("{verb} {}: {}", it.id, it.evidence)),
        )
    };
    match submission {
        Submission::Order(order) => prose::order(order),
        Submission::Design(design) => prose::design(design),
        Submission::Work(work, change) => {
            let flags = bullet_list(
                change
                    .flags
                    .iter()
                    .map(|flag| format!("Flag: {}: {}", flag.location, flag.kind.meaning())),
            );
            format!(
                "{}\n\nCommit {}, {} files.\n{}{flags}",
                work.summary,
                short(&change.commit),
                change.files,
                arguments("Rebuts", &work.rebuttals)
            )
        }
        Submission::Objection(objection) => prose::objection(objection),
        Submission::Review(review) => {
            let flaws = review
                .findings
                .iter()
                .map(|flaw| format!("{:?} {}", flaw.severity, flaw.title));
            let answers = [
                ("Normal", &review.normal),
                ("Abnormal", &review.abnormal),
                ("Extreme", &review.extreme),
            ];
            let lines = flaws
                .chain(review.resolved.iter().map(|id| format!("Resolves {id}")))
                .chain(answers.map(|(name, it)| format!("{name}: {it}")));
            format!("{:?}\n{}", review.verdict, bullet_list(lines))
        }
        Submission::Ruling(ruling) => {
            let amendment = bullet_list(
                ruling
                    .amend
                    .iter()
                    .map(|text| format!("Amends the order: {text}")),
            );
            format!(
                "{:?}: {}\n{}{amendment}",
                ruling.decision,
                ruling.reason,
                arguments("Dismisses", &ruling.dismiss)
            )
        }
        Submission::Result(result) => prose::result(result),
    }
}
