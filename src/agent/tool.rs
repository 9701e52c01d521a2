//! What a bot can do besides talk. A tool only says what it would do; [`super::calls`] has it
//! judged and done.

use std::marker::PhantomData;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Agent;
use crate::agent::policy::rules::{PolicyDecision, ToolAction};
use crate::config::workflow::SubmissionKind;
use crate::config::{Profile, Room};
use crate::model::ToolSpec;
use crate::store::{self, Transaction};

/// A result for the model. A refusal or a mistake is one too, and says how to do better.
pub type ToolResult = Result<String, String>;
pub type Planned<'a> = Result<Plan<'a>, String>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ToolEffect {
    /// It changes nothing, so it may run beside its like, and again after a crash.
    Reads,
    /// It changes the world, and runs at most once.
    Acts,
    /// It speaks for the bot in the chat, which a sub-agent may not.
    Speaks,
    /// If it succeeds, the turn is over. A sub-agent has none of these either.
    Concludes,
}

pub trait Tool: Send + Sync {
    fn spec(&self) -> &ToolSpec;
    fn effect(&self) -> ToolEffect;
    fn plan<'a>(&'a self, arguments: &'a str, agent: &'a Agent<'a>) -> BoxFuture<'a, Planned<'a>>;
}

/// Where a bot is at work.
#[derive(Clone, Copy, PartialEq)]
pub enum AgentMode {
    Chat,
    Stage {
        form: SubmissionKind,
        extras: Extras,
    },
}

/// What a stage's submission may or must hold besides its form's own.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Extras {
    pub objection: bool,
    pub hand_off: bool,
    pub document: bool,
    pub fixes: bool,
    pub own_fix: bool,
}

/// Hands each bot the tools of its profile and its post.
pub trait Toolbox: Send + Sync {
    fn tools_for<'a>(
        &'a self,
        profile: &'a Profile,
        room: &'a Room,
        post: AgentMode,
    ) -> BoxFuture<'a, Vec<Arc<dyn Tool>>>;
}

pub struct Plan<'a> {
    pub action: ToolAction,
    /// The command, diff or arguments, as a lead and the audit log see them.
    pub detail: String,
    pub perform: Perform<'a>,
}

pub enum Perform<'a> {
    /// It is given the ruling under which it runs, with whatever credentials that lends.
    Outside(Box<dyn FnOnce(PolicyDecision) -> BoxFuture<'a, ToolResult> + Send + 'a>),
    InStore(Box<dyn Change + 'a>),
}

/// Writes that are committed with the call's result, and so take effect exactly once.
pub trait Change: Send + Sync {
    /// Called again after a conflict, with a fresh transaction.
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, store::Result<ToolResult>>;
}

impl<'a> Plan<'a> {
    pub fn outside(
        action: ToolAction,
        detail: String,
        run: impl Future<Output = ToolResult> + Send + 'a,
    ) -> Self {
        Self {
            action,
            detail,
            perform: Perform::Outside(Box::new(|_| Box::pin(run))),
        }
    }

    pub fn in_store(detail: String, change: impl Change + 'a) -> Self {
        Self {
            action: ToolAction::Team,
            detail,
            perform: Perform::InStore(Box::new(change)),
        }
    }
}

/// A built-in tool is its arguments. The struct's comment becomes the description, and its fields
/// the schema.
pub trait Arguments: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const EFFECT: ToolEffect;

    fn plan<'a>(self, agent: &'a Agent<'a>) -> impl Future<Output = Planned<'a>> + Send + 'a;
}

struct Derived<A>(ToolSpec, PhantomData<fn() -> A>);

pub fn derive<A: Arguments>() -> Arc<dyn Tool> {
    let mut schema = schema_of::<A>();
    let description = schema
        .remove("description")
        .and_then(|text| Some(text.as_str()?.to_owned()))
        .unwrap_or_default();
    Arc::new(Derived::<A>(
        ToolSpec {
            name: A::NAME.into(),
            description,
            parameters: schema.to_value().into(),
        },
        PhantomData,
    ))
}

pub fn schema_of<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::draft07()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    settings
        .with_transform(RecursiveTransform(simplify))
        .into_generator()
        .into_root_schema_for::<T>()
}

/// Leaves only what every provider takes and a model needs, since it is paid for with each call.
fn simplify(schema: &mut Schema) {
    for key in ["title", "format", "minimum", "default"] {
        schema.remove(key);
    }
    if let Some(kind @ Value::Array(_)) = schema.get_mut("type") {
        *kind = kind[0].take();
    }
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace('\n', " ");
    }
}

impl<A: Arguments> Tool for Derived<A> {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn effect(&self) -> ToolEffect {
        A::EFFECT
    }

    fn plan<'a>(&'a self, arguments: &'a str, agent: &'a Agent<'a>) -> BoxFuture<'a, Planned<'a>> {
        let unfit = |error| format!("The arguments do not fit the tool's schema: {error}.");
        Box::pin(async move {
            serde_json::from_str::<A>(arguments)
                .map_err(unfit)?
                .plan(agent)
                .await
        })
    }
}
