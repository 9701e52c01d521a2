//! Calls the code for whichever step a task's workflow asks for.
//!
//! The futures of the steps are large, so each is boxed.

use super::outcome::{StepError, StepOutcome, StepResult};
use super::worker::StepWorker;
use crate::agent::RunResult;
use crate::host::git::Mirror;
use crate::team::workflow::{BlockReason, Event, Step, first_red};

impl StepWorker<'_> {
    /// Does the step. For the workflow, a block is an event like any other.
    pub async fn perform(&self) -> RunResult<StepOutcome> {
        match Box::pin(self.try_perform()).await {
            Ok(outcome) => Ok(outcome),
            Err(StepError::Block(block)) => Ok(StepOutcome::Event(Event::Blocked(block))),
            Err(StepError::Run(error)) => Err(error),
        }
    }

    async fn try_perform(&self) -> StepResult<StepOutcome> {
        #[cfg(test)]
        if let Some(script) = super::fake::SCRIPT.get() {
            return self.run_script(script).await;
        }
        Mirror::create_all(self.config)?;
        if let Some(event) = Box::pin(self.find_forgotten_merge()).await? {
            return Ok(StepOutcome::Event(event));
        }

        if let Some(outcome) = Box::pin(self.read_new_links()).await? {
            return Ok(outcome);
        }

        if let Some(outcome) = Box::pin(self.recheck_red_base()).await? {
            return Ok(outcome);
        }

        if let Some(outcome) = Box::pin(self.reword_if_amended()).await? {
            return Ok(outcome);
        }

        match self.task.run.step() {
            Step::Prepare
                if let Some(review) = &self.task.run.reviews
                    && review.target.is_none() =>
            {
                Box::pin(self.find_review_target(&review.asked)).await
            }
            Step::Prepare => {
                let base = Box::pin(self.prepare_base()).await?;
                Ok(StepOutcome::Event(Event::Prepared(base)))
            }
            Step::BotStage(stage) if self.task.run.are_probes_pending() => {
                Box::pin(self.run_beside_probes(stage)).await
            }
            Step::BotStage(stage) => Box::pin(self.run_bot_stage(stage)).await,
            Step::Verify => {
                let verification = Box::pin(self.verify_work()).await?;
                if first_red(&verification.checks).is_some()
                    && let Some(newest) = Box::pin(self.find_mended_base()).await?
                {
                    return Box::pin(self.move_to_mended_base(newest)).await;
                }
                Ok(StepOutcome::Event(Event::Verified(verification.into())))
            }
            // The review has ended before the probes beside it.
            Step::Cases(_) if self.task.run.are_probes_pending() => {
                let probes = Box::pin(self.run_pending_probes()).await?;
                Ok(StepOutcome::Event(Event::Probed(probes.into())))
            }
            Step::Cases(cases) => {
                let runs = Box::pin(self.run_cases(&cases)).await?;
                Ok(StepOutcome::Event(Event::CasesRan(runs)))
            }
            Step::Debate(stage) => Box::pin(self.run_debate_stage(stage)).await,
            Step::Merge(None) if Box::pin(self.is_to_be_pushed()).await? => {
                Box::pin(self.push()).await
            }
            Step::CatchUp => Box::pin(self.catch_up()).await,
            Step::Land(commit) => Box::pin(self.land(commit)).await,
            Step::PostReview => Box::pin(self.post_review()).await,
            Step::Merge(pending) => Box::pin(self.merge(pending)).await,
            Step::Deploy { commit, has_begun } => Box::pin(self.deploy(commit, has_begun)).await,
            // The scheduler does these itself, and never dispatches them.
            Step::Ask(_) | Step::Spawn(_) | Step::Record(_) | Step::Follow | Step::Idle => {
                tracing::error!(
                    stage = self.task.run.stage().name,
                    "a worker was given a step that is the board's"
                );
                Err(BlockReason::Internal.because("").into())
            }
        }
    }
}
