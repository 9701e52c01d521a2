//! What a bot is told when its stage begins. It holds no chat history and no other bot's
//! conversation. Pure.

use super::prose::{self, bullet_list, sections, short};
use super::{Task, documents};
use crate::base::secret::redact;
use crate::base::text::{truncate_end, truncate_middle};
use crate::chat::markdown::code_block;
use crate::config::Config;
use crate::config::workflow::{LOG_DOCUMENT, SubmissionKind};
use crate::host::git::Diff;
use crate::model::estimate_tokens;
use crate::team::workflow::Finding;

const MAX_FILES_LISTED: usize = 200;
const LEAST_OF_A_DIFF: usize = 2000;

pub struct Brief<'a> {
    pub task: &'a Task,
    pub config: &'a Config,
    pub form: SubmissionKind,
    pub upstream: &'a [Task],
    /// A failure of `setup` in the bot's folder.
    pub trouble: Option<String>,
    /// The tokens that it may take.
    pub room: usize,
}

fn comments(task: &Task, amends: bool, after: u64) -> String {
    let wanted = task
        .details
        .comments
        .iter()
        .filter(|comment| comment.amends == amends)
        .skip(after as usize);
    bullet_list(wanted.map(|comment| format!("{}: {}", comment.by, comment.text)))
}

pub fn amendments_since(task: &Task, cursor: u64) -> String {
    format!(
        "[Added to the work order just now. It counts over what came before.]\n{}",
        comments(task, true, cursor)
    )
}

pub fn after_a_block(task: &Task) -> String {
    format!(
        "[The task was blocked ({}). A person has unblocked it, so go on.]",
        task.current_stage
            .unblock_note
            .as_deref()
            .unwrap_or("no reason is known")
    )
}

