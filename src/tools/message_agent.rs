//! `message_agent`: a hand-off to a teammate, without waiting for it.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Mandate;
use crate::agent::tool::{Answer, Tool, describe, parse};
use crate::chat::Epochs;
use crate::config::{BotId, Config, Room};
use crate::model::ToolSpec;
use crate::room::{Driver, HandOffError, LONGEST_WORD, room_of_work};
use crate::store::{Result, Transaction};

pub const NAME: &str = "message_agent";

/// Hand work to one teammate. Returns at once; you are woken when they answer, so do not wait or ask again.
/// They see only this message, and people see it too.
#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The teammate's name.
    target: String,
    /// The goal, the context that they need, and what done looks like.
    message: String,
}

pub struct MessageAgent(ToolSpec);

impl MessageAgent {
    pub fn new() -> Self {
        Self(describe::<Arguments>(NAME))
    }
}

impl Tool for MessageAgent {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn call<'a>(
        &'a self,
        arguments: &'a str,
        mandate: &'a Mandate,
        transaction: &'a mut Transaction<'_>,
    ) -> BoxFuture<'a, Result<Answer>> {
        Box::pin(async move {
            let Mandate { turn, bot, place, config, .. } = mandate;
            let room = room_of_work(transaction, config, place, bot).await?;
            let (target, message) = match check(arguments, config, &room, bot) {
                Ok(checked) => checked,
                Err(problem) => return Ok(Err(problem)),
            };
            let epochs = Epochs::read(transaction, &place.chat).await?;
            let mut driver = Driver::open(transaction, config, &room, &epochs, place).await?;
            Ok(match driver.hand_off(turn, &target, message).await? {
                Ok(()) => Ok(format!("Sent to @{target}. End your turn now; their answer will wake you.")),
                Err(HandOffError::Capped) => {
                    Err("Not sent: the team's messages are used up. It is kept until a person lets the team go on. End your turn.".into())
                }
                Err(HandOffError::Busy) => Err(format!("Not sent: @{target} has too many hand-offs waiting.")),
                Err(HandOffError::Stopped) => Err("Not sent: a person has stopped that work.".into()),
            })
        })
    }
}

fn check(arguments: &str, config: &Config, room: &Room, sender: &BotId) -> Result<(BotId, String), String> {
    let Arguments { target, message } = parse(arguments)?;
    let Some(target) = config.profiles.find(&target).filter(|target| room.bots.contains(&target.id)) else {
        let others = room.bots.iter().filter(|bot| *bot != sender).filter_map(|bot| config.profiles.get(bot));
        let roster: String = others.map(|bot| format!("\n- @{}: {}", bot.id, bot.description)).collect();
        return Err(format!("There is no such teammate here. The team:{roster}"));
    };
    if target.id == *sender {
        return Err("You cannot message yourself. Do the work, or choose a teammate.".into());
    }
    if message.trim().is_empty() || message.chars().count() > LONGEST_WORD {
        return Err(format!("The message must be 1 to {LONGEST_WORD} characters long."));
    }
    Ok((target.id.clone(), message))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_schema_that_the_model_gets() {
        insta::assert_snapshot!(serde_json::to_string_pretty(&super::MessageAgent::new().0).unwrap());
    }
}
