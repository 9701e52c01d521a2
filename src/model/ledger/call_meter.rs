//! Works out what one model call costs from its stream, even if that breaks off.

use std::sync::Mutex;

use super::Meter;
use crate::base::lock;
use crate::config::{BotId, Model, Prices, Spend};
use crate::model::{Delta, Request, Usage, estimate_tokens};

/// This many cached tokens count as one against a budget, which is about what providers charge.
const CACHED_TOKENS_PER_TOKEN: u64 = 10;

/// Follows the attempts of one call, and charges each of them to a [`Meter`].
pub struct CallMeter<'a> {
    meter: &'a Meter,
    spender: &'a BotId,
    request: &'a Request<'a>,
    attempt: Mutex<Option<Attempt>>,
}

struct Attempt {
    model: String,
    prices: Prices,
    reported_usage: Option<Usage>,
    /// An estimate from the output that has arrived.
    streamed_tokens: usize,
}

impl Attempt {
    fn new(model: &Model) -> Self {
        Self {
            model: model.name.clone(),
            prices: model.prices.unwrap_or_default(),
            reported_usage: None,
            streamed_tokens: 0,
        }
    }

    fn has_begun_to_answer(&self) -> bool {
        self.streamed_tokens > 0 || self.reported_usage.is_some()
    }

    /// What the provider reported, with estimates for what it did not.
    fn usage(&self, request: &Request) -> Usage {
        let streamed_tokens = self.streamed_tokens as u64;
        match self.reported_usage {
            // Anthropic reports the input first, and the output only at the end.
            Some(usage) if usage.output <= 1 => Usage {
                output: usage.output.max(streamed_tokens),
                ..usage
            },
            Some(usage) => usage,
            None => Usage {
                input: request.estimate_tokens() as u64,
                output: streamed_tokens,
                ..Usage::default()
            },
        }
    }

    fn spend(&self, usage: Usage) -> Spend {
        // The price of a million tokens is that of one in millionths.
        let prices = self.prices;
        let plain_input = usage.input.saturating_sub(usage.cache_written);
        let cost = plain_input as f64 * prices.input
            + usage.cache_written as f64 * prices.cache_write
            + usage.cached as f64 * prices.cached
            + usage.output as f64 * prices.output;
        let tokens = usage
            .input
            .saturating_add(usage.output)
            .saturating_add(usage.cached / CACHED_TOKENS_PER_TOKEN);
        Spend {
            tokens,
            cost: cost.ceil() as u64,
        }
    }
}

impl Meter {
    /// Starts to meter one call. Whatever it used is charged when the result is dropped, even in
    /// mid-stream.
    pub fn start_call<'a>(&'a self, spender: &'a BotId, request: &'a Request<'a>) -> CallMeter<'a> {
        CallMeter {
            meter: self,
            spender,
            request,
            attempt: Mutex::default(),
        }
    }
}

impl CallMeter<'_> {
    pub fn observe(&self, delta: &Delta) {
        let mut current = lock(&self.attempt);
        match (delta, current.as_mut()) {
            // An attempt that is followed by another has failed.
            (Delta::Begin(model), _) => {
                let previous = current.replace(Attempt::new(model));
                self.charge_failed(previous);
            }
            (Delta::Text(text) | Delta::Hidden(text), Some(attempt)) => {
                attempt.streamed_tokens += estimate_tokens(text);
            }
            (Delta::Usage(usage), Some(attempt)) => attempt.reported_usage = Some(*usage),
            (_, None) => {}
        }
    }

    /// Records that the last attempt failed too.
    pub fn mark_failed(&self) {
        self.charge_failed(lock(&self.attempt).take());
    }

    /// A failed attempt costs nothing unless it had begun to answer.
    fn charge_failed(&self, attempt: Option<Attempt>) {
        if let Some(attempt) = attempt
            && attempt.has_begun_to_answer()
        {
            self.charge(attempt);
        }
    }

    fn charge(&self, attempt: Attempt) {
        let usage = attempt.usage(self.request);
        let spend = attempt.spend(usage);
        let is_estimated = attempt.reported_usage.is_none();
        self.meter
            .add_charge(self.spender, attempt.model, usage, spend, is_estimated);
    }
}

impl Drop for CallMeter<'_> {
    fn drop(&mut self) {
        if let Some(attempt) = lock(&self.attempt).take() {
            self.charge(attempt);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tests::{BASE, load};
    use crate::config::{BotId, FLEET_FILE};

    #[test]
    fn each_attempt_is_charged_for_what_it_used() {
        let fleet = BASE.replace(
            "model = \"chat-1\"",
            "model = 'm'\nprices = { input = 2, cached = 0.5, output = 10 }",
        );
        let config = load(&[(FLEET_FILE, &fleet)], &[]).unwrap();
        let begin = || Delta::Begin(&config.profiles.find("hermes").unwrap().model);
        let reported = || {
            Delta::Usage(Usage {
                input: 100,
                cached: 1000,
                cache_written: 40,
                output: 20,
            })
        };
        // Four tokens of prompt, by estimate.
        let request = Request {
            system: "twelve chars",
            messages: &[],
            tools: &[],
        };
        let cases = [
            (
                vec![begin(), Delta::Text("hi"), reported()],
                false,
                (220, 920),
            ),
            (vec![begin(), begin(), begin()], true, (0, 0)),
            (vec![begin(), Delta::Hidden("six ch")], false, (6, 28)),
            (vec![begin()], false, (4, 8)),
            (
                vec![begin(), Delta::Text("cut"), begin(), reported()],
                false,
                (225, 938),
            ),
        ];
        for (deltas, fails, (tokens, cost)) in cases {
            let bot = BotId::new("hermes");
            let meter = Meter::new(bot.clone(), "task".into());
            let call_meter = meter.start_call(&bot, &request);
            for delta in &deltas {
                call_meter.observe(delta);
            }
            if fails {
                call_meter.mark_failed();
            }
            drop(call_meter);
            assert_eq!(meter.total(), Spend { tokens, cost });
        }
    }
}
