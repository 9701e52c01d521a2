//! What a bot can do besides talk.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;

use super::Mandate;
use crate::model::ToolSpec;
use crate::store::{self, Transaction};

/// A result for the model. A refusal or a mistake is one too, and says how to do better.
pub type Answer = Result<String, String>;

/// A tool that changes only the store. Its writes are committed with its result, so it takes effect exactly once.
pub trait Tool: Send + Sync {
    fn spec(&self) -> &ToolSpec;

    /// May be called again after a conflict, with a fresh transaction.
    fn call<'a>(
        &'a self,
        arguments: &'a str,
        mandate: &'a Mandate,
        transaction: &'a mut Transaction<'_>,
    ) -> BoxFuture<'a, store::Result<Answer>>;
}

/// The comment on `Arguments` becomes the tool's description, and those on its fields theirs.
pub fn describe<Arguments: JsonSchema>(name: &str) -> ToolSpec {
    let settings =
        SchemaSettings::draft07().with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    let mut schema = settings.into_generator().into_root_schema_for::<Arguments>();
    schema.remove("title");
    let description = schema.remove("description").and_then(|text| Some(text.as_str()?.replace('\n', " ")));
    ToolSpec { name: name.into(), description: description.unwrap_or_default(), parameters: schema.to_value() }
}

pub fn parse<Arguments: DeserializeOwned>(arguments: &str) -> Result<Arguments, String> {
    serde_json::from_str(arguments).map_err(|error| format!("The arguments do not fit the tool's schema: {error}."))
}
