//! `/approve <id> [task]` and `/deny <id>`, which are also the buttons of an approval's card.

use super::{Command, Context, Invocation};
use crate::agent::policy::approval::{Approval, ApprovalState, ApprovalSubject};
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
    if approval.state != ApprovalState::Pending {
        return Ok(Some(Card::info(approval.outcome())));
    }
    let (lead, epochs) = (
        context.incoming.sender.clone(),
        Epochs::read(transaction, &approval.place().chat).await?,
    );
    let state = match &approval.subject {
        ApprovalSubject::Call(stamp) if !epochs.allow(stamp) => ApprovalState::Cancelled,
        _ if approval.expires <= Timestamp::now() => ApprovalState::TimedOut,
        _ if invocation.command == Command::Deny => ApprovalState::Denied(lead),
        ApprovalSubject::Memory(note)
            if !memory::add(transaction, &approval.place().chat, note).await? =>
        {
            return Ok(Some(Card::warning(Text::new("memory_full"))));
        }
        ApprovalSubject::Task {
            grant: Some(grant), ..
        } if invocation
            .arguments
            .get(1)
            .is_some_and(|word| ["task", "任务"].contains(&word.as_str())) =>
        {
            transaction.put_until(grant, &lead, Timestamp::now() + 30 * DAY);
            ApprovalState::Allowed(lead)
        }
        ApprovalSubject::Call(_) | ApprovalSubject::Memory(_) | ApprovalSubject::Task { .. } => {
            ApprovalState::Allowed(lead)
        }
    };
    approval.close(transaction, state);
    // Whoever pressed a button sees its card change.
    Ok(context
        .incoming
        .message
        .is_some()
        .then(|| Card::info(approval.outcome())))
}
