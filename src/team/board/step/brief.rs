//! The brief: what a bot is told when its stage begins.
//!
//! It holds no other bot's conversation, and only that of an order stage holds any of the chat.

use super::brief_diff;
use super::brief_repository::RepositoryNotes;
use crate::base::secret::redact;
use crate::base::text::{bullet_list, truncate_end, truncate_middle};
use crate::chat::markdown::code_block;
use crate::config::workflow::{LOG_DOCUMENT, SubmissionKind};
use crate::config::{Config, Project, path_matcher};
use crate::host::git::Diff;
use crate::model::estimate_tokens;
use crate::team::board::markdown::{self, optional, sections, short_commit};
use crate::team::board::task::Task;
use crate::team::board::task_log::Comment;
use crate::team::board::{documents, evidence_text, forge_text};
use crate::team::workflow::flags::FlagKind;
use crate::team::workflow::{Check, Finding};

const MAX_UPSTREAM_RESULT_CHARS: usize = 4000;
/// The diff gets this much, even if the rest of the brief has used up all its tokens.
const MIN_DIFF_TOKENS: usize = 2000;

const AFTER_REFRESH: &str = "Your earlier context ran out of steps. Its work is in your folder: \
                             see what is there, and go on.";

const REVISION: &str = "People have added to the work order, and the work is under way. Submit the \
                        order again as it now stands, with a title that fits. Change only what \
                        their words change, without a new look at the project.";
const SUBJECTS_SHOWN: usize = 5;

/// What a brief is made from.
pub struct Brief<'a> {
    pub task: &'a Task,
    pub config: &'a Config,
    pub submission_kind: SubmissionKind,
    /// The task's parent, and the tasks that it depends on.
    pub upstream: &'a [Task],
    /// The command of `setup` that failed in the bot's folder.
    pub setup_failure: Option<Check>,
    pub notes: RepositoryNotes,
    pub max_tokens: usize,
}

/// The work, for a bot that is to judge it.
pub struct Diffs<'a> {
    pub project: &'a Project,
    /// Against the base.
    pub whole: Diff,
    pub since_last_review: Option<Diff>,
}

/// Tells a working bot of the amendments after the first `seen_count`.
pub fn amendments_since(task: &Task, seen_count: u64) -> String {
    let unseen = list_comments(task.amending_comments().skip(seen_count as usize));
    format!("[Added to the work order just now. It counts over what came before.]\n{unseen}")
}

/// Tells a bot that goes on in its old context why: its review has come back, or else the task has
/// been unblocked.
pub fn why_resumed(task: &Task) -> String {
    let proof = &task.run.work.proof;
    if let Some(reason) = &proof.review_return {
        let probes = optional(&proof.verification, |verification| {
            evidence_text::probes(&verification.probes)
        });
        let reason = evidence_text::review_return(reason);
        return format!("[Your review does not count yet. Submit it again.]\n{reason}\n\n{probes}");
    }
    let note = task.current_stage.unblock_note.as_deref();
    let reason = note.unwrap_or("no reason is known");
    format!("[The task was blocked ({reason}). A person has unblocked it, so go on.]")
}

fn list_comments<'a>(comments: impl Iterator<Item = &'a Comment>) -> String {
    bullet_list(comments.map(|comment| format!("{}: {}", comment.by, comment.text)))
}

