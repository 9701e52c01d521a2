//! `/usage`: today's spending by bot and by model, and the days before.

use serde_json::{Value, json};

use super::Context;
use crate::base::time::{DAY, Timestamp};
use crate::chat::{Card, Text};
use crate::config::Spend;
use crate::model::ledger::{Account, Day};
use crate::store::{Result, Store};

const EARLIER_DAYS: i64 = 6;

pub async fn run(context: &Context<'_>) -> Result<Card> {
    let (store, config, now) = (&context.services.store, context.config, Timestamp::now());
    let today = Day::of(now, config);
    let (mut bots, mut models, mut days) = (Vec::new(), Vec::new(), Vec::new());
    for bot in config.profiles.iter() {
        bots.extend(line(store, &today, Account::Bot(&bot.id), bot.id.as_str()).await?);
    }
    for model in config.models.iter() {
        models.extend(line(store, &today, Account::Model(&model.name), &model.name).await?);
    }
    // Counted from midday, which no change of the clocks moves to another date.
    let midday = now.next_midnight(&config.timezone).0 - DAY.as_secs().cast_signed() * 500;
    for day in
        (1..=EARLIER_DAYS).map(|ago| Day::of(Timestamp(midday - ago * DAY.as_secs().cast_signed() * 1000), config))
    {
        days.extend(line(store, &day, Account::Fleet, day.name()).await?);
    }
    let text = Text::new("usage")
        .with("spent", today.spent(store, Account::Fleet).await?)
        .with("cached", today.cached(store).await?);
    Ok(Card::info(text.with("bots", bots).with("models", models).with("days", days)))
}

async fn line(store: &Store, day: &Day, account: Account<'_>, name: &str) -> Result<Option<Value>> {
    let spent = day.spent(store, account).await?;
    Ok((spent != Spend::default()).then(|| json!({"name": name, "spent": spent})))
}
