//! The `debate` tool, with which a bot in a chat starts a debate.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use super::message_cap::{CAP_REACHED, open_room};
use crate::agent::Agent;
use crate::agent::tool::{Plan, PlanResult, StoreChange, ToolArguments, ToolEffect, ToolResult};
use crate::chat::Epochs;
use crate::config::debate::DebateMode;
use crate::store::{Result, Transaction};
use crate::team::debate::index::{DebateIndex, DebateRequest};
use crate::team::debate::{DebateRecord, DebateRefusal};
use crate::team::room::StartTaskError;

/// Have a hard choice debated. The verdict comes to this chat.
#[derive(Deserialize, JsonSchema)]
pub struct Debate {
    /// One line, then the facts.
    question: String,
    /// E.g. jury_panel. Omit for your teammates.
    mode: Option<String>,
    /// E.g. security.
    teams: Option<Vec<String>>,
}

impl ToolArguments for Debate {
    const NAME: &str = "debate";
    const EFFECT: ToolEffect = ToolEffect::Speaks;

    async fn plan<'a>(self, _: &'a Agent<'a>) -> PlanResult<'a> {
        let mut mode = None;
        if let Some(name) = &self.mode
            && !name.trim().is_empty()
        {
            let parsed = DebateMode::parse(name);
            mode = Some(parsed.map_err(|_| DebateRefusal::unknown_mode(name).to_string())?);
        }
        let start = StartDebate {
            question: self.question.clone(),
            mode,
            teams: self.teams.unwrap_or_default(),
        };
        Ok(Plan::in_store(self.question, start))
    }
}

struct StartDebate {
    question: String,
    mode: Option<DebateMode>,
    teams: Vec<String>,
}

impl StoreChange for StartDebate {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            let context = agent.context;
            let config = &context.config;
            let place = &context.place;
            let request = DebateRequest {
                question: self.question.clone(),
                quote: None,
                mode: self.mode,
                teams: self.teams.clone(),
            };
            let index = DebateIndex::read(transaction).await?;
            let store = &agent.services.store;
            let record = match index
                .prepare(store, config, &agent.room, place, request)
                .await?
            {
                Ok(record) => record,
                Err(refusal) => return Ok(Err(refusal.to_string())),
            };

            // Like a task, a debate costs a message, ends the discussion, and starts only once for
            // one request.
            let epochs = Epochs::read(transaction, &place.chat).await?;
            let mut room = open_room(agent, transaction, &epochs).await?;
            match room
                .start_task(&context.run_id, "a debate, in whatever words")
                .await?
            {
                Ok(()) => {}
                Err(StartTaskError::Capped) => return Ok(Err(CAP_REACHED.into())),
                Err(StartTaskError::AlreadyStartedBy(bot)) => {
                    return Ok(Err(format!(
                        "Not started: @{bot} has already taken this request in hand."
                    )));
                }
            }

            let record = DebateRecord {
                max_messages: room.messages_left(&context.run_id),
                ..record
            };
            let number = record.number;
            index.start(transaction, config, record);
            Ok(Ok(format!(
                "Debate {number} has begun, and the chat gets its verdict. Say so in one line, and \
                 mention nobody."
            )))
        })
    }
}
