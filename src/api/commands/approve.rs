//! `/approve <id> [task]` and `/deny <id>` answer an approval. Its card's buttons send them too.

use super::{Command, Invocation, MessageContext};
use crate::agent::policy::approval::{Approval, ApprovalState, ApprovalSubject};
use crate::agent::policy::{grants, memory};
use crate::base::time::Timestamp;
use crate::chat::{Card, Epochs, Person, Text};
use crate::store::{Key, Result};

pub async fn run(
    context: &mut MessageContext<'_>,
    invocation: &Invocation,
) -> Result<Option<Card>> {
    let transaction = &mut context.transaction;
    let id = invocation.arguments.first().map(|id| id.to_lowercase());
    let Some(mut approval) = Approval::read(transaction, &id.unwrap_or_default()).await? else {
        let text = Text::new("no_such_approval").with("command", invocation.command.name());
        return Ok(Some(Card::warning(text)));
    };
    if approval.state != ApprovalState::Pending {
        return Ok(Some(Card::info(approval.outcome())));
    }

    let lead = context.incoming.sender.clone();
    let chat = &approval.place().chat;
    let epochs = Epochs::read(transaction, chat).await?;
    let was_stopped = match &approval.subject {
        ApprovalSubject::Call(snapshot) => !epochs.is_current(snapshot),
        ApprovalSubject::Memory(_) | ApprovalSubject::Task { .. } => false,
    };
    let state = if was_stopped {
        ApprovalState::Cancelled
    } else if approval.expires <= Timestamp::now() {
        ApprovalState::TimedOut
    } else if invocation.command == Command::Deny {
        ApprovalState::Denied(lead)
    } else {
        match &approval.subject {
            ApprovalSubject::Call(_) => {}
            ApprovalSubject::Memory(note) => {
                let was_added = memory::add(transaction, chat, note).await?;
                if !was_added {
                    return Ok(Some(Card::warning(Text::new("memory_full"))));
                }
            }
            ApprovalSubject::Task { grant, .. } => {
                if let Some(grant) = grant
                    && is_for_the_whole_task(invocation)
                {
                    let key: Key<Person> = Key::new(grant);
                    transaction.put_until(&key, &lead, Timestamp::now() + grants::LIFETIME);
                }
            }
        }
        ApprovalState::Allowed(lead)
    };
    approval.close(transaction, state);

    // Whoever pressed a button sees its card change, and needs no reply.
    if context.incoming.is_button_press() {
        return Ok(None);
    }
    Ok(Some(Card::info(approval.outcome())))
}

fn is_for_the_whole_task(invocation: &Invocation) -> bool {
    let scope = invocation.arguments.get(1).map(String::as_str);
    matches!(scope, Some("task" | "任务"))
}
