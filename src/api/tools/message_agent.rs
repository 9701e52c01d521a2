//! `message_agent`.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::tool::{Arguments, Change, Plan, Planned, ToolEffect, ToolResult};
use crate::chat::Epochs;
use crate::config::BotId;
use crate::store::{Result, Transaction};
use crate::team::room::{HandOffError, MAX_HAND_OFF_CHARS, RoomTransaction};

/// Hand work to one teammate. Returns at once; you are woken when they answer, so do not wait or
/// ask again. They see only this message, not your files, and people see it too.
#[derive(Deserialize, JsonSchema)]
pub struct MessageAgent {
    /// The teammate's name.
    target: String,
    /// The goal, the context, and what done looks like.
    message: String,
}

impl Arguments for MessageAgent {
    const NAME: &str = "message_agent";
    const EFFECT: ToolEffect = ToolEffect::Speaks;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> Planned<'a> {
        let (profiles, bots, sender) = (
            &agent.context.config.profiles,
            &agent.room.bots,
            &agent.context.bot,
        );
        let Some(target) = profiles
            .find(&self.target)
            .filter(|target| bots.contains(&target.id))
        else {
            let others = bots
                .iter()
                .filter(|bot| *bot != sender)
                .filter_map(|bot| profiles.get(bot));
            let roster: String = others
                .map(|bot| format!("\n- @{}: {}", bot.id, bot.description))
                .collect();
            return Err(format!("There is no such teammate here. The team:{roster}"));
        };
        if target.id == *sender {
            return Err("You cannot message yourself. Do the work, or choose a teammate.".into());
        }
        if self.message.trim().is_empty() || self.message.chars().count() > MAX_HAND_OFF_CHARS {
            return Err(format!(
                "The message must be 1 to {MAX_HAND_OFF_CHARS} characters long."
            ));
        }
        Ok(Plan::in_store(
            format!("@{}\n{}", target.id, self.message),
            HandOff {
                target: target.id.clone(),
                message: self.message,
            },
        ))
    }
}

struct HandOff {
    target: BotId,
    message: String,
}

impl Change for HandOff {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            let (context, target) = (agent.context, &self.target);
            let epochs = Epochs::read(transaction, &context.place.chat).await?;
            let mut driver = RoomTransaction::open(
                transaction,
                &context.config,
                &agent.room,
                &epochs,
                &context.place,
            )
            .await?;
            Ok(
                match driver
                    .hand_off(&context.turn, target, self.message.clone())
                    .await?
                {
                    Ok(()) => Ok(format!(
                        "Sent to @{target}. End your turn now; their answer will wake you."
                    )),
                    Err(HandOffError::Capped) => Err(format!(
                        "{} It is kept until a person lets the team go on.",
                        super::CAPPED
                    )),
                    Err(HandOffError::Busy) => Err(format!(
                        "Not sent: @{target} has too many hand-offs waiting."
                    )),
                    Err(HandOffError::Stopped) => {
                        Err("Not sent: a person has stopped that work.".into())
                    }
                },
            )
        })
    }
}
