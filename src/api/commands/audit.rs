//! `/audit <id>`: has the auditor look at a task.

use super::steer::number;
use super::{Context, Invocation};
use crate::chat::{Card, Text};
use crate::config::TaskId;
use crate::store::Result;
use crate::team::auditor::docket;
use crate::team::board::BoardError;
use crate::team::board::view::TaskScope;

pub async fn run(context: &mut Context<'_>, invocation: &Invocation) -> Result<Card> {
    let Some(id) = invocation
        .arguments
        .first()
        .and_then(|word| number(word))
        .map(TaskId)
    else {
        return Ok(Card::warning(
            Text::new("name_a_task").with("command", invocation.command.name()),
        ));
    };
    let (store, place) = (&context.services.store, &context.incoming.place);
    let task = match BoardError::split(
        TaskScope::from(store, context.config, place)
            .await?
            .task(store, id)
            .await,
    )? {
        Ok(task) => task,
        Err(refusal) => return Ok(refusal.card()),
    };
    Ok(
        match docket::open(&mut context.transaction, &task, place).await? {
            Ok(()) => Card::info(Text::new("audit_begun").with("id", id)),
            Err(refusal) => refusal.card(id),
        },
    )
}
