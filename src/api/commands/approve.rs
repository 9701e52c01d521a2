//! `/approve <id> [task]` and `/deny <id>`, which are also the buttons of an approval's card.

use super::{Command, Context, Invocation};
use crate::agent::policy::approval::{Approval, State, Subject};
use crate::agent::policy::memory;
use crate::base::time::{DAY, Timestamp};
use crate::chat::{Card, Epochs, Text};
use crate::store::Result;

pub async fn run(context: &mut Context<'_>, invocation: &Invocation) -> Result<Option<Card>> {
    let (transaction, id) = (
        &mut context.transaction,
        invocation.arguments.first().map(|id| id.to_lowercase()),
    );
    let Some(mut approval) = Approval::read(transaction, &id.unwrap_or_default()).await? else {
        return Ok(Some(Card::warning(
            Text::new("no_such_approval").with("command", invocation.command.name()),
        )));
    };
    if approval.state != State::Pending {
        return Ok(Some(Card::info(approval.outcome())));
    }
    let (lead, epochs) = (
        context.incoming.sender.clone(),
        Epochs::read(transaction, &approval.place().chat).await?,
    );
    let state = match &approval.subject {
        Subject::Call(stamp) if !epochs.allow(stamp) => State::Cancelled,
        _ if approval.expires <= Timestamp::now() => State::TimedOut,
        _ if invocation.command == Command::Deny => State::Denied(lead),
        Subject::Memory(note)
            if !memory::add(transaction, &approval.place().chat, note).await? =>
        {
            return Ok(Some(Card::warning(Text::new("memory_full"))));
        }
        Subject::Task {
            grant: Some(grant), ..
        } if invocation
            .arguments
            .get(1)
            .is_some_and(|word| ["task", "任务"].contains(&word.as_str())) =>
        {
            transaction.put_until(grant, &lead, Timestamp::now() + 30 * DAY);
            State::Allowed(lead)
        }
        Subject::Call(_) | Subject::Memory(_) | Subject::Task { .. } => State::Allowed(lead),
    };
    approval.close(transaction, state);
    // Whoever pressed a button sees its card change.
    Ok(context
        .incoming
        .message
        .is_some()
        .then(|| Card::info(approval.outcome())))
}
