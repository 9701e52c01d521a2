//! The documents that a workflow has its stages write, and the communication log beside them.
//!
//! They are kept in the task, and the gateway commits them with the merge, so that no role can
//! write another's.

use super::task::Task;
use super::task_log::{LogEntry, LogEvent};
use super::{markdown, report};
use crate::base::secret::redact;
use crate::base::text::bullet_list;
use crate::config::workflow::{LOG_DOCUMENT, StageKind, StageOutcome, Workflow};
use crate::config::{Actor, Config, compile_glob};
use crate::team::workflow::{Check, Event, ReworkReason, Submission, SubmissionExtras};

/// Where the document `name` goes in the project. `None` if the workflow has no such document.
pub fn path(task: &Task, config: &Config, name: &str) -> Option<String> {
    let template = task.run.workflow.documents.get(name)?;
    let date = task.lifecycle.created.format(&config.timezone, "%F");
    let path = template
        .replace("{task}", &task.slug)
        .replace("{date}", &date);
    Some(path)
}

/// Returns a test for whether a path is that of a document of any task on `workflow`.
pub fn path_matcher(workflow: &Workflow) -> impl Fn(&str) -> bool + use<> {
    let mut globs = Vec::new();
    for template in workflow.documents.values() {
        let pattern = template
            .replace("{task}", "[0-9]*-????")
            .replace("{date}", "????-??-??");
        if let Some(glob) = compile_glob(&pattern) {
            globs.push(glob);
        }
    }
    move |path| globs.iter().any(|glob| glob.is_match(path))
}

/// The text that a record stage gives its document.
pub fn fill_record_template(task: &Task, template: &str) -> String {
    let run = &task.run;
    let mut notes = Vec::new();
    for (stage, role, note) in &run.outputs.documents.notes {
        if run.stage().signers.contains(role) {
            let stage = &run.workflow.stages[*stage].name;
            notes.push(format!("{role}, {stage}: {note}"));
        }
    }
    let placeholders = [
        ("{title}", format!("#{} {}", task.id, task.details.title)),
        ("{order}", markdown::order_or_request(task)),
        ("{notes}", bullet_list(notes)),
    ];

    // It is filled in one pass, so that nothing that a bot wrote is taken for a placeholder.
    let mut text = String::new();
    for piece in template.split_inclusive('}') {
        match placeholders.iter().find(|(name, _)| piece.ends_with(name)) {
            Some((name, value)) => {
                text += &piece[..piece.len() - name.len()];
                text += value;
            }
            None => text += piece,
        }
    }
    text
}

/// The path and the text of each document, for work that stays on its branch.
pub fn files_for_branch(task: &Task, config: &Config, log: &[LogEntry]) -> Vec<(String, String)> {
    files(task, config, &communication_log(task, config, log))
}

/// The path and the text of each document, for the merge. The log already ends with the merge's
/// label, which is true by the time that anyone reads it in the project.
pub fn files_for_merge(task: &Task, config: &Config, log: &[LogEntry]) -> Vec<(String, String)> {
    let mut text = communication_log(task, config, log);
    let mut stages = task.run.workflow.stages.iter();
    if let Some(stage) = stages.find(|stage| stage.kind == StageKind::Merge)
        && let Some(label) = stage.labels.get(&StageOutcome::Done)
    {
        let signers = stage.signers.join(", ");
        text += &format!(
            "## With this commit · {} · {}\n\n- **Labels:** {label} by {signers}\n",
            stage.name,
            Actor::Gateway
        );
    }
    files(task, config, &text)
}

fn files(task: &Task, config: &Config, communication_log: &str) -> Vec<(String, String)> {
    let texts = task.run.outputs.documents.texts.iter();
    let written = texts.map(|(name, text)| (name.as_str(), text.as_str()));

    let mut files = Vec::new();
    for (name, text) in written.chain([(LOG_DOCUMENT, communication_log)]) {
        if let Some(path) = path(task, config, name) {
            files.push((path, format!("{}\n", redact(text.trim()))));
        }
    }
    files
}

