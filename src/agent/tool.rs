//! The traits for tools, which are what a bot can do besides talking. A tool does not act when it
//! is called. It returns a [`Plan`], which the gate in `calls` judges and then carries out.

use std::marker::PhantomData;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Agent;
use super::policy::rules::{PolicyDecision, ToolAction};
use crate::base::secret::redact;
use crate::config::workflow::SubmissionKind;
use crate::config::{Config, Profile, Room};
use crate::model::ToolSpec;
use crate::store::{self, Transaction};

/// What the model gets for a call. An error is a refusal or a mistake, and says how to do better.
pub type ToolResult = Result<String, String>;

/// A plan, or the error that the model gets for a call that cannot be planned.
pub type PlanResult<'a> = Result<Plan<'a>, String>;

/// What a tool's calls do, which decides how they are run and who may make them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ToolEffect {
    /// It changes nothing, so it may run beside other reads, and again after a crash.
    Reads,
    /// It changes the world, and runs at most once.
    Acts,
    /// It speaks for the bot in the chat, which a sub-agent may not.
    Speaks,
    /// If it succeeds, the run is over. A sub-agent has none of these either.
    Concludes,
}

/// Something that a model can call. Built-in tools implement `ToolArguments` instead.
pub trait Tool: Send + Sync {
    fn spec(&self) -> &ToolSpec;
    fn effect(&self) -> ToolEffect;
    /// Checks the JSON `arguments`, and says what the call would do without doing it.
    fn plan<'a>(
        &'a self,
        arguments: &'a str,
        agent: &'a Agent<'a>,
    ) -> BoxFuture<'a, PlanResult<'a>>;
}

/// Where a bot is at work.
#[derive(Clone, Copy, PartialEq)]
pub enum AgentMode {
    Chat,
    Stage {
        submission_kind: SubmissionKind,
        extras: StageExtras,
    },
}

/// What a stage allows or requires in a submission, beyond the fields of its kind.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct StageExtras {
    /// The bot may object instead of submitting work.
    pub objection: bool,
    /// It must say what is to be done next.
    pub hand_off: bool,
    /// It must write the stage's document.
    pub document: bool,
    /// It may list flaws, which become tasks.
    pub fixes: bool,
    /// A reviewer may offer to make a small fix itself.
    pub own_fix: bool,
    /// It may answer the feedback on its pull request.
    pub answers: bool,
    /// It may say in which file and line each finding is.
    pub locations: bool,
}

/// Gives each bot the tools that its profile and its mode allow.
pub trait Toolbox: Send + Sync {
    fn tools_for<'a>(
        &'a self,
        config: &'a Config,
        profile: &'a Profile,
        room: &'a Room,
        mode: AgentMode,
    ) -> BoxFuture<'a, Vec<Arc<dyn Tool>>>;
}

/// What a call would do, and the means to do it.
pub struct Plan<'a> {
    /// What the policy rules judge.
    pub action: ToolAction,
    /// The command, diff or arguments, as a lead and the audit log see them.
    pub detail: String,
    pub perform: Perform<'a>,
}

/// How a plan is carried out.
pub enum Perform<'a> {
    /// Outside the store. It gets the decision of the rules, with any credentials that they lend.
    Outside(Box<dyn FnOnce(PolicyDecision) -> BoxFuture<'a, ToolResult> + Send + 'a>),
    InStore(Box<dyn StoreChange + 'a>),
}

/// Writes that are committed with the call's result, and so take effect exactly once.
pub trait StoreChange: Send + Sync {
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

    pub fn in_store(detail: String, change: impl StoreChange + 'a) -> Self {
        Self {
            action: ToolAction::Team,
            detail,
            perform: Perform::InStore(Box::new(change)),
        }
    }

    /// The name of the `tool` and the first line of the detail, without secrets.
    pub(super) fn headline(&self, tool: &str) -> String {
        let first_line = self.detail.lines().next().unwrap_or_default();
        format!("{tool} {}", redact(first_line))
    }
}

/// Defines a built-in tool by the struct of its arguments. The struct's doc comment becomes the
/// tool's description, and its fields the schema, so models read those comments.
pub trait ToolArguments: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const EFFECT: ToolEffect;

    fn plan<'a>(self, agent: &'a Agent<'a>) -> impl Future<Output = PlanResult<'a>> + Send + 'a;
}

/// The tool whose arguments are an `A`.
struct DerivedTool<A> {
    spec: ToolSpec,
    arguments: PhantomData<fn() -> A>,
}

/// Makes the tool whose arguments are an `A`.
pub fn derive_tool<A: ToolArguments>() -> Arc<dyn Tool> {
    let mut schema = schema_of::<A>();
    let description = match schema.remove("description") {
        Some(Value::String(description)) => description,
        _ => String::new(),
    };
    let spec = ToolSpec {
        name: A::NAME.into(),
        description,
        parameters: schema.to_value().into(),
    };
    Arc::new(DerivedTool::<A> {
        spec,
        arguments: PhantomData,
    })
}

/// The JSON Schema of `T`, in the form that models get.
pub fn schema_of<T: JsonSchema>() -> Schema {
    let mut settings = SchemaSettings::draft07();
    settings.inline_subschemas = true;
    settings.meta_schema = None;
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
    // An optional field has a type such as `["string", "null"]`.
    if let Some(types @ Value::Array(_)) = schema.get_mut("type") {
        *types = types[0].take();
    }
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace('\n', " ");
    }
}

impl<A: ToolArguments> Tool for DerivedTool<A> {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn effect(&self) -> ToolEffect {
        A::EFFECT
    }

    fn plan<'a>(
        &'a self,
        arguments: &'a str,
        agent: &'a Agent<'a>,
    ) -> BoxFuture<'a, PlanResult<'a>> {
        Box::pin(async move {
            let arguments: A = serde_json::from_str(arguments)
                .map_err(|error| format!("The arguments do not fit the tool's schema: {error}."))?;
            arguments.plan(agent).await
        })
    }
}
