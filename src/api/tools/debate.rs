//! `debate`.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::tool::{Arguments, Change, Plan, Planned, ToolEffect, ToolResult};
use crate::chat::Epochs;
use crate::config::debate::DebateMode;
use crate::store::{Result, Transaction};
use crate::team::debate::DebateRecord;
use crate::team::debate::DebateRefusal;
use crate::team::debate::docket::{DebateIndex, DebateRequest};
use crate::team::room::{RoomTransaction, StartError};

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

impl Arguments for Debate {
    const NAME: &str = "debate";
    const EFFECT: ToolEffect = ToolEffect::Speaks;

    async fn plan<'a>(self, _: &'a Agent<'a>) -> Planned<'a> {
        let mode = self.mode.filter(|mode| !mode.trim().is_empty());
        let mode = mode
            .map(|mode| {
                DebateMode::parse(&mode).map_err(|_| DebateRefusal::of_mode(&mode).to_string())
            })
            .transpose()?;
        let starting = Starting {
            question: self.question.clone(),
            mode,
            teams: self.teams.unwrap_or_default(),
        };
        Ok(Plan::in_store(self.question, starting))
    }
}

struct Starting {
    question: String,
    mode: Option<DebateMode>,
    teams: Vec<String>,
}

impl Change for Starting {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            let (
                context,
                Self {
                    question,
                    mode,
                    teams,
                },
            ) = (agent.context, self);
            let (config, room, place) = (&context.config, &agent.room, &context.place);
            let request = DebateRequest {
                question: question.clone(),
                quote: None,
                mode: *mode,
                teams: teams.clone(),
            };
            let docket = DebateIndex::read(transaction).await?;
            let record = match docket
                .admit(&agent.services.store, config, room, place, request)
                .await?
            {
                Ok(record) => record,
                Err(refusal) => return Ok(Err(refusal.to_string())),
            };
            let epochs = Epochs::read(transaction, &place.chat).await?;
            // Like a task, it costs a message, ends the discussion, and starts once for one
            // request.
            let mut driver =
                RoomTransaction::open(transaction, config, room, &epochs, place).await?;
            let paid = driver
                .start_task(&context.turn, "a debate, in whatever words")
                .await?;
            let record = DebateRecord {
                messages: driver.messages_left(&context.turn),
                ..record
            };
            Ok(match paid {
                Ok(()) => {
                    let number = record.number;
                    docket.start(transaction, config, record);
                    Ok(format!(
                        "Debate {number} has begun, and the chat gets its verdict. Say so in one \
                         line, and mention nobody."
                    ))
                }
                Err(StartError::Capped) => Err(super::CAPPED.into()),
                Err(StartError::Taken(bot)) => Err(format!(
                    "Not started: @{bot} has already taken this request in hand."
                )),
            })
        })
    }
}
