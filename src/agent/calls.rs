//! The one gate for tool calls. Each is planned, judged, recorded and perhaps approved here before
//! it runs.

use futures_util::future::join_all;
use tokio::task::spawn_blocking;

use super::consent::REFUSED;
use super::history::result_of;
use super::tool::{Change, Perform, Plan, ToolEffect, ToolResult};
use super::{Agent, History, Notice, RunError, RunResult};
use crate::agent::policy::AuditRecord;
use crate::agent::policy::approval;
use crate::agent::policy::rules::{self, PolicyDecision, ToolAction, ToolPolicy};
use crate::base::lock;
use crate::base::secret::{redact, unmask};
use crate::base::text::{truncate_end, truncate_middle};
use crate::base::time::HOUR;

use crate::config::RuleVerdict;
use crate::host::sandbox;
use crate::model::ToolCall;

const MAX_READS_AT_ONCE: usize = 8;
const MAX_READS_NOTED: usize = 30;
/// Room for a tool's own notes on what it left out.
const RESULT_MARGIN: usize = 1000;
const UNKNOWN: &str = "Outcome unknown: your work was interrupted while this call ran, and it was \
                       not run again. Find out what it did before you repeat it.";
const HELD_A_SECRET: &str = "Not done: where you see [REDACTED], this call held one of the \
                             gateway's secrets. Make it again without that.";

struct Judged<'a> {
    plan: Plan<'a>,
    ruling: PolicyDecision,
}

type Cleared<'a> = Result<Judged<'a>, String>;

