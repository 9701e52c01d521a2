//! A task's documents. The gateway keeps them and commits them with the merge, so no role can write
//! another's. Pure.

use super::prose::{self, bullet_list};
use super::report;
use super::task::{LogEntry, LogEvent, Task};
use crate::base::secret::redact;
use crate::config::workflow::{LOG_DOCUMENT, StageKind, StageOutcome, Workflow};
use crate::config::{Actor, Config, compile_glob};
use crate::team::workflow::{Event, Submission};

pub fn path(task: &Task, config: &Config, name: &str) -> Option<String> {
    let date = task.lifecycle.created.format(&config.timezone, "%F");
    Some(
        task.run
            .workflow
            .documents
            .get(name)?
            .replace("{task}", &task.slug)
            .replace("{date}", &date),
    )
}

/// Whether a path is that of any task's document.
pub fn is_one(workflow: &Workflow) -> impl Fn(&str) -> bool + use<> {
    let pattern = |place: &String| {
        place
            .replace("{task}", "[0-9]*-????")
            .replace("{date}", "????-??-??")
    };
    let globs: Vec<_> = workflow
        .documents
        .values()
        .filter_map(|place| compile_glob(&pattern(place)))
        .collect();
    move |path| globs.iter().any(|glob| glob.is_match(path))
}

/// The text that a record stage gives its document.
pub fn record(task: &Task, template: &str) -> String {
    let (run, roles) = (&task.run, &task.run.stage().signers);
    let notes = run
        .outputs
        .documents
        .notes
        .iter()
        .filter(|(_, role, _)| roles.contains(role));
    let notes = notes.map(|(stage, role, words)| {
        format!("{role}, {}: {words}", run.workflow.stages[*stage].name)
    });
    let order = run
        .plan
        .order
        .as_ref()
        .map_or_else(|| task.details.request.clone(), prose::order);
    let (notes, title) = (
        bullet_list(notes),
        format!("#{} {}", task.id, task.details.title),
    );
    // In one pass, so that nothing that a bot wrote is taken for a placeholder.
    let values = [("{title}", title), ("{order}", order), ("{notes}", notes)];
    let fill = |piece: &str| {
        values
            .iter()
            .find_map(|(name, value)| Some(format!("{}{value}", piece.strip_suffix(name)?)))
            .unwrap_or_else(|| piece.into())
    };
    template.split_inclusive('}').map(fill).collect()
}

/// Each with its path, for work that stays on its branch.
pub fn for_the_branch(task: &Task, config: &Config, log: &[LogEntry]) -> Vec<(String, String)> {
    with_log(task, config, communication(task, config, log))
}

/// The log then ends with the merge's label, which is true once they are in the project.
pub fn for_the_merge(task: &Task, config: &Config, log: &[LogEntry]) -> Vec<(String, String)> {
    let merge = task
        .run
        .workflow
        .stages
        .iter()
        .find(|stage| stage.kind == StageKind::Merge);
    let closing = merge.and_then(|stage| {
        let (label, signers) = (
            stage.labels.get(&StageOutcome::Done)?,
            stage.signers.join(", "),
        );
        Some(format!(
            "## With this commit · {} · {}\n\n- **Labels:** {label} by {signers}\n",
            stage.name,
            Actor::Gateway
        ))
    });
    with_log(
        task,
        config,
        communication(task, config, log) + &closing.unwrap_or_default(),
    )
}

fn with_log(task: &Task, config: &Config, log: String) -> Vec<(String, String)> {
    let written = task
        .run
        .outputs
        .documents
        .texts
        .iter()
        .map(|(name, text)| (name.as_str(), text.clone()));
    let all = written.chain([(LOG_DOCUMENT, log)]);
    all.filter_map(|(name, text)| {
        Some((
            path(task, config, name)?,
            format!("{}\n", redact(text.trim())),
        ))
    })
    .collect()
}

fn communication(task: &Task, config: &Config, log: &[LogEntry]) -> String {
    let stages = &task.run.workflow.stages;
    let (mut text, mut handed) = (
        format!(
            "# Communication log of #{} {}\n\n",
            task.id, task.details.title
        ),
        None,
    );
    for LogEntry {
        at,
        stage,
        what,
        labels,
    } in log
    {
        let mut fields = Vec::new();
        let (agent, said) = match what {
            LogEvent::Event(Event::Submitted(by, submission, enclosure)) => {
                let next = enclosure.next.as_ref();
                let receipt = std::mem::replace(&mut handed, next.map(|_| by));
                fields
                    .extend(receipt.map(|from| ("Accepted", format!("the hand-off from {from}"))));
                fields.extend([
                    ("Skills used", enclosure.skills.join(", ")),
                    ("Paths read", enclosure.read.join(", ")),
                ]);
                let own = stages
                    .iter()
                    .find(|it| it.name == *stage)
                    .and_then(|it| it.document.as_deref());
                fields.extend(
                    own.filter(|_| enclosure.document.is_some())
                        .and_then(|name| Some(("Document", path(task, config, name)?))),
                );
                if let Some(next) = next {
                    fields.extend([
                        ("Target", next.target.clone()),
                        ("Address", next.address.join(", ")),
                        ("Task", next.task.clone()),
                    ]);
                }
                let said = if let Submission::Result(result) = &**submission {
                    result.summary.clone()
                } else {
                    report::submitted(submission)
                };
                (
                    enclosure.person.clone().unwrap_or_else(|| by.to_string()),
                    said,
                )
            }
            LogEvent::Event(Event::Blocked(block)) => {
                fields.push(("Blocker", format!("{:?} {}", block.reason, block.detail)));
                (Actor::Gateway.to_string(), String::new())
            }
            // Commands' output is in the task's report.
            LogEvent::Event(
                Event::Verified(crate::team::workflow::Verification { checks, .. })
                | Event::CasesRan(checks),
            ) => (
                Actor::Gateway.to_string(),
                checks
                    .iter()
                    .map(|check| prose::outcome(check) + "\n")
                    .collect(),
            ),
            // They would change the commit with each try to merge it.
            LogEvent::Event(Event::Merging(_) | Event::NotMerged) => continue,
            other => (
                Actor::Gateway.to_string(),
                report::tell(other).unwrap_or_default(),
            ),
        };
        fields.push(("Labels", labels.join(", ")));
        let fields = bullet_list(
            fields
                .iter()
                .filter(|(_, value)| !value.is_empty())
                .map(|(name, value)| format!("**{name}:** {value}")),
        );
        if !fields.is_empty() || !said.trim().is_empty() {
            // Quoted, so that nobody's words can pass for an entry or a label.
            let said: String = said
                .trim()
                .split(['\n', '\r'])
                .filter(|_| !said.trim().is_empty())
                .map(|line| format!("> {line}").trim_end().to_owned() + "\n")
                .collect();
            let fields = fields.replace('\r', " ").replace("\n  ", " ");
            text += &format!(
                "## {} · {stage} · {agent}\n\n{said}\n{fields}\n",
                at.format(&config.timezone, "%F %T")
            );
        }
    }
    text.replace("\n\n\n", "\n\n")
}
