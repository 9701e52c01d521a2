//! A speaker's tools: the one with which it submits its statement, and a wrapper that limits how
//! much it reads.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;

use super::ballot::{Ballot, Ruling};
use super::plan::ChatDetail;
use super::record::{Debate, SpeakingSlot, Statement, StatementContent};
use super::setup::SpendBaseline;
use super::{cards, schema};
use crate::agent::tool::{Plan, PlanResult, StoreChange, Tool, ToolEffect, ToolResult};
use crate::agent::{Agent, Engine, RunContext};
use crate::chat::outbox;
use crate::model::ToolSpec;
use crate::store::{Commit, Key, Result, Transaction};

/// How often one speaker may call its reading tools in all. This keeps its context small.
const MAX_READS: usize = 12;

/// The tool that takes the statement of one slot: `submit_ballot` for a side, and `submit_verdict`
/// for the judge.
pub(super) struct SubmitStatement {
    spec: ToolSpec,
    debate: Arc<Debate>,
    slot: SpeakingSlot,
    baseline: SpendBaseline,
}

impl SubmitStatement {
    pub fn new(debate: Arc<Debate>, slot: SpeakingSlot, baseline: SpendBaseline) -> Self {
        let spec = match debate.ballot_kind(slot) {
            Some(kind) => schema::submit_ballot(kind),
            None => schema::submit_verdict(),
        };
        Self {
            spec,
            debate,
            slot,
            baseline,
        }
    }

    pub fn statement_key(&self) -> Key<Statement> {
        self.slot.statement_key(self.debate.record.number)
    }

    /// Stores the statement of this tool's slot.
    pub fn save(
        &self,
        commit: &mut Commit,
        context: &RunContext,
        content: StatementContent,
        models: Vec<String>,
    ) {
        let statement = Statement {
            slot: self.slot,
            content,
            models,
            spent: self.baseline.spent(context),
        };
        commit.put(&self.statement_key(), &statement);
    }

    fn validate(&self, arguments: &str) -> Result<StatementContent, String> {
        match self.debate.ballot_kind(self.slot) {
            Some(kind) => {
                let ballot: Ballot = parse_arguments(arguments)?;
                let candidates = self.debate.candidates(self.slot);
                Ok(StatementContent::Ballot(
                    ballot.validate(kind, &candidates)?,
                ))
            }
            None => {
                let ruling: Ruling = parse_arguments(arguments)?;
                let were_sides_opposed = self.debate.stance(0).is_some();
                Ok(StatementContent::Ruling(
                    ruling.validate(were_sides_opposed)?,
                ))
            }
        }
    }

    fn post_ballot(&self, commit: &mut Commit, context: &RunContext, ballot: &Ballot) {
        let card = cards::statement(&self.debate, self.slot, ballot, context.config.language);
        let epoch_snapshot = match &card.author {
            Some(bot) => context.epoch_snapshot.for_bot(bot),
            None => context.epoch_snapshot.clone(),
        };
        let mut delivery = self.debate.record.delivery(card);
        delivery.epoch_snapshot = Some(epoch_snapshot);
        outbox::post(commit, &delivery);
    }
}

fn parse_arguments<T: DeserializeOwned>(arguments: &str) -> Result<T, String> {
    serde_json::from_str(arguments)
        .map_err(|error| format!("The arguments do not fit the tool's schema: {error}."))
}

impl Tool for SubmitStatement {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn effect(&self) -> ToolEffect {
        ToolEffect::Concludes
    }

    fn plan<'a>(&'a self, arguments: &'a str, _: &'a Agent<'a>) -> BoxFuture<'a, PlanResult<'a>> {
        Box::pin(async move {
            let change = SaveStatement {
                tool: self,
                content: self.validate(arguments)?,
            };
            Ok(Plan::in_store(arguments.into(), change))
        })
    }
}

/// Stores a statement and posts its card. They share one commit with the model's charges, so that
/// no statement is paid for or shown twice.
struct SaveStatement<'a> {
    tool: &'a SubmitStatement,
    content: StatementContent,
}

impl StoreChange for SaveStatement<'_> {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            let Self { tool, content } = self;
            let model = match &agent.engine {
                Engine::Model(model) => model.model.clone(),
                Engine::CodingAgent(runtime) => runtime.name.clone(),
            };
            tool.save(transaction, agent.context, content.clone(), vec![model]);

            if let StatementContent::Ballot(ballot) = content
                && tool.debate.chat_detail() == ChatDetail::Statements
            {
                tool.post_ballot(transaction, agent.context, ballot);
            }
            Ok(Ok("Taken.".into()))
        })
    }
}

/// Wraps one speaker's reading tools, so that together they work only [`MAX_READS`] times.
pub(super) fn limit_reads(tools: &[Arc<dyn Tool>]) -> Vec<Arc<dyn Tool>> {
    let read_count = Arc::new(AtomicUsize::new(0));
    let mut limited_tools: Vec<Arc<dyn Tool>> = Vec::new();
    for tool in tools {
        limited_tools.push(Arc::new(LimitedTool {
            tool: tool.clone(),
            read_count: read_count.clone(),
        }));
    }
    limited_tools
}

struct LimitedTool {
    tool: Arc<dyn Tool>,
    /// Shared with the speaker's other reading tools.
    read_count: Arc<AtomicUsize>,
}

impl Tool for LimitedTool {
    fn spec(&self) -> &ToolSpec {
        self.tool.spec()
    }

    fn effect(&self) -> ToolEffect {
        self.tool.effect()
    }

    fn plan<'a>(
        &'a self,
        arguments: &'a str,
        agent: &'a Agent<'a>,
    ) -> BoxFuture<'a, PlanResult<'a>> {
        let earlier_reads = self.read_count.fetch_add(1, Ordering::Relaxed);
        if earlier_reads < MAX_READS {
            return self.tool.plan(arguments, agent);
        }
        let refusal = format!("You have used your {MAX_READS} reads. Submit what you have.");
        Box::pin(async { Err(refusal) })
    }
}
