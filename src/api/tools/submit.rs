//! The tools that end a stage. What they take, and the rules for it, are in `workflow`.

use std::borrow::Cow;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::Agent;
use crate::agent::tool::{
    Arguments, Change, Extras, Plan, Planned, Tool, ToolEffect, ToolResult, schema_of,
};
use crate::base::lock;
use crate::config::{Actor, TaskId};
use crate::model::ToolSpec;
use crate::store::{Result, Transaction};
use crate::team::board::{BoardError, BoardTransaction, Task, deliverable};
use crate::team::workflow::{
    Completion, Design, Event, Flaw, HandOff, Objection, Order, Review, Ruling, Submission,
    SubmissionExtras, Work,
};

/// A form with what some stages ask for besides. Only [`asking_for`] puts that into its schema.
#[derive(Deserialize)]
pub struct Submit<F> {
    #[serde(flatten)]
    form: F,
    document: Option<String>,
    next: Option<HandOff>,
    #[serde(default)]
    fixes: Vec<Flaw>,
}

impl<F: JsonSchema> JsonSchema for Submit<F> {
    fn schema_name() -> Cow<'static, str> {
        F::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        F::json_schema(generator)
    }
}

macro_rules! submits {
    ($name:literal, $form:ty, |$it:ident, $agent:pat_param, $task:pat_param| $submission:expr) => {
        impl Arguments for Submit<$form> {
            const NAME: &str = $name;
            const EFFECT: ToolEffect = ToolEffect::Concludes;

            async fn plan<'a>(self, agent: &'a Agent<'a>) -> Planned<'a> {
                let (detail, task) = (
                    serde_json::to_string(&self.form).unwrap_or_default(),
                    own_task(agent).await?,
                );
                let enclosure = enclose(agent, &task, self.document, self.next, self.fixes).await?;
                let ($it, $agent, $task) = (self.form, agent, &task);
                let mut submission = $submission;
                if let Submission::Result(result) = &mut submission {
                    result.next.clone_from(&enclosure.next);
                }
                let event = Event::Submitted(
                    Actor::Bot(agent.context.bot.clone()),
                    submission.into(),
                    enclosure.into(),
                );
                Ok(Plan::in_store(detail, Submitting(task.id, event)))
            }
        }
    };
}

submits!(
    "submit_order",
    Order,
    |order, _, task| match task.relations.parent {
        Some(_) if !order.subtasks.is_empty() =>
            return Err("This task is a part of another, and cannot be split again.".into()),
        _ => Submission::Order(order),
    }
);
submits!("submit_design", Design, |design, _, _| Submission::Design(
    design
));
submits!("submit_work", Work, |done, agent, task| {
    deliverable::capture(agent, task, done).await?
});
submits!("task_object", Objection, |objection, _, _| {
    Submission::Objection(objection)
});
submits!("submit_review", Review, |review, agent, _| {
    deliverable::vet(agent, &review.falsification).map(|()| Submission::Review(review))?
});
submits!("submit_ruling", Ruling, |ruling, _, _| Submission::Ruling(
    ruling
));
submits!("task_complete", Completion, |result, agent, task| {
    Submission::Result(deliverable::keep(agent, task, result).await?)
});

async fn enclose(
    agent: &Agent<'_>,
    task: &Task,
    document: Option<String>,
    next: Option<HandOff>,
    fixes: Vec<Flaw>,
) -> std::result::Result<SubmissionExtras, String> {
    if let Some(next) = &next {
        deliverable::check_hand_off(agent, task, next).await?;
    }
    let reads = lock(&agent.context.progress).reads.clone();
    let seen_with = |tool: &str| {
        reads
            .iter()
            .filter(|(name, _)| name == tool)
            .map(|(_, what)| what.clone())
            .collect()
    };
    Ok(SubmissionExtras {
        document,
        next,
        fixes,
        read: seen_with("read_file"),
        skills: seen_with("skill_view"),
        person: None,
    })
}

struct Extended(Arc<dyn Tool>, ToolSpec);

/// The tool that submits a stage's form, with the stage's extras among its arguments. Any other
/// stays as it is.
pub fn asking_for(extras: Extras, tool: Arc<dyn Tool>) -> Arc<dyn Tool> {
    let ToolSpec {
        name,
        description,
        parameters,
    } = tool.spec();
    if !(name.starts_with("submit_") || name == Submit::<Completion>::NAME)
        || extras == Extras::default()
    {
        return tool;
    }
    let described = |mut schema: Value, words: &str| {
        schema["description"] = words.into();
        schema
    };
    let all = [
        (
            extras.document,
            "document",
            true,
            json!({"type": "string", "description": "The whole text of this stage's document, in Markdown."}),
        ),
        (
            extras.hand_off,
            "next",
            true,
            schema_of::<HandOff>().to_value(),
        ),
        (
            extras.fixes,
            "fixes",
            false,
            described(
                schema_of::<Vec<Flaw>>().to_value(),
                "Each of P0 to P2 becomes a task now, and needs `rework`. P3 and P4 go to the \
                 backlog.",
            ),
        ),
        (
            extras.own_fix,
            "fix_myself",
            false,
            json!({"type": "boolean", "description": "With fail: the fix is a few lines, and you make it."}),
        ),
    ];
    let mut parameters = parameters.to_value();
    for (_, name, is_required, schema) in all.into_iter().filter(|(is_asked, ..)| *is_asked) {
        parameters["properties"][name] = schema;
        parameters["required"]
            .as_array_mut()
            .filter(|_| is_required)
            .into_iter()
            .for_each(|all| all.push(name.into()));
    }
    let spec = ToolSpec {
        name: name.clone(),
        description: description.clone(),
        parameters: parameters.into(),
    };
    Arc::new(Extended(tool, spec))
}

impl Tool for Extended {
    fn spec(&self) -> &ToolSpec {
        &self.1
    }

    fn effect(&self) -> ToolEffect {
        self.0.effect()
    }

    fn plan<'a>(&'a self, arguments: &'a str, agent: &'a Agent<'a>) -> BoxFuture<'a, Planned<'a>> {
        self.0.plan(arguments, agent)
    }
}

async fn own_task(agent: &Agent<'_>) -> std::result::Result<Task, String> {
    let id = agent
        .context
        .assignment
        .as_ref()
        .map_or(TaskId::default(), |assignment| assignment.task);
    let unavailable = |error| format!("Not submitted: {error}. Try again.");
    if agent.was_refused().await.map_err(unavailable)? {
        return Err(
            "A lead's consent was not given in this stage, so it cannot be finished. Call \
             task_block."
                .into(),
        );
    }
    Task::load(&agent.services.store, id)
        .await
        .map_err(unavailable)?
        .ok_or_else(|| "You are not at work on a task.".into())
}

pub(super) struct Submitting(pub TaskId, pub Event);

impl Change for Submitting {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            let Self(id, event) = self;
            let mut desk = BoardTransaction::open(transaction, &agent.context.config).await?;
            desk.meter = Some(&agent.context.meter);
            let heard = lock(&agent.context.progress).heard;
            let task = desk.task(*id).await?;
            if task.amendments() > heard {
                return Ok(Err("Not taken: a person has just added to the work \
                               order. Read that, and then decide again."
                    .into()));
            }
            crate::team::board::policy::refresh_merge(&mut desk, &agent.context.config, task)
                .await?;
            match BoardError::split(desk.apply(*id, event.clone()).await)? {
                Ok(()) => desk.close().await.map(|()| Ok("Taken.".into())),
                Err(refusal) => Ok(Err(refusal.to_string())),
            }
        })
    }
}
