//! Decides whether a tool call may run. The tool plans the call, the policy rules judge the plan,
//! the verdict goes to the audit log, and a lead is asked if the rules say so.

use futures_util::future::join_all;
use tokio::task::spawn_blocking;

use super::approval::APPROVAL_WITHHELD;
use super::context::NotedRead;
use super::policy::approval::MAX_DETAIL_CHARS;
use super::policy::rules::{self, PolicyDecision, ToolAction, ToolPolicy};
use super::tool::{Plan, PlanResult, ToolEffect};
use super::{Agent, History, RunResult, near_miss};
use crate::base::lock;
use crate::base::secret::{redact, unmask};
use crate::base::text::truncate_end;
use crate::config::RuleVerdict;
use crate::host::sandbox::SandboxKind;
use crate::model::ToolCall;

const MAX_NOTED_READS: usize = 30;
const MAX_NOTED_READ_CHARS: usize = 200;
const MAX_UNKNOWN_TOOL_CHARS: usize = 64;
const MAX_AUDITED_PROBLEM_CHARS: usize = 120;
const HELD_A_SECRET: &str = "Not done: where you see [REDACTED], this call held one of the \
                             gateway's secrets. Make it again without that.";

/// A plan that the rules did not deny, with their decision.
pub(super) struct JudgedPlan<'a> {
    pub plan: Plan<'a>,
    pub decision: PolicyDecision,
}

/// The plan of a call that may run, or else the refusal that the model gets as the call's result.
pub(super) type Authorization<'a> = Result<JudgedPlan<'a>, String>;

/// The JSON arguments that a call's tool gets, or the reason why it gets none.
pub(super) type CallArguments = Result<String, String>;

impl JudgedPlan<'_> {
    fn needs_approval(&self) -> bool {
        self.decision.verdict == RuleVerdict::Ask
    }
}

