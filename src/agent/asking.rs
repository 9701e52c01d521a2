//! Model calls: within the budget, within the window, and on the meter.

use std::time::Duration;

use super::{Agent, History, Interruption, Outcome, Pause, Step, speech};
use crate::base::lock;
use crate::base::time::{DAY, Timestamp};
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Text};
use crate::config::Model;
use crate::model::ledger::{Day, Standing};
use crate::model::{self, Completion, Delta, Kind, Message, Request};

const MAX_SHRINKS: usize = 3;
const REMEMBER_WARNING: Duration = DAY.saturating_mul(2);

impl Agent<'_> {
    /// The tokens that the history may take, leaving a quarter of the window for the answer.
    pub fn room_for_history(&self) -> usize {
        let tools: Vec<_> = self.tools.iter().map(|tool| tool.spec()).collect();
        let fixed = Request {
            system: &self.system,
            messages: &[],
            tools: &tools,
        }
        .estimate_tokens();
        (self.model.context / 4 * 3)
            .saturating_sub(fixed)
            .max(self.model.context / 8)
    }

    /// Asks for the bot's next message, making the history fit first.
    pub(super) async fn ask(&self, history: &mut History) -> Step<Completion> {
        if let Some(steering) = self.steering.filter(|_| self.depth == 0)
            && let Some((news, cursor)) = steering.since(self, history.cursor()).await?
        {
            history.hear(news, cursor);
        }
        Box::pin(self.look_at_images(history)).await?;
        if self.needs_compaction(history) {
            Box::pin(self.compact(history, self.room_for_history() / 2)).await?;
        }
        let tools: Vec<_> = self.tools.iter().map(|tool| tool.spec()).collect();
        let mut shrinks = 0;
        loop {
            let last_said = history
                .messages()
                .iter()
                .rfind(|message| matches!(message, Message::Assistant(_)));
            if let (0, Some(Message::Assistant(said))) = (self.depth, last_said) {
                lock(&self.mandate.progress).starts_in_reasoning =
                    speech::has_bare_closing_tag(&said.text);
            }
            let request = Request {
                system: &self.system,
                messages: history.messages(),
                tools: &tools,
            };
            let error = match self
                .complete(&self.model, &request, self.depth == 0)
                .await?
            {
                Ok(completion) => return Ok(completion),
                Err(error) => error,
            };
            let mended = match error.kind {
                // The estimate, or the configured window, was too generous.
                Kind::Overflow if shrinks < MAX_SHRINKS => {
                    shrinks += 1;
                    let target = history.estimate_tokens() / 2;
                    Box::pin(self.compact(history, target)).await?
                }
                Kind::Rejected if self.model.images != Some(true) => {
                    super::sight::go_blind(history)
                }
                _ => false,
            };
            if !mended {
                return Err(error.into());
            }
        }
    }

    /// Every model call goes through here. `shown` if its text is the bot's speech.
    pub(super) async fn complete(
        &self,
        model: &Model,
        request: &Request<'_>,
        shown: bool,
    ) -> Step<Result<Completion, model::Error>> {
        self.check_budget().await?;
        let meter = self.mandate.meter.watch(request);
        let watch = |delta: Delta| {
            meter.see(&delta);
            match delta {
                Delta::Begin(_) if shown => lock(&self.mandate.progress).output.clear(),
                Delta::Text(text) if shown => lock(&self.mandate.progress).output.push_str(text),
                _ => {}
            }
        };
        let completed = self
            .services
            .caller
            .complete(&self.mandate.config.models, model, request, &watch)
            .await;
        Ok(completed.inspect_err(|_| meter.failed()))
    }

    pub(super) async fn check_budget(&self) -> Step<()> {
        let standing = self
            .mandate
            .meter
            .standing(&self.services.store, &self.mandate.config)
            .await?;
        if standing.is_spent() {
            return Err(Interruption::Ended(Outcome::Paused(Pause::Budget(
                standing,
            ))));
        }
        if standing.needs_warning() {
            Box::pin(self.warn(standing)).await
        } else {
            Ok(())
        }
    }

    /// Once for each budget, and again after it has been raised.
    async fn warn(&self, standing: Standing) -> Step<()> {
        let day = Day::of(Timestamp::now(), &self.mandate.config);
        let period = if standing.is_daily() {
            day.name().into()
        } else {
            self.mandate.meter.budget_name()
        };
        let name = &format!(
            "budget-warning:{period}:{:?}:{}",
            standing.limit, standing.budget
        );
        self.settle(|mut transaction| async move {
            if transaction.once_per(REMEMBER_WARNING, name).await? {
                let text = Text::new("budget_warning")
                    .with("standing", standing)
                    .with("percent", standing.percent());
                let here = &self.mandate.place;
                for place in [here.clone()]
                    .into_iter()
                    .chain(here.for_a_lead(&self.leads))
                {
                    let delivery = Delivery::new(&place, Card::warning(text.clone()));
                    outbox::post(&mut transaction, &delivery.voiced_by(self.room.lead()));
                }
            }
            transaction.commit().await
        })
        .await
    }
}
