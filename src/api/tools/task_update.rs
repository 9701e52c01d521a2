//! `task_update`.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::tool::{Arguments, Change, Plan, Planned, ToolEffect, ToolResult};
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Text};
use crate::config::TaskId;
use crate::store::{Result, Transaction};
use crate::team::board::view::TaskScope;
use crate::team::board::{BoardError, BoardTransaction};

/// Do to a task what a person has asked for. `retry` also starts a card of the backlog.
#[derive(Deserialize, JsonSchema)]
pub struct TaskUpdate {
    id: TaskId,
    action: Action,
    /// With `unblock`: the person's answer.
    answer: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Unblock,
    Retry,
    Cancel,
}

impl Arguments for TaskUpdate {
    const NAME: &str = "task_update";
    const EFFECT: ToolEffect = ToolEffect::Speaks;

    async fn plan<'a>(self, _: &'a Agent<'a>) -> Planned<'a> {
        Ok(Plan::in_store(
            format!(
                "#{} {:?} {}",
                self.id,
                self.action,
                self.answer.as_deref().unwrap_or_default()
            ),
            self,
        ))
    }
}

impl Change for TaskUpdate {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            let (context, store, by) = (
                agent.context,
                &agent.services.store,
                agent.context.bot.as_str(),
            );
            if context.asker.is_none() {
                return Ok(Err("Not done: only a person can ask for this. Tell them \
                               what you would do."
                    .into()));
            }
            let mut desk = BoardTransaction::open(transaction, &context.config).await?;
            let done = match (
                TaskScope::from(store, &context.config, &context.place)
                    .await?
                    .task(store, self.id)
                    .await,
                &self.action,
            ) {
                (Err(fault), _) => Err(fault),
                (_, Action::Unblock) => {
                    desk.unblock(self.id, by, self.answer.as_deref().unwrap_or_default())
                        .await
                }
                (_, Action::Retry) => desk.retry(self.id, by).await,
                (_, Action::Cancel) => desk.cancel(self.id, by).await,
            };
            let done =
                BoardError::split(done)?.map(|()| "Done, and the chat has been told.".into());
            let answer = super::conclude(agent, desk, done).await?;
            // The task's card is edited in place, perhaps far above, and the bot may say nothing
            // more.
            if answer.is_ok() {
                let command = format!("{:?}", self.action).to_lowercase();
                let text = Text::new("task_steered")
                    .with("id", self.id)
                    .with("command", command);
                outbox::post(
                    transaction,
                    &Delivery::new(&context.place, Card::info(text).with_author(&context.bot)),
                );
            }
            Ok(answer)
        })
    }
}
