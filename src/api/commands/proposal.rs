//! `/proposal [list [page] | show | accept | reject | undo <number>]`, which are also the buttons
//! of a proposal's card.

use serde_json::json;

use super::steer::number;
use super::{Context, Invocation};
use crate::base::text::truncate_end;
use crate::chat::access::Role;
use crate::chat::{Card, Text};
use crate::store::Result;
use crate::team::auditor::proposal::{self, Decision, Proposal};
use crate::team::board::view::TaskScope;

/// So many fit on a card.
const PAGE: usize = 12;

pub async fn run(context: &mut Context<'_>, invocation: &Invocation) -> Result<Option<Card>> {
    let store = &context.services.store;
    let sight = TaskScope::from(store, context.config, &context.incoming.place).await?;
    let verb = invocation.arguments.first().map(|word| word.to_lowercase());
    let wanted = invocation.arguments.last().and_then(|word| number(word));
    let usage = || Ok(Some(Card::warning(Text::new("proposal_usage"))));
    let decision = match verb.as_deref() {
        None | Some("list" | "列表") => {
            return list(context, &sight, wanted.unwrap_or(1)).await.map(Some);
        }
        // A second number would leave in doubt which one is meant.
        _ if invocation.arguments.len() > 2 => return usage(),
        Some("show" | "查看") => None,
        Some("accept" | "采纳") => Some(Decision::Accept),
        Some("reject" | "驳回") => Some(Decision::Reject),
        Some("undo" | "撤销") => Some(Decision::Undo),
        Some(_) if invocation.arguments.len() == 1 => None,
        Some(_) => return usage(),
    };
    let (Some(wanted), is_a_lead) = (wanted, context.role >= Some(Role::Lead)) else {
        return usage();
    };
    let Some(proposal) = Proposal::read(&mut context.transaction, wanted).await? else {
        return usage();
    };
    match decision {
        None if proposal.is_in(store, &sight).await? => Ok(Some(proposal.card())),
        None => usage(),
        Some(_) if !is_a_lead => Ok(Some(Card::warning(Text::new("proposal_needs_a_lead")))),
        Some(decision) => {
            let incoming = &context.incoming;
            proposal
                .decide(
                    &mut context.transaction,
                    decision,
                    &incoming.sender,
                    &incoming.place,
                )
                .await
        }
    }
}

async fn list(context: &Context<'_>, sight: &TaskScope, page: u64) -> Result<Card> {
    let page = usize::try_from(page).unwrap_or(usize::MAX).max(1);
    let end = page.saturating_mul(PAGE);
    let all = proposal::list(&context.services.store, sight, end.saturating_add(1)).await?;
    let line = |it: &Proposal| json!({"number": it.number, "state": it.state, "file": truncate_end(&it.file(), 70), "id": it.task});
    let lines: Vec<_> = all.iter().skip(end - PAGE).take(PAGE).map(line).collect();
    Ok(Card::info(
        Text::new("proposal_list")
            .with("lines", lines)
            .with("next", (all.len() > end).then(|| page + 1)),
    ))
}
