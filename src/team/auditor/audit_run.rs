//! An audit as a supervised job: one run of an agent that reads a task's log and submits findings.

use async_trait::async_trait;

use super::index::{self, Audit};
use super::report::AuditReport;
use super::submission::SUBMISSIONS;
use super::{prompts, tools};
use crate::agent::tool::AgentMode;
use crate::agent::{
    Agent, AgentBuilder, Engine, Failure, History, Instructions, Interruption, Reply,
    RequiredEnding, RunContext, RunResult,
};
use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::chat::outbox::{self, Delivery};
use crate::chat::settings::room_at;
use crate::chat::{Card, Text};
use crate::jobs::{Outcome, Supervised, Supervisor, notices};
use crate::model::Message;
use crate::store::{Commit, Lease, Result, Transaction};
use crate::team::board::Task;

const AUDITOR_MODEL: &str = "strong";
const MAX_DETAIL_CHARS: usize = 600;

pub(super) struct AuditRun<'a> {
    pub supervisor: &'a Supervisor,
    /// The audit's id.
    pub id: String,
}

#[async_trait]
impl Supervised for AuditRun<'_> {
    type State = Audit;
    /// `None` if the model submitted nothing.
    type Output = Option<AuditReport>;

    const MAX_CRASHES: u8 = 2;

    async fn begin(
        &self,
        transaction: &mut Transaction<'_>,
        lease: &Lease,
    ) -> Result<Option<(RunContext, Audit)>> {
        let Some(audit) = index::find(transaction, |audit| audit.id == self.id).await? else {
            return Ok(None);
        };
        let config = self.supervisor.config.get();
        let Some(room) = room_at(transaction, &config, &audit.place).await? else {
            tracing::warn!(
                task = audit.task.0,
                "no audit, as its chat is no longer a room"
            );
            close(transaction, &audit).await?;
            return Ok(None);
        };
        // The audit posts through the coordinator's account, and is charged under its name.
        let context = RunContext::new(
            audit.turn(),
            room.coordinator().clone(),
            audit.place.clone(),
            audit.epoch_snapshot.clone(),
            lease.clone(),
            config,
        );
        Ok(Some((context, audit)))
    }

    async fn work(&self, context: &RunContext, audit: &Audit) -> RunResult<Option<AuditReport>> {
        let store = self.supervisor.store();
        let config = &context.config;
        let task = Task::load(store, audit.task).await?;
        let task = task.ok_or(Failure::Internal)?;
        let keep_entries = config.store.keep_entries;
        let mut history =
            History::load(store, &audit.conversation(), &context.bot, keep_entries).await?;
        let spent = history.spent_by(&context.run_id);
        context.meter.carry_over(spent.unwrap_or_default());

        // After a restart, the findings may have been submitted already.
        let submission_key = SUBMISSIONS.key(&audit.id);
        if store.get(&submission_key).await?.is_none() {
            let agent = self.build_agent(context).await?;
            if history.messages().is_empty() {
                let max_log_chars = agent.max_history_tokens() / 2;
                let opening =
                    prompts::opening_message(store, config, &task, &audit.place, max_log_chars)
                        .await?;
                history.begin_turn(&context.run_id, Message::user(opening), 0);
            } else if spent.is_none() {
                // The audit has a fresh budget, and so a new turn.
                history.continue_turn(&context.run_id, Message::user("Go on with the audit."), 0);
            }
            let reply = agent.run(&mut history).await?;
            if !matches!(reply, Reply::Submitted) {
                return Ok(None);
            }
        }

        let submission = store.get(&submission_key).await?.ok_or(Failure::Internal)?;
        let model = last_model(&history).ok_or(Failure::Internal)?;
        Ok(Some(AuditReport {
            task,
            submission,
            model,
        }))
    }

    async fn conclude(
        &self,
        transaction: &mut Transaction<'_>,
        context: &RunContext,
        audit: &Audit,
        outcome: &Outcome<Option<AuditReport>>,
    ) -> Result<()> {
        match outcome {
            Ok(Some(report)) => {
                let chats = &self.supervisor.chats;
                report.publish(transaction, chats, audit, context).await?;
            }
            Ok(None) | Err(Interruption::Parked(_)) => {
                post_failure_card(transaction, audit, "no_submission", "");
            }
            Err(Interruption::Failed(failure)) => post_failure(transaction, audit, failure),
            Err(Interruption::Stopped) => {}
            Err(Interruption::Paused(limit)) => {
                let card = notices::paused(limit, context);
                outbox::post(transaction, &Delivery::new(&audit.place, card));
                let mut paused = audit.clone();
                paused.pause = Some(limit.into());
                return index::update(transaction, &paused).await;
            }
        }
        close(transaction, audit).await
    }
}

impl AuditRun<'_> {
    async fn build_agent<'a>(&'a self, context: &'a RunContext) -> RunResult<Agent<'a>> {
        let mut builder = AgentBuilder::load(&self.supervisor.services, context).await?;
        builder.identity.name = format!("{}/auditor", context.bot);
        let engine = Engine::Model(builder.named_model(AUDITOR_MODEL)?);
        let instructions = Instructions {
            system_prompt: prompts::system_prompt(&context.config),
            tools: tools::all(),
            mode: AgentMode::Chat,
            required_ending: RequiredEnding::Submission,
        };
        let environment = builder.chat_environment();
        Ok(builder.build(engine, instructions, environment))
    }
}

/// The model that wrote the history's last answer.
fn last_model(history: &History) -> Option<String> {
    let mut newest_first = history.messages().iter().rev();
    newest_first.find_map(|message| match message {
        Message::Assistant(answer) => Some(answer.model.clone()),
        _ => None,
    })
}

pub(super) async fn close(transaction: &mut Transaction<'_>, audit: &Audit) -> Result<()> {
    transaction.delete(&SUBMISSIONS.key(&audit.id));
    index::remove(transaction, &audit.id).await
}

pub(super) fn post_failure(commit: &mut Commit, audit: &Audit, failure: &Failure) {
    let (reason, detail) = match failure {
        Failure::Model(error) => ("model", format!("models.{}: {}", error.model, error.detail)),
        Failure::NoModel(name) => ("model", format!("fleet.toml has no [models.{name}]")),
        Failure::Refused(detail) => ("refused", detail.clone()),
        Failure::TooManyModelCalls | Failure::Stuck(_) => ("no_submission", String::new()),
        Failure::Crashed => ("crashed", String::new()),
        Failure::NoProfile | Failure::CodingAgent(..) | Failure::Internal => {
            ("internal", String::new())
        }
    };
    post_failure_card(commit, audit, reason, &detail);
}

/// `reason` selects a sentence of the text `audit_failed`.
fn post_failure_card(commit: &mut Commit, audit: &Audit, reason: &str, detail: &str) {
    let text = Text::new("audit_failed")
        .with("id", audit.task)
        .with("why", reason)
        .with("detail", truncate_end(&redact(detail), MAX_DETAIL_CHARS));
    let card = Card::warning(text).with_button("audit_again", &format!("/audit {}", audit.task));
    outbox::post(commit, &Delivery::new(&audit.place, card));
}
