//! The tools that end a stage. What they take, and the rules for it, are in `workflow`.

use futures_util::future::BoxFuture;

use crate::agent::Agent;
use crate::agent::tool::{Answer, Arguments, Change, Nature, Plan, Planned};
use crate::base::lock;
use crate::board::{Desk, Fault, Task, work};
use crate::store::{Result, Transaction};
use crate::workflow::{Completion, Design, Event, Objection, Order, Review, Ruling, Submission, Work};

macro_rules! submits {
    ($name:literal, $arguments:ty, |$it:ident, $agent:pat_param, $task:pat_param| $submission:expr) => {
        impl Arguments for $arguments {
            const NAME: &str = $name;
            const NATURE: Nature = Nature::Concludes;

            async fn plan<'a>(self, agent: &'a Agent<'a>) -> Planned<'a> {
                let (detail, task) = (serde_json::to_string(&self).unwrap_or_default(), own_task(agent).await?);
                let ($it, $agent, $task) = (self, agent, &task);
                Ok(Plan::in_store(
                    detail,
                    Submitting(task.id, Event::Submitted(agent.mandate.bot.clone(), Box::new($submission))),
                ))
            }
        }
    };
}

submits!("submit_order", Order, |order, _, task| match task.parent {
    Some(_) if !order.subtasks.is_empty() =>
        return Err("This task is a part of another, and cannot be split again.".into()),
    _ => Submission::Order(order),
});
submits!("submit_design", Design, |design, _, _| Submission::Design(design));
submits!("submit_work", Work, |done, agent, task| Submission::Work(done, work::capture(agent, task).await?));
submits!("task_object", Objection, |objection, _, _| Submission::Objection(objection));
submits!("submit_review", Review, |review, agent, _| work::vet(agent, &review.falsification)
    .map(|()| Submission::Review(review))?);
submits!("submit_ruling", Ruling, |ruling, _, _| Submission::Ruling(ruling));
submits!("task_complete", Completion, |result, agent, task| Submission::Result(work::keep(agent, task, result).await?));

async fn own_task(agent: &Agent<'_>) -> std::result::Result<Task, String> {
    let id = agent.mandate.assignment.as_ref().map_or(0, |assignment| assignment.task);
    let unavailable = |error| format!("Not submitted: {error}. Try again.");
    if agent.was_refused().await.map_err(unavailable)? {
        return Err("A lead's consent was not given in this stage, so it cannot be finished. Call task_block.".into());
    }
    Task::load(&agent.services.store, id)
        .await
        .map_err(unavailable)?
        .ok_or_else(|| "You are not at work on a task.".into())
}

pub(super) struct Submitting(pub u64, pub Event);

impl Change for Submitting {
    fn apply<'t>(&'t self, agent: &'t Agent, transaction: &'t mut Transaction<'_>) -> BoxFuture<'t, Result<Answer>> {
        Box::pin(async move {
            let Self(id, event) = self;
            let mut desk = Desk::open(transaction, &agent.mandate.config).await?;
            let heard = lock(&agent.mandate.progress).heard;
            if desk.task(*id).await?.amendments() > heard {
                return Ok(Err(
                    "Not taken: a person has just added to the work order. Read that, and then decide again.".into(),
                ));
            }
            match Fault::split(desk.apply(*id, event.clone()).await)? {
                Ok(()) => desk.close().await.map(|()| Ok("Taken.".into())),
                Err(refusal) => Ok(Err(refusal.to_string())),
            }
        })
    }
}
