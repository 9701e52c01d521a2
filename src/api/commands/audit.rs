//! `/audit <id>` has the auditor look at a task.

use super::parse::parse_number;
use super::{Invocation, MessageContext, replies};
use crate::chat::{Card, Text};
use crate::config::TaskId;
use crate::store::Result;
use crate::team::auditor::index;

pub async fn run(context: &mut MessageContext<'_>, invocation: &Invocation) -> Result<Card> {
    let argument = invocation.arguments.first();
    let Some(id) = argument.and_then(|word| parse_number(word)).map(TaskId) else {
        return Ok(replies::name_a_task(invocation.command));
    };
    let task = match context.visible_task(id).await? {
        Ok(task) => task,
        Err(refusal) => return Ok(refusal.card()),
    };

    match index::start_audit(&mut context.transaction, &task, &context.incoming.place).await? {
        Ok(()) => Ok(Card::info(Text::new("audit_begun").with("id", id))),
        Err(refusal) => Ok(refusal.card(id)),
    }
}