/// The document that says who did what in a task, and what they handed to whom.
fn communication_log(task: &Task, config: &Config, log: &[LogEntry]) -> String {
    let title = &task.details.title;
    let mut text = format!("# Communication log of #{} {title}\n\n", task.id);
    // Who made the last submission, if it came with a hand-off.
    let mut handed_off_by = None;
    // The log is committed, and a command may print what only this machine is meant to have.
    let project = task
        .project
        .as_deref()
        .and_then(|name| config.project(name));
    let shows_output = project.is_some_and(|project| !project.has_private_settings());

    for entry in log {
        let mut speaker = Actor::Gateway.to_string();
        let mut fields = Vec::new();
        let statement = match &entry.event {
            LogEvent::Event(Event::Submitted(by, submission, extras)) => {
                if let Some(from) = handed_off_by {
                    fields.push(("Accepted", format!("the hand-off from {from}")));
                }
                fields.extend(submission_fields(task, config, &entry.stage, extras));
                handed_off_by = extras.next.as_ref().map(|_| by);
                speaker = extras.person.clone().unwrap_or_else(|| by.to_string());
                match &**submission {
                    Submission::Result(result) => result.summary.clone(),
                    other => report::describe_submission(other),
                }
            }
            LogEvent::Event(Event::Blocked(block)) => {
                let detail = if shows_output { &block.detail } else { "" };
                fields.push(("Blocker", format!("{} {detail}", block.reason)));
                String::new()
            }
            // The commands' output is in the task's report.
            LogEvent::Event(Event::Verified(verification)) => summarize(&verification.checks),
            LogEvent::Event(Event::CasesRan(runs)) => summarize(runs.iter().map(|run| &run.check)),
            LogEvent::Event(Event::Prepared(base)) if !shows_output => summarize(&base.red),
            LogEvent::Event(Event::Returned {
                reason: ReworkReason::RedWhenJoined(check),
                ..
            }) => summarize([check]),
            LogEvent::Event(Event::Probed(_)) => continue,
            // These would change the commit with each attempt to merge it.
            LogEvent::Event(Event::Merging(_) | Event::NotMerged) => continue,
            // A forge's news would make each push differ from the one before.
            LogEvent::Event(
                Event::Pushing(_) | Event::Published(_) | Event::Seen(_) | Event::Heard(_),
            ) => continue,
            other => report::describe_log_event(other).unwrap_or_default(),
        };
        fields.push(("Labels", entry.labels.join(", ")));

        let statement = quote(&statement);
        let fields = list_fields(&fields);
        if !statement.is_empty() || !fields.is_empty() {
            let time = entry.at.format(&config.timezone, "%F %T");
            let stage = &entry.stage;
            text += &format!("## {time} · {stage} · {speaker}\n\n{statement}\n{fields}\n");
        }
    }
    text.replace("\n\n\n", "\n\n")
}

fn summarize<'a>(checks: impl IntoIterator<Item = &'a Check>) -> String {
    let summaries = checks.into_iter().map(markdown::check_summary);
    summaries.map(|summary| summary + "\n").collect()
}

fn submission_fields(
    task: &Task,
    config: &Config,
    stage_name: &str,
    extras: &SubmissionExtras,
) -> Vec<(&'static str, String)> {
    let mut fields = vec![
        ("Skills used", extras.skills.join(", ")),
        ("Paths read", extras.read.join(", ")),
    ];
    let mut stages = task.run.workflow.stages.iter();
    if extras.document.is_some()
        && let Some(stage) = stages.find(|stage| stage.name == stage_name)
        && let Some(name) = &stage.document
        && let Some(path) = path(task, config, name)
    {
        fields.push(("Document", path));
    }
    if let Some(hand_off) = &extras.next {
        fields.push(("Target", hand_off.target.clone()));
        fields.push(("Address", hand_off.address.join(", ")));
        fields.push(("Task", hand_off.task.clone()));
    }
    fields
}

/// Quotes every line, so that nobody's words can pass for an entry or a label.
fn quote(text: &str) -> String {
    let text = text.trim();
    if text.is_empty() {
        return String::new();
    }
    text.split(['\n', '\r'])
        .map(|line| format!("> {line}").trim_end().to_owned() + "\n")
        .collect()
}

/// Lists the fields that have a value. Each is kept on one line, so that it cannot pass for two.
fn list_fields(fields: &[(&str, String)]) -> String {
    let lines = fields
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| format!("**{name}:** {value}"));
    bullet_list(lines).replace('\r', " ").replace("\n  ", " ")
}
