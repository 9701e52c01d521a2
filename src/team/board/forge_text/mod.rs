//! What the gateway writes on a forge, and what bots are shown of the feedback from there.
//!
//! All that is posted goes through [`crate::host::forge::posted`], since models wrote most of it.

mod description;
mod feedback;
mod review;
mod template;

pub use self::description::{Description, status_description};
pub use self::feedback::{Reply, feedback_for_brief, replies};
pub use self::review::{inline_comments, review_body};
pub use self::template::find as find_template;
use super::cards;
use super::task::Task;
use crate::chat::markdown::code_block;
use crate::chat::{Chats, Text};
use crate::config::Language;
use crate::team::workflow::{Check, Finding, FindingResolution};

/// The gateway's own words, in the fleet's language.
#[derive(Clone, Copy)]
pub struct Words<'a> {
    pub chats: &'a Chats,
    pub language: Language,
    /// Not if the commands had private files or variables, which they may have printed. A forge may
    /// be public.
    pub shows_output: bool,
}

impl Words<'_> {
    fn say(self, kind: &str) -> String {
        let text = Text::new("forge_words").with("kind", kind);
        self.chats.render_text(&text)
    }

    /// The gateway's runs: `checks`, what the probes have shown, and the review's cases.
    fn proof(self, task: &Task, checks: &[Check]) -> String {
        let work = &task.run.work;
        let facts = Text::new("task_proof").with("proof", cards::proof_facts(work));
        let mut text = self.chats.render_text(&facts) + "\n\n";
        text += &cards::all_runs(work, checks, self.language, self.shows_output);
        let block = code_block(text.trim());
        if checks.is_empty() {
            return format!("{}\n\n{block}", self.say("no_checks"));
        }
        block
    }

    /// One line on a finding.
    fn finding_heading(self, finding: &Finding) -> String {
        let flaw = &finding.flaw;
        let state = match &finding.closed {
            Some(FindingResolution::Resolved) => self.say("resolved"),
            Some(FindingResolution::Dismissed(_)) => self.say("dismissed"),
            Some(FindingResolution::Deferred) => self.say("deferred"),
            None => String::new(),
        };
        let title = flaw.title.replace('\n', " ");
        format!("**{} {}** {title} {state}", flaw.severity, finding.id)
    }
}
