//! The cards that tell a chat what has happened to a job: warnings, pauses and failures.

use crate::agent::{Agent, Failure, Notice, Notifier, RunContext, SpendLimit};
use crate::base::text::{truncate_end, truncate_middle};
use crate::base::time::Timestamp;
use crate::chat::markdown::code_block;
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Place, Text, Tone};
use crate::config::{ChatId, Config};
use crate::store::Commit;

const MAX_TOOL_NAME_CHARS: usize = 64;
const MAX_SCREEN_CHARS: usize = 1000;
const TIME_FORMAT: &str = "%m-%d %H:%M %Z";

/// Shows an agent's notices as cards in its chat.
pub struct ChatNotifier;

impl Notifier for ChatNotifier {
    fn notify(&self, commit: &mut Commit, agent: &Agent<'_>, notice: Notice<'_>) {
        let RunContext { bot, place, .. } = agent.context;
        match notice {
            Notice::BudgetWarning(budget) => {
                let text = Text::new("budget_warning")
                    .with("standing", budget)
                    .with("percent", budget.percent());
                let mut places = vec![place.clone()];
                places.extend(place.escalation_place(&agent.leads));
                for place in places {
                    let delivery = Delivery::new(&place, Card::warning(text.clone()));
                    outbox::post(
                        commit,
                        &delivery.with_default_sender(agent.room.coordinator()),
                    );
                }
            }
            Notice::OutcomeUnknown { tool } => {
                let text = Text::new("outcome_unknown")
                    .with("bot", bot)
                    .with("tool", truncate_end(tool, MAX_TOOL_NAME_CHARS));
                outbox::post(
                    commit,
                    &Delivery::new(place, Card::warning(text).with_author(bot)),
                );
            }
            Notice::CodingAgentWaits {
                runtime,
                attention,
                attach_command,
                screen,
            } => {
                let assignment = agent.context.assignment.as_ref();
                let text = Text::new("agent_waits")
                    .with("id", assignment.map(|assignment| assignment.task))
                    .with("runtime", runtime)
                    .with("kind", attention)
                    .with("attach", attach_command);
                let screen = code_block(&truncate_middle(screen, MAX_SCREEN_CHARS));
                let card = Card::task(Tone::Warning, text, screen);
                outbox::post(commit, &Delivery::new(place, card).with_default_sender(bot));
            }
        }
    }
}

/// Says which limit has paused a run, and how it goes on.
pub fn paused(limit: &SpendLimit, context: &RunContext) -> Card {
    let now = Timestamp::now();
    let zone = &context.config.timezone;
    let command = match &context.assignment {
        Some(assignment) => format!("/continue {}", assignment.task),
        None => "/continue talk".into(),
    };
    match limit {
        SpendLimit::Budget(budget) => {
            let text = Text::new("budget_spent")
                .with("standing", budget)
                .with("reset", now.next_midnight(zone).format(zone, TIME_FORMAT))
                .with("bot", &context.bot)
                .with("way_on", command);
            Card::warning(text)
        }
        SpendLimit::Quota(error) => {
            let reset = error.retry_after.map(|wait| now + wait);
            let text = Text::new("quota_spent")
                .with("bot", &context.bot)
                .with("model", &error.model)
                .with("detail", &error.detail)
                .with("reset", reset.map(|time| time.format(zone, TIME_FORMAT)));
            Card::warning(text).with_button("continue", &command)
        }
    }
}

/// Says why `bot` could not answer in a chat.
pub fn failed(failure: &Failure, bot: &str) -> Card {
    let text = match failure {
        Failure::Model(error) => Text::new("model_failed")
            .with("kind", error.kind)
            .with("model", &error.model)
            .with("detail", &error.detail),
        Failure::TooManyModelCalls => Text::new("too_many_steps"),
        Failure::Stuck(tool) => {
            Text::new("stuck").with("tool", truncate_end(tool, MAX_TOOL_NAME_CHARS))
        }
        Failure::NoProfile => Text::new("no_profile"),
        Failure::NoModel(model) => Text::new("no_model").with("model", model),
        Failure::Crashed => Text::new("kept_crashing"),
        Failure::Refused(_) | Failure::CodingAgent(..) | Failure::Internal => {
            Text::new("internal_failure")
        }
    };
    Card::error(text.with("bot", bot))
}

/// Posts to a chat of which only the id is known, through the first account on its platform.
pub fn post_to_chat(commit: &mut Commit, config: &Config, chat: &ChatId, card: Card) {
    let mut accounts = config.accounts.iter();
    if let Some(account) = accounts.find(|account| account.id.platform() == chat.platform()) {
        let place = Place::new(chat.clone(), account.id.clone());
        outbox::post(commit, &Delivery::new(&place, card));
    }
}