impl Agent<'_> {
    pub(super) fn arguments_of(&self, call: &ToolCall) -> CallArguments {
        let arguments = self.unmasked_arguments(call)?;
        match self.tool_named(&call.name) {
            Some(tool) => near_miss::arguments(arguments, &tool.spec().parameters.to_value()),
            None => Ok(arguments),
        }
    }

    /// Secrets in a call's arguments are masked in the history. What a bot writes or runs must not
    /// be altered, so those tools get the original back. What a bot says keeps its masks.
    fn unmasked_arguments(&self, call: &ToolCall) -> CallArguments {
        if call.masks.is_empty() {
            return Ok(call.arguments.clone());
        }
        match self.effect_of(call) {
            Some(ToolEffect::Reads | ToolEffect::Acts) => {
                unmask(&call.arguments, &call.masks).ok_or(HELD_A_SECRET.into())
            }
            // A submission is stored and shown, so it cannot hold the secret. Its test cases and
            // documents are run and committed as they are stored, so it cannot hold a mask either.
            Some(ToolEffect::Concludes) if self.context.assignment.is_some() => {
                Err(HELD_A_SECRET.into())
            }
            _ => Ok(call.arguments.clone()),
        }
    }

    /// Decides on each of `calls`, asking a lead where that is needed.
    pub(super) async fn authorize<'c>(
        &'c self,
        calls: &'c [ToolCall],
        arguments: &'c [CallArguments],
        history: &mut History,
    ) -> RunResult<Vec<Authorization<'c>>> {
        let has_effects = self.effect_of(&calls[0]) == Some(ToolEffect::Acts);
        let is_barred = has_effects && self.is_approval_withheld().await?;

        let mut judgements = Vec::new();
        for (call, arguments) in calls.iter().zip(arguments) {
            judgements.push(self.judge(call, arguments, is_barred));
        }
        let judged = join_all(judgements).await;
        if !judged.iter().flatten().any(JudgedPlan::needs_approval) {
            return Ok(judged);
        }

        // The calls are stored first, so that after a restart each finds the same approval.
        self.save(history).await?;
        let mut approvals = Vec::new();
        for (position, (call, judged)) in (history.position()..).zip(calls.iter().zip(judged)) {
            approvals.push(self.approve_if_needed(call, position, judged));
        }
        join_all(approvals).await.into_iter().collect()
    }

    async fn approve_if_needed<'c>(
        &self,
        call: &ToolCall,
        position: u64,
        judged: Authorization<'c>,
    ) -> RunResult<Authorization<'c>> {
        let judged = match judged {
            Ok(judged) if judged.needs_approval() => judged,
            decided => return Ok(decided),
        };
        let action = &judged.plan.action;
        let detail = &judged.plan.detail;
        let reason = &judged.decision.reason;
        let approval = self
            .request_approval(call, position, action, detail, reason)
            .await?;
        Ok(approval.map(|()| judged))
    }

    /// Plans one call, applies the rules to it and records the verdict. A call that `is_barred` is
    /// refused whatever the rules say.
    async fn judge<'c>(
        &'c self,
        call: &'c ToolCall,
        arguments: &'c CallArguments,
        is_barred: bool,
    ) -> Authorization<'c> {
        let plan = match self.plan_call(call, arguments).await {
            Ok(_) if is_barred => return Err(self.refuse(call, APPROVAL_WITHHELD.into())),
            Ok(plan) => plan,
            Err(problem) => return Err(self.refuse(call, problem)),
        };
        self.note_progress(call, &plan);

        let decision = self.apply_rules(&call.name, &plan.action).await?;
        let reason = &decision.reason;
        let verdict = format!("{} ({reason})", decision.verdict.as_str()).to_lowercase();
        self.audit(&call.name, &verdict, &plan.detail)?;

        match decision.verdict {
            RuleVerdict::Deny => Err(format!("Denied: {reason}.")),
            RuleVerdict::Ask if plan.detail.chars().count() > MAX_DETAIL_CHARS => Err(format!(
                "This needs a lead's approval ({reason}), and is too long for them to read: split \
                 it."
            )),
            RuleVerdict::Allow | RuleVerdict::Ask => Ok(JudgedPlan { plan, decision }),
        }
    }

    async fn plan_call<'c>(
        &'c self,
        call: &ToolCall,
        arguments: &'c CallArguments,
    ) -> PlanResult<'c> {
        let Some(tool) = self.tool_named(&call.name) else {
            return Err(format!(
                "You have no tool `{}`. Yours are: {}.",
                truncate_end(&call.name, MAX_UNKNOWN_TOOL_CHARS),
                self.tool_names().join(", ")
            ));
        };
        match arguments {
            Ok(arguments) => tool.plan(arguments, self).await,
            Err(problem) => Err(problem.clone()),
        }
    }

    /// Records a call that fails before the rules see it. Returns what the model is told.
    fn refuse(&self, call: &ToolCall, problem: String) -> String {
        let verdict = format!(
            "refused ({})",
            truncate_end(&problem, MAX_AUDITED_PROBLEM_CHARS)
        );
        self.audit_refusal(&call.name, &verdict, &call.arguments, problem)
    }

    /// Shows the call on the live card, and remembers what it reads.
    fn note_progress(&self, call: &ToolCall, plan: &Plan<'_>) {
        let mut progress = lock(&self.context.progress);
        progress.set_last_tool_call(Some(&plan.headline(&call.name)));
        progress.call_count += 1;
        progress.output.clear();

        if plan.action == ToolAction::Read && progress.reads.len() < MAX_NOTED_READS {
            let read = NotedRead {
                tool: call.name.clone(),
                detail: truncate_end(&redact(&plan.detail), MAX_NOTED_READ_CHARS),
            };
            if !progress.reads.contains(&read) {
                progress.reads.push(read);
            }
        }
    }

    async fn apply_rules(&self, tool: &str, action: &ToolAction) -> Result<PolicyDecision, String> {
        let config = self.context.config.clone();
        let sandbox = &self.services.sandbox;
        let is_command = matches!(action, ToolAction::Command { .. });
        let unconfined =
            is_command && sandbox.kind(config.harness.sandbox).await == SandboxKind::None;

        let projects = self.room.projects.clone();
        let tool = tool.to_owned();
        let action = action.clone();
        let judge = move || {
            let policy = ToolPolicy {
                harness: &config.harness,
                projects: &projects,
                unconfined,
            };
            rules::judge(&tool, &action, &policy)
        };
        if !is_command {
            return Ok(judge());
        }
        // Parsing a long command takes a while.
        let decision = spawn_blocking(judge).await;
        decision.map_err(|_| "Not run, because it could not be judged.".into())
    }
}
