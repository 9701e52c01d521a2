//! Calls to a model: how much history fits in one, the budget check before it, and its charge on
//! the meter.

use std::time::Duration;

use tokio::time::Instant;

use super::context::Silence;
use super::{Agent, Notice, RunResult, SpendLimit};
use crate::base::lock;
use crate::base::time::{DAY, Timestamp};
use crate::config::Model;
use crate::model::ledger::{BudgetStatus, LedgerDay};
use crate::model::{self, Completion, Delta, Request, ToolSpec};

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

    /// Every call to a model goes through here. The inner error is the provider's, from which the
    /// caller may recover.
    pub(super) async fn complete(
        &self,
        model: &Model,
        request: &Request<'_>,
        output: Output,
    ) -> RunResult<Result<Completion, model::Error>> {
        self.check_budget().await?;
        let metered_call = self
            .context
            .meter
            .start_call(&self.identity.spender, request);
        let on_delta = |delta: Delta| {
            metered_call.observe(&delta);
            let mut progress = lock(&self.context.progress);
            let silence = progress.silence.get_or_insert(Silence {
                since: Instant::now(),
                attempt: 0,
            });
            match delta {
                Delta::Begin(_) => silence.attempt += 1,
                Delta::Text(_) | Delta::Hidden(_) => silence.since = Instant::now(),
                Delta::Usage(_) => {}
            }
            match delta {
                Delta::Begin(_) if output == Output::Shown => progress.output.clear(),
                Delta::Text(text) if output == Output::Shown => progress.output.push_str(text),
                _ => {}
            }
        };
        let models = &self.context.config.models;
        let client = &self.services.model_client;
        let result = client.complete(models, model, request, &on_delta).await;
        lock(&self.context.progress).silence = None;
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
