//! The one gate for tool calls. Each open call of a history is authorized (see `authorization`),
//! run, and answered with a result that is stored. A call that has effects runs at most once, even
//! across a crash.

use futures_util::future::join_all;

use super::authorization::{Authorization, JudgedPlan};
use super::history::result_message;
use super::policy::rules::ToolAction;
use super::tool::{Perform, StoreChange, ToolEffect, ToolResult};
use super::{Agent, History, Notice, RunError, RunResult};
use crate::base::lock;
use crate::base::secret::redact;
use crate::base::text::{truncate_end, truncate_middle};
use crate::base::time::HOUR;
use crate::model::ToolCall;

const MAX_PARALLEL_READS: usize = 8;
const MAX_CHECKPOINT_LABEL_CHARS: usize = 100;
/// Room in a result for a tool's own notes on what it left out.
const RESULT_MARGIN_CHARS: usize = 1000;
const OUTCOME_UNKNOWN: &str = "Outcome unknown: your work was interrupted while this call ran, \
                               and it was not run again. Find out what it did before you repeat \
                               it.";

/// A call whose result is in the history.
pub(super) struct AnsweredCall {
    pub call: ToolCall,
    pub has_failed: bool,
}

impl Agent<'_> {
    /// Answers the next open call. Calls that only read and follow each other are run together.
    pub(super) async fn answer_next_calls(
        &self,
        history: &mut History,
    ) -> RunResult<Vec<AnsweredCall>> {
        let calls = self.next_calls(history).to_vec();
        let arguments: Vec<_> = calls.iter().map(|call| self.arguments_of(call)).collect();
        let authorizations = if history.has_started_call() {
            let result = self
                .abandon_started_call(&calls[0], history.position())
                .await?;
            vec![Err(result)]
        } else {
            self.authorize(&calls, &arguments, history).await?
        };

        if let Some(Ok(judged)) = authorizations.first()
            && let Perform::InStore(change) = &judged.plan.perform
        {
            let answered = self.commit_change(&calls[0], &**change, history).await?;
            return Ok(vec![answered]);
        }
        self.run_outside_store(&calls, authorizations, history)
            .await
    }

    /// The open calls that are answered together. There is at least one.
    fn next_calls<'h>(&self, history: &'h History) -> &'h [ToolCall] {
        let open_calls = history.open_calls();
        if history.has_started_call() {
            return &open_calls[..1];
        }
        let reads = open_calls
            .iter()
            .take(MAX_PARALLEL_READS)
            .take_while(|call| self.effect_of(call) == Some(ToolEffect::Reads))
            .count();
        &open_calls[..reads.max(1)]
    }

    /// Gives up a call that an earlier run started and never answered, and tells people so.
    /// Returns what the model is told.
    async fn abandon_started_call(&self, call: &ToolCall, position: u64) -> RunResult<String> {
        let notice_name = &format!("unknown:{}:{position}", self.context.run_id);
        let notifier = &self.services.notifier;
        self.transact(|mut transaction| async move {
            self.cancel_stored_approvals(&mut transaction).await?;
            if transaction.once_per(HOUR, notice_name).await? {
                let notice = Notice::OutcomeUnknown { tool: &call.name };
                notifier.notify(&mut transaction, self, notice);
            }
            transaction.commit().await
        })
        .await?;

        let result = OUTCOME_UNKNOWN.into();
        Ok(self.audit_refusal(&call.name, "outcome unknown", &call.arguments, result))
    }

    /// Applies a change to the store, and stores the call's result in the same commit.
    async fn commit_change(
        &self,
        call: &ToolCall,
        change: &dyn StoreChange,
        history: &mut History,
    ) -> RunResult<AnsweredCall> {
        let history_so_far = &*history;
        let result = self
            .transact(|mut transaction| async move {
                let result = change.apply(self, &mut transaction).await?;
                let message = result_message(call, &result);
                self.commit(transaction, history_so_far, Some(&message))
                    .await?;
                Ok(result)
            })
            .await?;

        history.push(result_message(call, &result));
        history.mark_saved();
        Ok(AnsweredCall {
            call: call.clone(),
            has_failed: result.is_err(),
        })
    }

    /// Runs the calls that may run side by side, and stores a result for every call.
    async fn run_outside_store(
        &self,
        calls: &[ToolCall],
        authorizations: Vec<Authorization<'_>>,
        history: &mut History,
    ) -> RunResult<Vec<AnsweredCall>> {
        if authorizations[0].is_ok() && self.effect_of(&calls[0]) == Some(ToolEffect::Acts) {
            // From this commit on, the call is never run again.
            history.mark_call_started();
            self.save(history).await?;
        } else if self.begin_guarded().await?.is_none() {
            return Err(RunError::STOPPED);
        }

        let mut runs = Vec::new();
        for (call, authorization) in calls.iter().zip(authorizations) {
            runs.push(self.run_call(call, authorization));
        }
        let results = join_all(runs).await;

        let mut answered = Vec::new();
        for (call, result) in calls.iter().zip(results) {
            history.push(result_message(call, &self.redact_and_truncate(&result)));
            answered.push(AnsweredCall {
                call: call.clone(),
                has_failed: result.is_err(),
            });
        }
        self.save(history).await?;
        Box::pin(self.ask_about_hosts(history.position())).await?;
        Ok(answered)
    }

    /// Runs one call, between two checkpoints if it may change the workspace.
    async fn run_call(&self, call: &ToolCall, authorization: Authorization<'_>) -> ToolResult {
        let JudgedPlan { plan, decision } = authorization?;
        let label = truncate_end(&plan.headline(&call.name), MAX_CHECKPOINT_LABEL_CHARS);
        let Perform::Outside(run) = plan.perform else {
            return Err("This tool must be called on its own.".into());
        };
        let may_change_files = matches!(
            plan.action,
            ToolAction::Write { .. } | ToolAction::Command { .. }
        );
        if self.environment.is_disposable || !may_change_files {
            return run(decision).await;
        }

        // The rules allow deleting only because it can be undone, so this checkpoint must succeed.
        let before = self.checkpoint(format!("before {label}")).await?;
        let result = run(decision).await;
        match self.checkpoint(label).await {
            Ok(after) => lock(&self.context.progress).has_changed_files |= after != before,
            Err(error) => tracing::warn!(error, "cannot checkpoint a workspace"),
        }
        result
    }

    async fn checkpoint(&self, label: String) -> Result<Option<u64>, String> {
        self.on_files(move |workspace| workspace.checkpoint(&label))
            .await
    }

    fn redact_and_truncate(&self, result: &ToolResult) -> ToolResult {
        let max_chars = self.max_result_chars() + RESULT_MARGIN_CHARS;
        match result {
            Ok(text) => Ok(truncate_middle(&redact(text), max_chars)),
            Err(text) => Err(truncate_middle(&redact(text), max_chars)),
        }
    }
}