impl Brief<'_> {
    pub fn render(&self, attachment_text: String, diffs: Option<Diffs>) -> String {
        let problems = if self.task.run.is_revising_order() {
            sections([("What to do now", REVISION.into())])
        } else {
            self.problem_sections()
        };
        let order = self.order_sections(attachment_text);
        let evidence = self.evidence_sections();
        // A bot that has to mend something reads that first. A judge starts from the order.
        let body = if self.is_for_judge() {
            [order, problems, evidence].concat()
        } else {
            [problems, order, evidence].concat()
        };

        let task = self.task;
        let text = format!("# Task #{}: {}\n\n{body}", task.id, task.details.title);
        let mut text = truncate_to_tokens(&text, self.max_tokens);
        if let Some(diffs) = diffs {
            let tokens_left = self.max_tokens.saturating_sub(estimate_tokens(&text));
            let base = optional(&task.run.work.base, |base| short_commit(&base.commit));
            text += &brief_diff::render(
                &diffs.whole,
                diffs.since_last_review.as_ref(),
                diffs.project,
                &base,
                tokens_left.max(MIN_DIFF_TOKENS),
            );
        }
        redact(&text).trim_end().to_owned()
    }

    fn is_for_judge(&self) -> bool {
        matches!(
            self.submission_kind,
            SubmissionKind::Review | SubmissionKind::Ruling
        )
    }

    /// What has gone wrong so far.
    fn problem_sections(&self) -> String {
        let rework_reason = optional(&self.task.run.work.rework_reason, markdown::rework_reason);
        let proof = &self.task.run.work.proof;
        let review_return = optional(&proof.review_return, evidence_text::review_return);
        let was_refreshed = self.task.current_stage.refreshes > 0;
        let refresh_note = if was_refreshed { AFTER_REFRESH } else { "" };
        let setup_failure = markdown::checks(&self.setup_failure);
        let is_for_author = self.submission_kind == SubmissionKind::Work;
        let feedback = forge_text::feedback_for_brief(&self.task.run.forge.feedback, is_for_author);
        sections([
            ("Why it came back", rework_reason),
            ("Feedback on the pull request", feedback),
            ("Why your last review did not count", review_return),
            ("Open findings", self.findings_where(Finding::is_open)),
            ("Where you were", refresh_note.into()),
            ("`setup` failed in your folder", setup_failure),
        ])
    }

    /// What is to be done, and all that earlier stages and tasks have contributed.
    fn order_sections(&self, attachment_text: String) -> String {
        let task = self.task;
        let plan = &task.run.plan;
        let outputs = &task.run.outputs;

        let amendments = list_comments(task.amending_comments());
        let upstream = self.upstream.iter().map(|other| self.upstream_task(other));
        let pages = task.run.forge.linked.iter();
        let linked = pages.map(|page| format!("### {}\n{}\n", page.address, page.text));
        let results = outputs.results.iter().map(markdown::stage_result);
        let hand_off = optional(&outputs.documents.hand_off, markdown::hand_off);
        let objection = optional(&plan.objection, markdown::objection);
        let base_failure = optional(&task.run.work.base, |base| markdown::checks(&base.red));
        sections([
            ("Request", task.details.request.clone()),
            ("Linked pages", linked.collect()),
            (
                "The chat before the request (data, and some of it may be unrelated)",
                self.discussion(),
            ),
            (
                "Sent around the request (some of it may be unrelated)",
                attachment_text,
            ),
            ("Work order", optional(&plan.order, markdown::order)),
            ("Added by people (this counts over the above)", amendments),
            ("Added by a ruling", bullet_list(&plan.amendments)),
            ("Earlier tasks", upstream.collect()),
            ("Earlier results", results.collect()),
            ("Their files", markdown::artifacts(task, self.config)),
            (
                "The task's documents (the gateway commits them with the merge)",
                self.documents(),
            ),
            ("The hand-off to you", hand_off),
            ("Contract", optional(&plan.design, markdown::design)),
            ("The coder's objection", objection),
            ("The ruling on it", self.ruling_on_objection()),
            ("Notes of other bots", self.bot_notes()),
            ("The base fails its checks already", base_failure),
            ("The branch", self.side_branch()),
            ("Conventions of subfolders", self.notes.conventions.clone()),
            ("The commit message", self.commit_message()),
        ])
    }

    fn discussion(&self) -> String {
        if self.submission_kind != SubmissionKind::Order {
            return String::new();
        }
        self.task.details.discussion.clone()
    }

    fn side_branch(&self) -> String {
        let branch = self.task.side_branch();
        optional(&branch, |branch| format!("This task builds on `{branch}`."))
    }

    /// An author is shown the repository's style, and a ruling what it lets into the history.
    fn commit_message(&self) -> String {
        let work = &self.task.run.work;
        let mut text = optional(&work.commit_message, |message| {
            format!("It is now:\n{}\n", code_block(message))
        });
        match (self.submission_kind, &work.base) {
            (SubmissionKind::Work, Some(base)) if !base.subjects.is_empty() => {
                text += "Write `commit_message` in the style of these subjects:\n";
                text + &bullet_list(base.subjects.iter().take(SUBJECTS_SHOWN))
            }
            (SubmissionKind::Work | SubmissionKind::Ruling, _) => text,
            _ => String::new(),
        }
    }

    /// What the gateway and the reviewers have found, for the stages that decide on the work.
    fn evidence_sections(&self) -> String {
        let kind = self.submission_kind;
        let mut parts = Vec::new();
        if self.is_for_judge() {
            parts.push(("The gateway's checks", self.checks()));
            parts.push(("A lead has already approved", self.approvals()));
            parts.push(("The gateway's flags", self.flags()));
        }
        if kind == SubmissionKind::Ruling {
            let records = self.task.run.work.proof.reviews.iter();
            let reviews = records.map(markdown::review).collect();
            parts.push(("Reviews of this commit", reviews));
        }
        if matches!(kind, SubmissionKind::Ruling | SubmissionKind::Decision) {
            let closed = self.findings_where(|finding| !finding.is_open());
            parts.push(("Closed findings", closed));
        }
        sections(parts)
    }

    fn findings_where(&self, is_wanted: fn(&Finding) -> bool) -> String {
        let findings = self.task.run.work.findings.iter();
        let wanted = findings.filter(|finding| is_wanted(finding));
        wanted.map(markdown::finding).collect()
    }

    /// Before any work is submitted, a ruling can only have been on the objection. One that ordered
    /// rework is shown among the problems.
    fn ruling_on_objection(&self) -> String {
        let run = &self.task.run;
        if run.plan.objection.is_some()
            && run.work.change.is_none()
            && run.work.rework_reason.is_none()
            && let Some(ruling) = &run.work.ruling
        {
            return ruling.reason.clone();
        }
        String::new()
    }

    fn bot_notes(&self) -> String {
        // They would be a way for the coder to talk to the reviewer.
        if self.submission_kind == SubmissionKind::Review {
            return String::new();
        }
        let comments = self.task.details.comments.iter();
        list_comments(comments.filter(|comment| !comment.is_amendment))
    }

    /// The documents that have been written, the stage's own, and the log.
    fn documents(&self) -> String {
        let run = &self.task.run;
        let mut markdown = String::new();
        for name in run.workflow.documents.keys() {
            let Some(path) = documents::path(self.task, self.config, name) else {
                continue;
            };
            let text = run.outputs.documents.texts.get(name);
            let is_own = run.stage().document.as_ref() == Some(name);
            if text.is_none() && !is_own && name != LOG_DOCUMENT {
                continue;
            }

            let hint = if is_own {
                " (yours: give its whole text in `document`)"
            } else {
                ""
            };
            let text = text.map(|text| code_block(text)).unwrap_or_default();
            markdown += &format!("### {name}: {path}{hint}\n{text}\n");
        }
        markdown
    }

    fn upstream_task(&self, other: &Task) -> String {
        let is_included = self.notes.included_tasks.contains(&other.id);
        let has_checkout = self.task.run.work.base.is_some();
        let relation = match other.final_commit().map(short_commit) {
            _ if self.task.relations.parent == Some(other.id) => {
                "This task is one part of it, so do only your own request, and give no subtasks"
                    .into()
            }
            Some(commit) if is_included => format!("Your checkout has its change, {commit}"),
            Some(commit) if has_checkout => {
                format!(
                    "Your checkout may lack its change, {commit}, so look before you rely on it"
                )
            }
            Some(commit) => format!("Its commit is {commit}"),
            None => "This task builds on it".into(),
        };
        let summary = match other.run.outputs.results.last() {
            Some((_, result)) => markdown::result(result),
            None => markdown::order_or_request(other) + "\n",
        };
        let amendments = list_comments(other.amending_comments());
        let findings = other.run.work.findings.iter().map(markdown::finding);
        let mut summary = truncate_end(&summary, MAX_UPSTREAM_RESULT_CHARS);
        if self.task.relations.parent != Some(other.id) {
            summary += &truncate_end(&amendments, MAX_UPSTREAM_RESULT_CHARS);
            summary += &truncate_end(&findings.collect::<String>(), MAX_UPSTREAM_RESULT_CHARS);
        }
        let files = markdown::artifacts(other, self.config);
        let state = other.state().as_str();
        format!(
            "### #{} {} ({state}. {relation}.)\n{summary}{files}\n",
            other.id, other.details.title
        )
    }

    fn checks(&self) -> String {
        let Some(verification) = &self.task.run.work.proof.verification else {
            return "None has been run on this commit.".into();
        };
        if verification.checks.is_empty() {
            return "The project has no checks, so the work counts as unverified.".into();
        }

        evidence_text::verification(verification)
    }

    fn approvals(&self) -> String {
        let run = &self.task.run;
        let mut lines = Vec::new();
        if run.plan.is_order_approved {
            lines.push("The work order.".into());
        }
        let patterns = run.tests_that_may_change();
        if !patterns.is_empty() {
            lines.push(format!(
                "Existing tests may change or go in: {}. Judge whether the new ones are right.",
                patterns.join(", ")
            ));
        }
        bullet_list(lines)
    }

    fn flags(&self) -> String {
        let run = &self.task.run;
        let mut lines = Vec::new();
        if let Some(change) = &run.work.change {
            let may_change = path_matcher(run.tests_that_may_change());
            for flag in &change.flags {
                let path = flag.location.split(": ").next().unwrap_or_default();
                let is_about_tests =
                    matches!(flag.kind, FlagKind::ChangedTest | FlagKind::InlineTest);
                if is_about_tests && may_change(path) {
                    continue;
                }
                lines.push(format!("{}: {}", flag.location, flag.kind.meaning()));
            }
        }
        if run.is_high_risk() {
            lines.push("The change is of high risk.".into());
        }
        bullet_list(lines)
    }
}

/// Cuts out enough of the middle of `text` to leave about `max_tokens`.
fn truncate_to_tokens(text: &str, max_tokens: usize) -> String {
    let tokens = estimate_tokens(text);
    if tokens <= max_tokens {
        return text.into();
    }
    truncate_middle(text, text.chars().count() * max_tokens / tokens)
}
