//! A task's report: all that has happened to it, as Markdown made from its log.

use super::markdown::{self, short_commit};
use super::task::Task;
use super::task_log::{LogEntry, LogEvent};
use super::{evidence_text, forge_text, task_diff, view};
use crate::base::text::bullet_list;
use crate::chat::markdown::code_block;
use crate::config::{Actor, Config};
use crate::model::ledger::spent_on_task;
use crate::store::{Result, Store};
use crate::team::workflow::{
    Argument, CaseRun, Change, DeployResult, Event, Flaw, Review, Ruling, Submission,
    SubmissionExtras, Verification, Work,
};

/// The report for people. In what a model reads, a long diff would push out the log.
pub async fn render_with_diff(store: &Store, config: &Config, task: &Task) -> Result<String> {
    let diff = task_diff::for_report(config, task).await;
    Ok(render(store, config, task).await? + &markdown::sections([("Diff", diff)]))
}

pub async fn render(store: &Store, config: &Config, task: &Task) -> Result<String> {
    let log = task.log(store).await?;
    let spent = spent_on_task(store, task.id).await?;

    let findings = task.run.work.findings.iter().map(markdown::finding);
    let texts = task.run.outputs.documents.texts.iter();
    let documents = texts.map(|(name, text)| format!("### {name}\n{}\n", code_block(text)));
    let entries = log.iter().filter_map(|entry| describe_entry(entry, config));
    let sections = markdown::sections([
        ("Request", task.details.request.clone()),
        ("Findings", findings.collect()),
        ("Artifacts", markdown::artifacts(task, config)),
        ("Documents", documents.collect()),
        ("Log", entries.collect()),
    ]);
    let summary = view::summary_line(task, spent);
    Ok(format!(
        "# Task #{}: {}\n\n{summary}\n\n{sections}",
        task.id, task.details.title
    ))
}

/// `None` if there is nothing to say about the entry.
fn describe_entry(entry: &LogEntry, config: &Config) -> Option<String> {
    let description = describe_log_event(&entry.event);
    if description.is_none() && entry.labels.is_empty() {
        return None;
    }

    let mut text = description.unwrap_or_default();
    if !entry.labels.is_empty() {
        text += &format!("\n\nLabels: {}", entry.labels.join(", "));
    }
    let time = entry.at.format(&config.timezone, "%F %T");
    Some(format!("### {time} · {}\n{}\n\n", entry.stage, text.trim()))
}

/// `None` for an event that is not worth a reader's time.
pub(super) fn describe_log_event(log_event: &LogEvent) -> Option<String> {
    match log_event {
        LogEvent::Note(note) => Some(note.clone()),
        LogEvent::Comment(comment) => Some(format!("{} adds: {}", comment.by, comment.text)),
        LogEvent::Event(event) => describe_event(event),
    }
}

fn describe_event(event: &Event) -> Option<String> {
    let text = match event {
        Event::Prepared(base) => format!(
            "The base is {} at {}.\n{}",
            base.branch,
            short_commit(&base.commit),
            markdown::checks(&base.red)
        ),
        Event::Submitted(by, submission, extras) => describe_submitted(by, submission, extras),
        Event::Verified(verification) => describe_verification(verification),
        Event::Reworded(commit) => format!(
            "With a new message, the commit is {}.",
            short_commit(commit)
        ),
        Event::BaseMended => "The base passes its checks now.".into(),
        Event::Probed(probes) => evidence_text::probes(probes),
        Event::CasesRan(runs) if runs.is_empty() => return None,
        Event::CasesRan(runs) => describe_cases(runs),
        Event::Answered { allowed, by } => {
            let answer = if *allowed { "Allowed" } else { "Denied" };
            format!("{answer} by {by}.")
        }
        Event::ChildrenDone { .. } => "Its own tasks have ended.".into(),
        Event::Returned { reason, .. } => markdown::rework_reason(reason),
        Event::Merging(merge) => format!(
            "The base is to move from {} to {}.\n{}",
            short_commit(&merge.old),
            short_commit(&merge.new),
            markdown::checks(&merge.checks)
        ),
        Event::Debated(number, verdict) => format!("Debate {number}:\n\n{verdict}"),
        Event::PolicyChanged(_) => {
            "The project's settings have changed, and hold the merge back.".into()
        }
        Event::NothingToMerge => "The base already has this change, so nothing was merged.".into(),
        Event::FoundMerged { merge, .. } => {
            format!("It was merged before, as {}.", short_commit(&merge.new))
        }
        Event::NotMerged => "The base did not move.".into(),
        Event::Merged { .. } => "Merged.".into(),
        Event::Deployed(DeployResult::Ran(check)) => markdown::checks([check]),
        Event::Deployed(DeployResult::Unknown) => {
            "`after_merge` was cut short, and its outcome is unknown.".into()
        }
        Event::Deployed(DeployResult::Nothing) => {
            "The project has no `after_merge`, so nothing was run.".into()
        }
        Event::Refreshed => "The stage goes on in a fresh context.".into(),
        Event::Blocked(block) => {
            format!("Blocked: {}\n{}", block.reason, code_block(&block.detail))
        }
        Event::Unblocked { .. } => "Unblocked.".into(),
        Event::LinksRead(pages) => {
            bullet_list(pages.iter().map(|page| format!("Read {}", page.address)))
        }
        Event::Pushing(push) => format!(
            "{} is to be pushed.\n{}",
            short_commit(&push.head),
            markdown::checks(&push.checks)
        ),
        Event::Published(published) => format!("The pull request is up to date: {}", published.url),
        Event::NotPushed => {
            "The pull request is no longer open, so the work has not got into it.".into()
        }
        Event::Seen(seen) => format!(
            "The pull request is {}, at {}.",
            seen.state.as_str(),
            short_commit(&seen.head)
        ),
        Event::Heard(heard) if heard.feedback.is_empty() => return None,
        Event::Heard(heard) => forge_text::feedback_for_brief(&heard.feedback, false),
        Event::CaughtUp(joined) => markdown::rework_reason(&joined.as_ref()?.reason),
        Event::Landed(landed) => format!("Merged as {}.", short_commit(&landed.merge.new)),
        Event::ReviewTargetFound(found) => {
            let (target, _, change) = &**found;
            format!(
                "It reviews {} at {}.",
                target.branch,
                short_commit(&change.commit)
            )
        }
        Event::ReviewPosted | Event::Amended | Event::Deploying | Event::Recorded(_) => {
            return None;
        }
    };
    Some(text)
}