impl Agent<'_> {
    /// Answers the next open call, or the next run of reads together. Returns each with whether it
    /// failed.
    pub(super) async fn answer_next_calls(
        &self,
        history: &mut History,
    ) -> RunResult<Vec<(ToolCall, bool)>> {
        let open = history.open_calls();
        let reads = open
            .iter()
            .take(MAX_READS_AT_ONCE)
            .take_while(|call| self.effect_of(call) == Some(ToolEffect::Reads))
            .count();
        let calls = open[..if history.is_acting() { 1 } else { reads.max(1) }].to_vec();
        let arguments: Vec<_> = calls.iter().map(|call| self.arguments_of(call)).collect();
        let cleared = match history.is_acting() {
            true => vec![self.give_up(&calls[0], history.position()).await?],
            false => self.clear(&calls, &arguments, history).await?,
        };
        let failed = match cleared.first() {
            Some(Ok(Judged {
                plan:
                    Plan {
                        perform: Perform::InStore(change),
                        ..
                    },
                ..
            })) => {
                vec![self.commit_change(&calls[0], &**change, history).await?]
            }
            _ => self.run_outside(&calls, cleared, history).await?,
        };
        Ok(calls.iter().cloned().zip(failed).collect())
    }

    /// What a bot writes or runs is never changed. What it says keeps its masks.
    fn arguments_of(&self, call: &ToolCall) -> ToolResult {
        if call.masks.is_empty() {
            return Ok(call.arguments.clone());
        }
        match self.effect_of(call) {
            Some(ToolEffect::Reads | ToolEffect::Acts) => {
                unmask(&call.arguments, &call.masks).ok_or(HELD_A_SECRET.into())
            }
            // A submission is stored and shown, and its cases and documents are run and committed
            // as they stand there.
            Some(ToolEffect::Concludes) if self.context.assignment.is_some() => {
                Err(HELD_A_SECRET.into())
            }
            _ => Ok(call.arguments.clone()),
        }
    }

    /// For a call that was started and has no result.
    async fn give_up<'c>(&self, call: &ToolCall, position: u64) -> RunResult<Cleared<'c>> {
        let turn = &self.context.turn;
        self.transact(|mut transaction| async move {
            self.withdraw_questions(&mut transaction).await?;
            if transaction
                .once_per(HOUR, &format!("unknown:{turn}:{position}"))
                .await?
            {
                let notice = Notice::OutcomeUnknown { tool: &call.name };
                self.services
                    .notifier
                    .notify(&mut transaction, self, notice);
            }
            transaction.commit().await
        })
        .await?;
        Ok(self
            .record(call, "outcome unknown", &call.arguments)
            .and(Err(UNKNOWN.into())))
    }

    /// Gives each call its verdict, asking a lead where that is needed.
    async fn clear<'c>(
        &'c self,
        calls: &'c [ToolCall],
        arguments: &'c [ToolResult],
        history: &mut History,
    ) -> RunResult<Vec<Cleared<'c>>> {
        let is_barred =
            self.effect_of(&calls[0]) == Some(ToolEffect::Acts) && self.was_refused().await?;
        let judged = join_all(
            calls
                .iter()
                .zip(arguments)
                .map(|(call, arguments)| self.judge(call, arguments, is_barred)),
        )
        .await;
        let asks = |judged: &Cleared| {
            judged
                .as_ref()
                .is_ok_and(|judged| judged.ruling.verdict == RuleVerdict::Ask)
        };
        if !judged.iter().any(asks) {
            return Ok(judged);
        }
        // Stored first, so that after a restart the same call finds the same approval.
        self.save(history).await?;
        let asked = (history.position()..).zip(calls).zip(judged).map(
            |((position, call), judged)| async move {
                match judged {
                    Ok(judged) if judged.ruling.verdict == RuleVerdict::Ask => Ok(self
                        .ask_a_lead(
                            call,
                            position,
                            &judged.plan.action,
                            &judged.plan.detail,
                            &judged.ruling.reason,
                        )
                        .await?
                        .map(|()| judged)),
                    other => Ok(other),
                }
            },
        );
        join_all(asked).await.into_iter().collect()
    }

    async fn judge<'c>(
        &'c self,
        call: &'c ToolCall,
        arguments: &'c ToolResult,
        is_barred: bool,
    ) -> Cleared<'c> {
        let planned = match self.tool_for(call) {
            Some(tool) => match arguments {
                Ok(arguments) => tool.plan(arguments, self).await,
                Err(problem) => Err(problem.clone()),
            },
            None => {
                let own: Vec<_> = self
                    .instructions
                    .tools
                    .iter()
                    .map(|tool| tool.spec().name.as_str())
                    .collect();
                Err(format!(
                    "You have no tool `{}`. Yours are: {}.",
                    truncate_end(&call.name, 64),
                    own.join(", ")
                ))
            }
        };
        let plan = match planned.and_then(|plan| {
            if is_barred {
                Err(REFUSED.into())
            } else {
                Ok(plan)
            }
        }) {
            Ok(plan) => plan,
            Err(problem) => {
                return self
                    .record(
                        call,
                        &format!("refused ({})", truncate_end(&problem, 120)),
                        &call.arguments,
                    )
                    .and(Err(problem));
            }
        };
        {
            let progress = &mut *lock(&self.context.progress);
            let step = format!(
                "{} {}",
                call.name,
                redact(plan.detail.lines().next().unwrap_or_default())
            );
            (progress.step, progress.calls) = (Some(truncate_end(&step, 80)), progress.calls + 1);
            progress.output.clear();
            let read = (call.name.clone(), truncate_end(&redact(&plan.detail), 200));
            if plan.action == ToolAction::Read
                && progress.reads.len() < MAX_READS_NOTED
                && !progress.reads.contains(&read)
            {
                progress.reads.push(read);
            }
        }

        let harness = &self.context.config.harness;
        let is_command = matches!(plan.action, ToolAction::Command { .. });
        let unconfined = is_command
            && self.services.sandbox.kind(harness.sandbox).await == sandbox::SandboxKind::None;
        let (config, projects) = (self.context.config.clone(), self.room.projects.clone());
        let (tool, action) = (call.name.clone(), plan.action.clone());
        // Parsing a long command takes a while.
        let judging = move || {
            rules::judge(
                &tool,
                &action,
                &ToolPolicy {
                    harness: &config.harness,
                    projects: &projects,
                    unconfined,
                },
            )
        };
        let ruling = if is_command {
            spawn_blocking(judging).await
        } else {
            Ok(judging())
        };
        let ruling = ruling.map_err(|_| "Not run, because it could not be judged.")?;
        let verdict = format!("{:?} ({})", ruling.verdict, ruling.reason).to_lowercase();
        self.record(call, &verdict, &plan.detail)?;
        match ruling.verdict {
            RuleVerdict::Deny => Err(format!("Denied: {}.", ruling.reason)),
            RuleVerdict::Ask if plan.detail.chars().count() > approval::MAX_DETAIL_CHARS => {
                Err(format!(
                    "This needs a lead's approval ({}), and is too long for them to read: split it.",
                    ruling.reason
                ))
            }
            RuleVerdict::Allow | RuleVerdict::Ask => Ok(Judged { plan, ruling }),
        }
    }

    /// Nothing runs unrecorded.
    pub(super) fn record(
        &self,
        call: &ToolCall,
        verdict: &str,
        detail: &str,
    ) -> Result<(), String> {
        let record = AuditRecord {
            agent: &self.identity.name,
            chat: &self.context.place.chat,
            tool: &call.name,
            verdict,
            detail,
        };
        self.services
            .audit_log
            .write(&self.context.config.timezone, &record)
            .map_err(|error| {
                tracing::error!(%error, "cannot write the audit log");
                format!("Not run, because the audit log cannot be written: {error}.")
            })
    }

    async fn commit_change(
        &self,
        call: &ToolCall,
        change: &dyn Change,
        history: &mut History,
    ) -> RunResult<bool> {
        let so_far = &*history;
        let answer = self
            .transact(|mut transaction| async move {
                let answer = change.apply(self, &mut transaction).await?;
                self.commit(transaction, so_far, Some(&result_of(call, &answer)))
                    .await
                    .map(|()| answer)
            })
            .await?;
        history.push(result_of(call, &answer));
        history.mark_saved();
        Ok(answer.is_err())
    }

    async fn run_outside(
        &self,
        calls: &[ToolCall],
        cleared: Vec<Cleared<'_>>,
        history: &mut History,
    ) -> RunResult<Vec<bool>> {
        if cleared[0].is_ok() && self.effect_of(&calls[0]) == Some(ToolEffect::Acts) {
            // From this commit on, the call is never run again.
            history.start_acting();
            self.save(history).await?;
        } else {
            self.begin_guarded().await?.ok_or(RunError::STOPPED)?;
        }
        let answers = join_all(
            calls
                .iter()
                .zip(cleared)
                .map(|(call, cleared)| async move { self.run_one(call, cleared?).await }),
        )
        .await;
        let tidy =
            |text: &String| truncate_middle(&redact(text), self.max_result_chars() + RESULT_MARGIN);
        for (call, answer) in calls.iter().zip(&answers) {
            history.push(result_of(call, &answer.as_ref().map(tidy).map_err(tidy)));
        }
        self.save(history).await?;
        Box::pin(self.ask_about_hosts(history.position())).await?;
        Ok(answers.iter().map(Result::is_err).collect())
    }

    async fn run_one(&self, call: &ToolCall, Judged { plan, ruling }: Judged<'_>) -> ToolResult {
        let Perform::Outside(run) = plan.perform else {
            return Err("This tool must be called on its own.".into());
        };
        if self.environment.is_disposable
            || !matches!(
                plan.action,
                ToolAction::Write { .. } | ToolAction::Command { .. }
            )
        {
            return run(ruling).await;
        }
        let label = truncate_end(
            &format!(
                "{} {}",
                call.name,
                redact(plan.detail.lines().next().unwrap_or_default())
            ),
            100,
        );
        let checkpoint =
            |label: String| self.on_files(move |workspace| workspace.checkpoint(&label));
        // Deleting is allowed only because it can be undone.
        let before = checkpoint(format!("before {label}")).await?;
        let answer = run(ruling).await;
        match checkpoint(label).await {
            Ok(after) => lock(&self.context.progress).has_changed_files |= after != before,
            Err(error) => tracing::warn!(error, "cannot checkpoint a workspace"),
        }
        answer
    }
}
