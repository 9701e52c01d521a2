//! `/usage` shows today's spending by bot and by model, and the totals of the days before.

use super::MessageContext;
use crate::chat::{Card, Text};
use crate::config::Spend;
use crate::model::usage;
use crate::store::Result;

const DAYS_SHOWN: u32 = 7;

pub async fn run(context: &MessageContext<'_>) -> Result<Card> {
    let mut days = usage::recent_days(&context.services.store, context.config, DAYS_SHOWN).await?;
    let today = days.remove(0);
    days.retain(|day| day.spent != Spend::default());
    let text = Text::new("usage")
        .with("spent", today.spent)
        .with("cached", today.cached)
        .with("bots", today.bots)
        .with("models", today.models)
        .with("days", days);
    Ok(Card::info(text))
}