fn describe_submitted(by: &Actor, submission: &Submission, extras: &SubmissionExtras) -> String {
    let mut notes: Vec<_> = extras.fixes.iter().map(describe_flaw).collect();
    // A result shows its own hand-off.
    if let Some(hand_off) = &extras.next
        && !matches!(submission, Submission::Result(_))
    {
        notes.push(markdown::hand_off(hand_off));
    }
    let submission = describe_submission(submission);
    format!("{by} submits:\n\n{submission}\n{}", bullet_list(notes))
}

fn describe_verification(verification: &Verification) -> String {
    if verification.checks.is_empty() {
        return "The project has no checks.".into();
    }
    evidence_text::verification(verification)
}

fn describe_cases(runs: &[CaseRun]) -> String {
    let mut text = String::from("The gateway ran the cases.\n");
    for run in runs {
        text += &markdown::checks([&run.check]);
        if run.touches_change {
            text += "That case fails without the change.\n";
        }
    }
    text
}

pub(super) fn describe_submission(submission: &Submission) -> String {
    match submission {
        Submission::Order(order) => markdown::order(order),
        Submission::Design(design) => markdown::design(design),
        Submission::Work(work, change) => describe_work(work, change),
        Submission::Objection(objection) => markdown::objection(objection),
        Submission::Review(review) => describe_review(review),
        Submission::Ruling(ruling) => describe_ruling(ruling),
        Submission::Result(result) => markdown::result(result),
    }
}

fn describe_work(work: &Work, change: &Change) -> String {
    let commit = short_commit(&change.commit);
    let rebuttals = list_arguments("Rebuts", &work.rebuttals);
    let flags = change
        .flags
        .iter()
        .map(|flag| format!("Flag: {}: {}", flag.location, flag.kind.meaning()));
    format!(
        "{}\n\nCommit {commit}, {} files.\n{rebuttals}{}",
        work.summary,
        change.files,
        bullet_list(flags)
    )
}

fn describe_review(review: &Review) -> String {
    let mut lines: Vec<_> = review.findings.iter().map(describe_flaw).collect();
    for id in &review.resolved {
        lines.push(format!("Resolves {id}"));
    }
    lines.push(format!("Normal: {}", review.normal));
    lines.push(format!("Abnormal: {}", review.abnormal));
    lines.push(format!("Extreme: {}", review.extreme));
    format!("{}\n{}", review.verdict.as_str(), bullet_list(lines))
}

fn describe_ruling(ruling: &Ruling) -> String {
    let decision = ruling.decision.as_str();
    let dismissals = list_arguments("Dismisses", &ruling.dismiss);
    let amendment = match &ruling.amend {
        Some(text) => bullet_list([format!("Amends the order: {text}")]),
        None => String::new(),
    };
    format!("{decision}: {}\n{dismissals}{amendment}", ruling.reason)
}

fn describe_flaw(flaw: &Flaw) -> String {
    format!("{} {}", flaw.severity, flaw.title)
}

fn list_arguments(verb: &str, arguments: &[Argument]) -> String {
    let lines = arguments
        .iter()
        .map(|argument| format!("{verb} {}: {}", argument.id, argument.evidence));
    bullet_list(lines)
}
