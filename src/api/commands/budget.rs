//! `/budget [+5M | +$20]` shows today's budget, or raises it.

use super::{Command, Invocation, MessageContext, replies};
use crate::base::time::Timestamp;
use crate::chat::{Card, Text};
use crate::config::Spend;
use crate::jobs::pause;
use crate::model::ledger::LedgerDay;
use crate::store::Result;

/// In tokens or in money. More than this must be a typing mistake.
const MAX_RAISE: f64 = 1e12;
const CURRENCY_SIGNS: [char; 5] = ['$', '¥', '￥', '€', '元'];
const MULTIPLIERS: [(&str, f64); 5] = [("k", 1e3), ("万", 1e4), ("m", 1e6), ("亿", 1e8), ("", 1.0)];

pub async fn run(context: &mut MessageContext<'_>, invocation: &Invocation) -> Result<Card> {
    let store = &context.services.store;
    let config = context.config;
    let now = Timestamp::now();
    let day = LedgerDay::of(now, config);
    let amount = invocation.arguments.concat();

    let budget = if amount.is_empty() {
        day.budget(store, config).await?
    } else {
        if !context.is_from_lead() {
            return Ok(replies::only_a_lead(Command::Budget));
        }
        let Some(raise) = parse_raise(&amount) else {
            return Ok(Card::warning(Text::new("budget_usage")));
        };
        pause::renew_daily_budget(&mut context.transaction);
        day.raise_budget(&mut context.transaction, config, raise)
            .await?
    };

    let spent = day.spent(store).await?;
    let midnight = now.next_midnight(&config.timezone);
    let text = Text::new("budget")
        .with("raised", !amount.is_empty())
        .with("spent", spent)
        .with("daily", budget)
        .with("task", config.budget.task)
        .with("reset", midnight.format(&config.timezone, "%m-%d %H:%M %Z"));
    Ok(Card::info(text))
}

/// The amount is in tokens, unless it has a currency sign. It must start with `+`, so that nobody
/// takes it for the new total.
fn parse_raise(amount: &str) -> Option<Spend> {
    let amount = amount
        .strip_prefix(['+', '＋'])?
        .to_lowercase()
        .replace([',', '_'], "");
    let number = amount.trim_matches(CURRENCY_SIGNS);
    let value = MULTIPLIERS.iter().find_map(|(suffix, multiplier)| {
        let value: f64 = number.strip_suffix(suffix)?.parse().ok()?;
        Some(value * multiplier)
    })?;

    let mut raise = Spend::default();
    let has_currency_sign = number != amount;
    if has_currency_sign {
        raise.cost = Spend::to_millionths(value);
    } else {
        raise.tokens = value as u64;
    }
    if value <= MAX_RAISE && raise != Spend::default() {
        Some(raise)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_read_as_people_type_them() {
        let cases = [
            ("+5M", Some((5_000_000, 0))),
            ("＋1.5万", Some((15_000, 0))),
            ("+20,000", Some((20_000, 0))),
            ("+$2.5", Some((0, 2_500_000))),
            ("+10元", Some((0, 10_000_000))),
            ("5M", None),
            ("+-5", None),
            ("+inf", None),
            ("+nan", None),
        ];
        for (amount, expected) in cases {
            let spend = parse_raise(amount).map(|spend| (spend.tokens, spend.cost));
            assert_eq!(spend, expected, "{amount}");
        }
    }
}
