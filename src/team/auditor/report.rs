//! A finished audit: its card, its proposals' cards, and the report that is kept with the task.

use super::docket::Audit;
use super::proposal;
use super::submission::{Findings, Taken};
use crate::agent::RunContext;
use crate::chat::access;
use crate::chat::markdown::code_block;
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Chats, Text, Tone};
use crate::config::draft;
use crate::store::{Result, Transaction};
use crate::team::board::Task;

pub struct Report {
    pub task: Task,
    pub taken: Taken,
    /// The one that answered, which may be a fallback.
    pub model: String,
}

impl Report {
    pub async fn publish(
        &self,
        transaction: &mut Transaction<'_>,
        chats: &Chats,
        audit: &Audit,
        context: &RunContext,
    ) -> Result<()> {
        let (
            Self {
                task,
                taken: Taken { findings, drafts },
                model,
            },
            config,
        ) = (self, &context.config);
        let leads = access::leads(transaction.store(), config).await?;
        let places: Vec<_> = [audit.place.clone()]
            .into_iter()
            .chain(audit.place.escalation_place(&leads))
            .collect();
        let proposals = proposal::file(transaction, task.id, &context.bot, &places, drafts).await?;

        let file = task.records(config).join(format!(
            "audit-{}.md",
            audit.id.chars().take(6).collect::<String>()
        ));
        let (body, verdict) = (
            body(chats, findings),
            Text::new("audit_done")
                .with("id", task.id)
                .with("title", &task.details.title)
                .with("result", findings.result)
                .with("cause", findings.cause)
                .with("workflow_is_at_fault", findings.workflow_fault.is_some())
                .with("proposals", proposals.len())
                .with("model", model)
                .with("spent", context.meter.total())
                .with("file", None::<&str>),
        );
        let diffs = proposals.iter().map(|it| {
            format!(
                "\n## {}\n\n{}\n",
                chats.render_text(&it.text()),
                code_block(&it.diff)
            )
        });
        let whole = format!(
            "# {}\n\n{body}\n{}",
            chats.render_text(&verdict),
            diffs.collect::<String>()
        );
        // Before the commit, which may be tried again: the name stays the same, and no card names a
        // missing file.
        let kept = draft::replace_file(&file, whole.as_bytes());
        let kept = kept.inspect_err(
            |error| tracing::warn!(%error, task = task.id.0, "cannot keep an audit's report"),
        );
        let shown = kept
            .ok()
            .and_then(|()| file.strip_prefix(&config.home).ok());

        let card = Card::task(Tone::Info, verdict.with("file", shown), body);
        outbox::post(
            transaction,
            &Delivery::new(&audit.place, card).with_default_sender(&context.bot),
        );
        for (index, proposal) in proposals.iter().enumerate() {
            // One mention is enough for all of them.
            proposal.ask(transaction, if index == 0 { &leads } else { &[] });
        }
        Ok(())
    }
}

fn body(chats: &Chats, findings: &Findings) -> String {
    let parts = [
        ("audit_repeats", findings.repeated_mistakes.as_slice()),
        ("audit_workflow", findings.workflow_fault.as_slice()),
        ("audit_keep", findings.worth_keeping.as_slice()),
    ];
    parts
        .into_iter()
        .filter(|(_, points)| !points.is_empty())
        .fold(findings.summary.clone(), |body, (title, points)| {
            format!(
                "{body}\n\n**{}**\n- {}",
                chats.render_text(&Text::new(title)),
                points.join("\n- ")
            )
        })
}
