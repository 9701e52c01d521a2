//! Publishes a finished audit: its card, its proposals' cards, and a report file that is kept with
//! the task.

use std::path::Path;

use super::findings::Findings;
use super::index::Audit;
use super::proposal::{self, Proposal};
use super::submission::AuditSubmission;
use crate::agent::RunContext;
use crate::chat::markdown::code_block;
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Chats, Text, Tone, access};
use crate::config::draft;
use crate::store::{Result, Transaction};
use crate::team::board::Task;

/// How much of the audit's id is in the name of its report file.
const ID_CHARS_IN_FILE_NAME: usize = 6;

/// What a finished audit has found.
pub struct AuditReport {
    pub task: Task,
    pub submission: AuditSubmission,
    /// The model that answered, which may be a fallback.
    pub model: String,
}

impl AuditReport {
    pub async fn publish(
        &self,
        transaction: &mut Transaction<'_>,
        chats: &Chats,
        audit: &Audit,
        context: &RunContext,
    ) -> Result<()> {
        let config = &context.config;
        let leads = access::leads(transaction.store(), config).await?;
        let mut places = vec![audit.place.clone()];
        if let Some(place) = audit.place.escalation_place(&leads) {
            places.push(place);
        }
        let drafts = &self.submission.drafts;
        let proposals =
            proposal::create_all(transaction, self.task.id, &context.bot, &places, drafts).await?;

        let body = findings_markdown(chats, &self.submission.findings);
        let headline = self.headline(context, proposals.len());

        // The file is written before the commit, so that no card names a missing file. If the
        // commit is tried again, the same file is replaced.
        let short_id: String = audit.id.chars().take(ID_CHARS_IN_FILE_NAME).collect();
        let folder = self.task.records_folder(config);
        let file = folder.join(format!("audit-{short_id}.md"));
        let content = file_content(chats, &headline, &body, &proposals);
        let shown_file = match draft::replace_file(&file, content.as_bytes()) {
            Ok(()) => file.strip_prefix(&config.home).ok(),
            Err(error) => {
                tracing::warn!(%error, task = self.task.id.0, "cannot keep an audit's report");
                None
            }
        };

        let card = Card::task(Tone::Info, headline.with("file", shown_file), body);
        let delivery = Delivery::new(&audit.place, card).with_default_sender(&context.bot);
        outbox::post(transaction, &delivery);
        for (position, proposal) in proposals.iter().enumerate() {
            // One mention is enough for all of them.
            let leads_to_ping = if position == 0 { &leads[..] } else { &[] };
            proposal.ask_for_decision(transaction, leads_to_ping);
        }
        Ok(())
    }

    /// The top of the card and of the file. It names no file yet.
    fn headline(&self, context: &RunContext, proposal_count: usize) -> Text {
        let findings = &self.submission.findings;
        Text::new("audit_done")
            .with("id", self.task.id)
            .with("title", &self.task.details.title)
            .with("result", findings.result)
            .with("cause", findings.cause)
            .with("workflow_is_at_fault", findings.workflow_fault.is_some())
            .with("proposals", proposal_count)
            .with("model", &self.model)
            .with("spent", context.meter.total())
            .with("file", None::<&Path>)
    }
}

fn findings_markdown(chats: &Chats, findings: &Findings) -> String {
    let sections = [
        ("audit_repeats", findings.repeated_mistakes.as_slice()),
        ("audit_workflow", findings.workflow_fault.as_slice()),
        ("audit_keep", findings.worth_keeping.as_slice()),
    ];
    let mut markdown = findings.summary.clone();
    for (title_key, points) in sections {
        if !points.is_empty() {
            let title = chats.render_text(&Text::new(title_key));
            markdown += &format!("\n\n**{title}**\n- {}", points.join("\n- "));
        }
    }
    markdown
}

fn file_content(chats: &Chats, headline: &Text, body: &str, proposals: &[Proposal]) -> String {
    let mut content = format!("# {}\n\n{body}\n", chats.render_text(headline));
    for proposal in proposals {
        let title = chats.render_text(&proposal.text());
        content += &format!("\n## {title}\n\n{}\n", code_block(&proposal.diff));
    }
    content
}
