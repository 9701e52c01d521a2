//! A person's change of mind. Whoever wrote the work order revises it before the next stage, and
//! the run then goes on where it was going.
//!
//! The bot that is at work reads the person's own words at once, so it is not interrupted for this.

use super::{BlockReason, Order, Phase, WorkflowRun};

impl WorkflowRun {
    /// Whether the run is in its order stage only in order to revise the order.
    pub fn is_revising_order(&self) -> bool {
        self.progress.stage_after_revision.is_some()
    }

    /// An answer to a block that the machine caused says nothing about the work.
    pub(super) fn note_change_of_mind(&mut self) {
        let is_about_the_work = self.block.as_ref().is_none_or(|block| {
            matches!(
                block.reason,
                BlockReason::Question
                    | BlockReason::Escalated
                    | BlockReason::Exhausted
                    | BlockReason::Stalled
                    | BlockReason::Denied
            )
        });
        if is_about_the_work {
            self.plan.is_order_outdated = self.plan.order.is_some();
            self.work.is_message_outdated = true;
        }
    }

    /// Goes to the order stage instead of `next_stage`, if the order is out of date. Returns
    /// whether it did.
    pub(super) fn begin_revision(&mut self, next_stage: usize) -> bool {
        self.progress.stage_after_revision = None;
        let Some(order_stage) = self.plan.order_stage else {
            return false;
        };
        // The probes belong with the review that runs beside them.
        let is_due =
            self.plan.is_order_outdated && next_stage != order_stage && !self.are_probes_pending();
        if !is_due || !self.may_revise(order_stage) {
            return false;
        }
        self.progress.stage_after_revision = Some(next_stage);
        self.progress.stage = order_stage;
        self.progress.phase = Phase::Stage;
        true
    }

    /// An order stays as it is if a person wrote or approved it, or if other things were made from
    /// it. What people add counts over it all the same.
    fn may_revise(&self, order_stage: usize) -> bool {
        let stage = &self.workflow.stages[order_stage];
        let order = self.plan.order.as_ref();
        let is_plain_stage = stage.document.is_none()
            && stage.gate.is_none()
            && stage.labels.is_empty()
            && stage.bot_stage().is_some_and(|stage| !stage.hand_off);
        is_plain_stage
            && !self.plan.is_order_by_person
            && !self.plan.is_order_approved
            && order.is_some_and(|order| order.subtasks.is_empty())
    }

    /// The route that the task has taken stays, so `trivial` and `subtasks` do too.
    pub(super) fn accept_revision(&mut self, revised: Order, next_stage: usize) {
        if let Some(order) = &mut self.plan.order {
            let is_other_change = (&order.title, &order.goal) != (&revised.title, &revised.goal);
            if is_other_change && self.work.is_message_outdated {
                self.work.commit_message = None;
            }
            // Nothing merges under an order that no stage has read.
            self.progress.has_unread_amendment |=
                is_other_change || order.acceptance != revised.acceptance;
            *order = Order {
                trivial: order.trivial,
                subtasks: Vec::new(),
                ..revised
            };
        }
        self.plan.is_order_outdated = false;
        self.return_to_stage(next_stage);
    }
}
