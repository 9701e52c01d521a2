//! `/budget [+5M | +$20]`: today's budget, and raising it.

use super::{Command, Context, Invocation, only_a_lead};
use crate::base::time::Timestamp;
use crate::chat::access::Role;
use crate::chat::{Card, Text};
use crate::config::Spend;
use crate::jobs::pause;
use crate::model::ledger::{LedgerDay, Spender};
use crate::store::Result;

/// More than this is a slip of the finger.
const LARGEST_RAISE: f64 = 1e12;

pub async fn run(context: &mut Context<'_>, invocation: &Invocation) -> Result<Card> {
    let (store, config, now) = (&context.services.store, context.config, Timestamp::now());
    let (day, amount) = (LedgerDay::of(now, config), invocation.arguments.concat());
    let budget = match parse(&amount) {
        _ if amount.is_empty() => day.budget(store, config).await?,
        _ if context.role < Some(Role::Lead) => return Ok(only_a_lead(Command::Budget)),
        None => return Ok(Card::warning(Text::new("budget_usage"))),
        Some(more) => {
            pause::renew_daily_budget(&mut context.transaction);
            day.raise_budget(&mut context.transaction, config, more)
                .await?
        }
    };
    let text = Text::new("budget")
        .with("raised", !amount.is_empty())
        .with("spent", day.spent(store, Spender::Fleet).await?);
    let reset = now
        .next_midnight(&config.timezone)
        .format(&config.timezone, "%m-%d %H:%M %Z");
    Ok(Card::info(
        text.with("daily", budget)
            .with("task", config.budget.task)
            .with("reset", reset),
    ))
}

/// Tokens, unless it has a currency sign. It must start with `+`, so that nobody takes it for the
/// new total.
fn parse(amount: &str) -> Option<Spend> {
    let amount = amount
        .strip_prefix(['+', '＋'])?
        .to_lowercase()
        .replace([',', '_'], "");
    let bare = amount.trim_matches(['$', '¥', '￥', '€', '元']);
    let units = [("k", 1e3), ("万", 1e4), ("m", 1e6), ("亿", 1e8), ("", 1.0)];
    let value = units
        .iter()
        .find_map(|(unit, scale)| Some(bare.strip_suffix(unit)?.parse::<f64>().ok()? * scale))?;
    let spend = if bare == amount {
        Spend {
            tokens: value as u64,
            cost: 0,
        }
    } else {
        Spend {
            tokens: 0,
            cost: Spend::to_millionths(value),
        }
    };
    (value <= LARGEST_RAISE && spend != Spend::default()).then_some(spend)
}

#[cfg(test)]
mod tests {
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
            assert_eq!(
                super::parse(amount).map(|spend| (spend.tokens, spend.cost)),
                expected,
                "{amount}"
            );
        }
    }
}
