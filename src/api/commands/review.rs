//! `/review [project:] <link, number or branch> [what to look at]` has a person's work reviewed.

use super::MessageContext;
use super::parse::split_first_word;
use crate::chat::{Card, Text};
use crate::config::Room;
use crate::host::forge::Link;
use crate::store::Result;
use crate::team::board::{BoardError, BoardTransaction, TaskOptions, TaskRequest};

/// There is no reply if the review starts, because it posts its own card.
pub async fn run(context: &mut MessageContext<'_>, room: &Room) -> Result<Option<Card>> {
    let (project, text) = split_project(context.argument_text(), room);
    if text.is_empty() {
        return Ok(Some(Card::info(Text::new("review_usage"))));
    }
    if let Some(notice) = context.halt_notice() {
        return Ok(Some(notice));
    }

    let links = Link::find_all(&context.config.forges, text);
    let target = match links.first() {
        Some(link) => link.address.clone(),
        None => split_first_word(text).0.into(),
    };
    let options = TaskOptions {
        project,
        ..TaskOptions::default()
    };
    let mut request = TaskRequest::new(format!("Review {text}"), options, &context.incoming.place);
    request.requester = Some(context.incoming.sender.clone());

    let mut board = BoardTransaction::open(&mut context.transaction, context.config).await?;
    let is_named_by_member = true;
    let created = board
        .review(room, &target, is_named_by_member, request)
        .await;
    if let Err(refusal) = BoardError::split(created)? {
        return Ok(Some(refusal.card()));
    }
    board.close().await?;
    Ok(None)
}

fn split_project<'a>(text: &'a str, room: &Room) -> (Option<String>, &'a str) {
    if let Some((name, rest)) = text.split_once([':', '：'])
        && room
            .projects
            .iter()
            .any(|project| project.name.eq_ignore_ascii_case(name.trim()))
    {
        return (Some(name.into()), rest.trim());
    }
    (None, text)
}
