//! Calls to a model: within the budget, within the context window, and on the meter.

use std::time::Duration;

use super::{Agent, History, Notice, RunResult, SpendLimit, speech, vision};
use crate::base::lock;
use crate::base::time::{DAY, Timestamp};
use crate::config::Model;
use crate::model::ledger::{BudgetStatus, LedgerDay};
use crate::model::{self, Completion, Delta, Message, ModelErrorKind, Request, ToolSpec};

/// How often a history is halved when the provider finds it too long.
const MAX_SHRINKS: usize = 3;
/// How long a warning about a budget keeps the same warning from being given again.
const WARNING_LIFETIME: Duration = DAY.saturating_mul(2);

/// Whether people see a call's text on the live card as it streams in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Output {
    Shown,
    Hidden,
}

impl Agent<'_> {
    /// The tokens that the history may take, leaving a quarter of the window for the answer.
    pub fn max_history_tokens(&self) -> usize {
        let without_history = Request {
            system: &self.instructions.system_prompt,
            messages: &[],
            tools: &self.tool_specs(),
        };
        let window = self.engine.context_window();
        let left = (window / 4 * 3).saturating_sub(without_history.estimate_tokens());
        left.max(window / 8)
    }

    pub(super) fn tool_specs(&self) -> Vec<&ToolSpec> {
        let tools = &self.instructions.tools;
        tools.iter().map(|tool| tool.spec()).collect()
    }

    /// Asks for the agent's next message, making the history fit first.
    pub(super) async fn ask(&self, model: &Model, history: &mut History) -> RunResult<Completion> {
        let is_the_bot = !self.identity.is_sub_agent();
        if is_the_bot
            && let Some(steering) = self.steering
            && let Some((additions, cursor)) = steering.since(history.cursor()).await?
        {
            history.hear(additions, cursor);
        }
        Box::pin(self.look_at_images(model, history)).await?;
        if self.needs_compaction(history) {
            Box::pin(self.compact(model, history, self.max_history_tokens() / 2)).await?;
        }

        let tools = self.tool_specs();
        let output = if is_the_bot {
            Output::Shown
        } else {
            Output::Hidden
        };
        let mut shrinks = 0;
        loop {
            if is_the_bot {
                self.note_reasoning_style(history);
            }
            let request = Request {
                system: &self.instructions.system_prompt,
                messages: history.messages(),
                tools: &tools,
            };
            let error = match self.complete(model, &request, output).await? {
                Ok(completion) => return Ok(completion),
                Err(error) => error,
            };
            let is_worth_retrying = match error.kind {
                // The estimate, or the configured window, was too generous.
                ModelErrorKind::Overflow if shrinks < MAX_SHRINKS => {
                    shrinks += 1;
                    let target = history.estimate_tokens() / 2;
                    Box::pin(self.compact(model, history, target)).await?
                }
                ModelErrorKind::Rejected if model.images != Some(true) => {
                    vision::strip_images(history)
                }
                _ => false,
            };
            if !is_worth_retrying {
                return Err(error.into());
            }
        }
    }

    /// Some models send their reasoning with a closing tag only. Their previous message shows it.
    fn note_reasoning_style(&self, history: &History) {
        let mut newest_first = history.messages().iter().rev();
        let previous = newest_first.find(|message| matches!(message, Message::Assistant(_)));
        if let Some(Message::Assistant(previous)) = previous {
            lock(&self.context.progress).starts_in_reasoning =
                speech::has_bare_closing_tag(&previous.text);
        }
    }

    /// Every call to a model goes through here. The inner error is the provider's, from which the
    /// caller may recover.
    pub(super) async fn complete(
        &self,
        model: &Model,
        request: &Request<'_>,
        output: Output,
    ) -> RunResult<Result<Completion, model::Error>> {
        self.check_budget().await?;
        let metered_call = self.context.meter.start_call(request);
        let on_delta = |delta: Delta| {
            metered_call.observe(&delta);
            if output == Output::Shown {
                let mut progress = lock(&self.context.progress);
                match delta {
                    Delta::Begin(_) => progress.output.clear(),
                    Delta::Text(text) => progress.output.push_str(text),
                    _ => {}
                }
            }
        };
        let models = &self.context.config.models;
        let client = &self.services.model_client;
        let result = client.complete(models, model, request, &on_delta).await;
        if result.is_err() {
            metered_call.mark_failed();
        }
        Ok(result)
    }

    /// Pauses the run if a budget is spent, and warns if one nearly is.
    pub(super) async fn check_budget(&self) -> RunResult<()> {
        let store = &self.services.store;
        let meter = &self.context.meter;
        let budget = meter.budget_status(store, &self.context.config).await?;
        if budget.is_spent() {
            return Err(SpendLimit::Budget(budget).into());
        }
        if budget.needs_warning() {
            Box::pin(self.warn_about(budget)).await?;
        }
        Ok(())
    }

    /// Warns once for each budget, and again after it has been raised.
    async fn warn_about(&self, budget: BudgetStatus) -> RunResult<()> {
        let period = if budget.is_daily() {
            LedgerDay::of(Timestamp::now(), &self.context.config)
                .date()
                .into()
        } else {
            self.context.meter.budget_name()
        };
        let limit = budget.limit.as_str();
        let name = &format!("budget-warning:{period}:{limit}:{}", budget.budget);
        self.transact(|mut transaction| async move {
            if transaction.once_per(WARNING_LIFETIME, name).await? {
                let notice = Notice::BudgetWarning(budget);
                self.services
                    .notifier
                    .notify(&mut transaction, self, notice);
            }
            transaction.commit().await
        })
        .await
    }
}
