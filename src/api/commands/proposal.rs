//! `/proposal [list [page] | show | accept | reject | undo <number>]` shows the auditor's proposals
//! and decides on them. The buttons of a proposal's card send it too.

use serde_json::json;

use super::parse::parse_number;
use super::{Invocation, MessageContext};
use crate::base::text::truncate_end;
use crate::chat::{Card, Text};
use crate::store::Result;
use crate::team::auditor::proposal::{self, Decision, Proposal};
use crate::team::board::view::TaskScope;

/// As many as fit on a card.
const PAGE_SIZE: usize = 12;
const MAX_FILE_NAME_CHARS: usize = 70;

enum Subcommand {
    List { page: u64 },
    Show(u64),
    Decide(Decision, u64),
}

pub async fn run(
    context: &mut MessageContext<'_>,
    invocation: &Invocation,
) -> Result<Option<Card>> {
    let task_scope = context.task_scope().await?;
    match parse_subcommand(&invocation.arguments) {
        Some(Subcommand::List { page }) => list(context, &task_scope, page).await.map(Some),
        Some(Subcommand::Show(number)) => show(context, &task_scope, number).await.map(Some),
        Some(Subcommand::Decide(decision, number)) => decide(context, decision, number).await,
        None => Ok(Some(usage())),
    }
}

fn parse_subcommand(arguments: &[String]) -> Option<Subcommand> {
    let verb = arguments.first().map(|word| word.to_lowercase());
    let number = arguments.last().and_then(|word| parse_number(word));
    if matches!(verb.as_deref(), None | Some("list" | "列表")) {
        let page = number.unwrap_or(1);
        return Some(Subcommand::List { page });
    }
    // With a second number, it would be unclear which one is meant.
    if arguments.len() > 2 {
        return None;
    }

    let number = number?;
    if arguments.len() == 1 {
        return Some(Subcommand::Show(number));
    }
    match verb?.as_str() {
        "show" | "查看" => Some(Subcommand::Show(number)),
        "accept" | "采纳" => Some(Subcommand::Decide(Decision::Accept, number)),
        "reject" | "驳回" => Some(Subcommand::Decide(Decision::Reject, number)),
        "undo" | "撤销" => Some(Subcommand::Decide(Decision::Undo, number)),
        _ => None,
    }
}

fn usage() -> Card {
    Card::warning(Text::new("proposal_usage"))
}

async fn list(context: &MessageContext<'_>, task_scope: &TaskScope, page: u64) -> Result<Card> {
    let page = usize::try_from(page).unwrap_or(usize::MAX).max(1);
    let end = page.saturating_mul(PAGE_SIZE);
    // One more is read, to learn whether there is a next page.
    let store = &context.services.store;
    let proposals = proposal::list(store, task_scope, end.saturating_add(1)).await?;

    let mut lines = Vec::new();
    for proposal in proposals.iter().skip(end - PAGE_SIZE).take(PAGE_SIZE) {
        lines.push(json!({
            "number": proposal.number,
            "state": proposal.state,
            "file": truncate_end(&proposal.file_name(), MAX_FILE_NAME_CHARS),
            "id": proposal.task,
        }));
    }
    let next_page = (proposals.len() > end).then(|| page + 1);
    let text = Text::new("proposal_list")
        .with("lines", lines)
        .with("next", next_page);
    Ok(Card::info(text))
}

async fn show(
    context: &mut MessageContext<'_>,
    task_scope: &TaskScope,
    number: u64,
) -> Result<Card> {
    let Some(proposal) = Proposal::read(&mut context.transaction, number).await? else {
        return Ok(usage());
    };
    if !proposal
        .is_in_scope(&context.services.store, task_scope)
        .await?
    {
        return Ok(usage());
    }
    Ok(proposal.card())
}

async fn decide(
    context: &mut MessageContext<'_>,
    decision: Decision,
    number: u64,
) -> Result<Option<Card>> {
    let Some(proposal) = Proposal::read(&mut context.transaction, number).await? else {
        return Ok(Some(usage()));
    };
    if !context.is_from_lead() {
        return Ok(Some(Card::warning(Text::new("proposal_needs_a_lead"))));
    }
    let lead = &context.incoming.sender;
    let place = &context.incoming.place;
    proposal
        .decide(&mut context.transaction, decision, lead, place)
        .await
}