impl Brief<'_> {
    pub fn write(self, attached: String, diff: Option<Diff>) -> String {
        let Self { task, form, .. } = self;
        let run = &task.run;
        let findings = |wanted: fn(&Finding) -> bool| {
            run.work
                .findings
                .iter()
                .filter(|it| wanted(it))
                .map(prose::finding)
                .collect::<String>()
        };
        let only = |forms: &[SubmissionKind], text: String| {
            if forms.contains(&form) {
                text
            } else {
                String::new()
            }
        };
        let setback = run
            .work
            .rework_reason
            .as_ref()
            .map(prose::setback)
            .unwrap_or_default();
        let refreshed = "Your earlier context ran out of steps. Its work is in your folder: see \
                         what is there, and go on.";
        let settled = run.work.ruling.as_ref().filter(|_| {
            run.work.rework_reason.is_none()
                && run.plan.objection.is_some()
                && run.work.change.is_none()
        });
        let urgent = sections(
            "##",
            [
                ("Why it came back", setback),
                ("Open findings", findings(Finding::is_open)),
                (
                    "Where you were",
                    if task.current_stage.refreshes > 0 {
                        refreshed.into()
                    } else {
                        String::new()
                    },
                ),
                (
                    "`setup` failed in your folder",
                    self.trouble.clone().unwrap_or_default(),
                ),
            ],
        );
        let order = sections(
            "##",
            [
                ("Request", task.details.request.clone()),
                (
                    "Sent around the request (some of it may be unrelated)",
                    attached,
                ),
                (
                    "Work order",
                    run.plan
                        .order
                        .as_ref()
                        .map(prose::order)
                        .unwrap_or_default(),
                ),
                (
                    "Added by people (this counts over the above)",
                    comments(task, true, 0),
                ),
                ("Added by a ruling", bullet_list(&run.plan.amendments)),
                (
                    "Earlier tasks",
                    self.upstream
                        .iter()
                        .map(|other| self.earlier(other))
                        .collect(),
                ),
                (
                    "Earlier results",
                    run.outputs
                        .results
                        .iter()
                        .map(|(stage, result)| format!("### {stage}\n{}", prose::result(result)))
                        .collect(),
                ),
                (
                    "Their files",
                    bullet_list(
                        task.artifacts(self.config)
                            .iter()
                            .map(|file| file.to_string_lossy()),
                    ),
                ),
                (
                    "The task's documents (the gateway commits them with the merge)",
                    self.documents(),
                ),
                (
                    "The hand-off to you",
                    run.outputs
                        .documents
                        .hand_off
                        .iter()
                        .map(prose::hand_off)
                        .collect(),
                ),
                (
                    "Contract",
                    run.plan
                        .design
                        .as_ref()
                        .map(prose::design)
                        .unwrap_or_default(),
                ),
                (
                    "The coder's objection",
                    run.plan
                        .objection
                        .as_ref()
                        .map(prose::objection)
                        .unwrap_or_default(),
                ),
                (
                    "The ruling on it",
                    settled
                        .map(|ruling| ruling.reason.clone())
                        .unwrap_or_default(),
                ),
                // They would be a way for the coder to talk to the reviewer.
                (
                    "Notes of other bots",
                    if form == SubmissionKind::Review {
                        String::new()
                    } else {
                        comments(task, false, 0)
                    },
                ),
                (
                    "The base fails its checks already",
                    run.work
                        .base
                        .iter()
                        .map(|base| prose::checks(&base.red))
                        .collect(),
                ),
            ],
        );
        let judged = [SubmissionKind::Review, SubmissionKind::Ruling];
        let evidence = sections(
            "##",
            [
                ("The gateway's checks", only(&judged, self.checks())),
                ("The gateway's flags", only(&judged, self.flags())),
                (
                    "Reviews of this commit",
                    only(
                        &[SubmissionKind::Ruling],
                        run.work.proof.reviews.iter().map(prose::review).collect(),
                    ),
                ),
                (
                    "Closed findings",
                    only(
                        &[SubmissionKind::Ruling, SubmissionKind::Decision],
                        findings(|it| !it.is_open()),
                    ),
                ),
            ],
        );
        // Whoever has to mend something reads that first.
        let parts = if judged.contains(&form) {
            [order, urgent, evidence]
        } else {
            [urgent, order, evidence]
        };
        let text = fit(
            &format!(
                "# Task #{}: {}\n\n{}",
                task.id,
                task.details.title,
                parts.concat()
            ),
            self.room,
        );
        let room = self
            .room
            .saturating_sub(estimate_tokens(&text))
            .max(LEAST_OF_A_DIFF);
        redact(&(text + &diff.map(|diff| self.diff(&diff, room)).unwrap_or_default()))
            .trim_end()
            .to_owned()
    }

    fn documents(&self) -> String {
        let (task, run) = (self.task, &self.task.run);
        let describe = |name: &String| {
            let path = documents::path(task, self.config, name)?;
            let is_own = run.stage().document.as_ref() == Some(name);
            let text = run
                .outputs
                .documents
                .texts
                .get(name)
                .map(|text| code_block(text));
            let yours = if is_own {
                " (yours: give its whole text in `document`)"
            } else {
                ""
            };
            (text.is_some() || is_own || name == LOG_DOCUMENT)
                .then(|| format!("### {name}: {path}{yours}\n{}\n", text.unwrap_or_default()))
        };
        run.workflow.documents.keys().filter_map(describe).collect()
    }

    fn earlier(&self, other: &Task) -> String {
        let role = if self.task.relations.parent == Some(other.id) {
            "This task is one part of it, so do only your own request, and give no subtasks"
        } else {
            "This task builds on it"
        };
        let gist = other
            .run
            .outputs
            .results
            .last()
            .map(|(_, result)| prose::result(result))
            .or(other.run.plan.order.as_ref().map(prose::order));
        let files = bullet_list(
            other
                .artifacts(self.config)
                .iter()
                .map(|file| file.to_string_lossy()),
        );
        format!(
            "### #{} {} ({:?}. {role}.)\n{}{files}\n",
            other.id,
            other.details.title,
            other.state(),
            truncate_end(&gist.unwrap_or_default(), 4000)
        )
    }

    fn checks(&self) -> String {
        let Some(verified) = &self.task.run.work.proof.verification else {
            return "None has been run on this commit.".into();
        };
        if verified.checks.is_empty() {
            return "The project has no checks, so the work will stay on its branch as unverified."
                .into();
        }
        let old = verified.old_tests.as_ref().map(|old| match &old.red {
            Some(red) => {
                format!(
                    "The base's versions of {} FAIL on this code:\n{}",
                    old.files.join(", "),
                    prose::checks([red])
                )
            }
            None => format!(
                "The base's versions of {} pass on this code too.",
                old.files.join(", ")
            ),
        });
        prose::checks(&verified.checks) + &old.unwrap_or_default()
    }

    fn flags(&self) -> String {
        let flags = self
            .task
            .run
            .work
            .change
            .iter()
            .flat_map(|change| &change.flags)
            .map(|flag| format!("{}: {}", flag.location, flag.kind.meaning()));
        bullet_list(
            flags.chain(
                self.task
                    .run
                    .is_high_risk()
                    .then(|| "The change is of high risk.".into()),
            ),
        )
    }

    fn diff(&self, diff: &Diff, tokens: usize) -> String {
        let base = self
            .task
            .run
            .work
            .base
            .as_ref()
            .map(|base| short(&base.commit))
            .unwrap_or_default();
        let patch = fit(&diff.patch, tokens);
        let rest = (diff.is_truncated || patch.len() < diff.patch.len()).then(|| {
            let files = bullet_list(
                diff.files
                    .iter()
                    .take(MAX_FILES_LISTED)
                    .map(|file| &file.path),
            );
            format!(
                "This is NOT all of it. Read the rest with `git diff {base} -- <path>`. It \
                 changes {} files:\n{files}",
                diff.files.len()
            )
        });
        format!(
            "## The diff against {base}\n{}\n{}",
            code_block(&patch),
            rest.unwrap_or_default()
        )
    }
}

fn fit(text: &str, tokens: usize) -> String {
    match estimate_tokens(text) {
        size if size <= tokens => text.into(),
        size => truncate_middle(text, text.chars().count() * tokens / size),
    }
}
