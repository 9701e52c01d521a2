//! `task_create`.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::tool::{Answer, Arguments, Change, Nature, Plan, Planned};
use crate::config::TaskId;
use crate::store::{Result, Transaction};
use crate::team::board::{Choice, Desk, Fault, Request};

/// Put later work in the backlog. A person starts it.
#[derive(Deserialize, JsonSchema)]
pub struct TaskCreate {
    /// Its first line is the title.
    request: String,
    lane: Option<String>,
    /// The higher starts first.
    priority: Option<i32>,
    /// Tasks that it needs.
    #[serde(default)]
    after: Vec<TaskId>,
}

impl Arguments for TaskCreate {
    const NAME: &str = "task_create";
    const NATURE: Nature = Nature::Speaks;

    async fn plan<'a>(self, _: &'a Agent<'a>) -> Planned<'a> {
        Ok(Plan::in_store(self.request.clone(), self))
    }
}

impl Change for TaskCreate {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<Answer>> {
        Box::pin(async move {
            let context = agent.context;
            let choice = Choice {
                lane: self.lane.clone(),
                priority: self.priority.unwrap_or(0),
                after: self.after.clone(),
                ..Choice::default()
            };
            let request = Request {
                is_for_later: true,
                ..Request::new(self.request.clone(), choice, &context.place)
            };
            let mut desk = Desk::open(transaction, &context.config).await?;
            let created = match &context.assignment {
                Some(assignment) => {
                    desk.create_from(assignment.task, &agent.room, request)
                        .await
                }
                None => desk.create(&agent.room, request).await,
            };
            super::conclude(
                agent,
                desk,
                Fault::split(created)?.map(|id| format!("Task #{id} is in the backlog.")),
            )
            .await
        })
    }
}
