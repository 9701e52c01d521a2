//! `[models.<name>]`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::source::Source;
use super::{Endpoint, Error, choose};
use crate::base::secret::Secret;

pub(super) const DEFAULT: &str = "default";
/// Names that stand for the default model until a home defines them.
const ROLES: [&str; 3] = ["cheap", "strong", "vision"];
const DEFAULT_CONTEXT: usize = 64_000;
const SMALLEST_CONTEXT: usize = 2048;
const OWN_FIELDS: [&str; 4] = ["model", "messages", "tools", "stream"];

#[derive(Debug)]
pub struct Model {
    /// Its name in `fleet.toml`.
    pub name: String,
    /// Its name at the provider.
    pub model: String,
    pub endpoint: Endpoint,
    pub api_key: Option<Secret>,
    /// The size of its window, in tokens.
    pub context: usize,
    /// Added to each request's body.
    pub extra: Map<String, Value>,
    fallback: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    api: Option<String>,
    base_url: String,
    model: String,
    api_key: Option<String>,
    context: Option<usize>,
    proxy: Option<String>,
    #[serde(default)]
    extra: Map<String, Value>,
    fallback: Option<String>,
}

#[derive(Debug)]
pub struct Models(BTreeMap<String, Arc<Model>>);

impl Models {
    pub(super) fn check(source: &Source, tables: BTreeMap<String, Table>) -> Result<Self, Error> {
        let mut models = Self(BTreeMap::new());
        for (name, table) in tables {
            if models.0.insert(name.to_lowercase(), Arc::new(check(source, &name, table)?)).is_some() {
                return Err(source.error(format!("models.{name}"), "defined twice, as names ignore case; rename one"));
            }
        }
        if !models.0.contains_key(DEFAULT) {
            return Err(
                source.error("models.default", "missing. Add [models.default] with base_url, model and api_key")
            );
        }
        for model in models.0.values() {
            if let Some(name) = &model.fallback {
                let key = format!("models.{}.fallback", model.name);
                if Arc::ptr_eq(models.check_name(source, key.clone(), name)?, model) {
                    return Err(source.error(key, "a model cannot fall back on itself; name another"));
                }
            }
        }
        Ok(models)
    }

    pub(super) fn check_name(&self, source: &Source, key: String, name: &str) -> Result<&Arc<Model>, Error> {
        self.get(name).ok_or_else(|| {
            let fix = choose(name, self.0.keys().map(String::as_str));
            source.error(key, format!("fleet.toml has no [models.{name}]. {fix}"))
        })
    }

    fn get(&self, name: &str) -> Option<&Arc<Model>> {
        let name = name.to_lowercase();
        self.0.get(&name).or_else(|| self.0.get(DEFAULT).filter(|_| ROLES.contains(&name.as_str())))
    }

    pub fn fallback_of(&self, model: &Model) -> Option<&Arc<Model>> {
        self.get(model.fallback.as_deref()?)
    }
}

fn check(source: &Source, name: &str, table: Table) -> Result<Model, Error> {
    let at = format!("models.{name}");
    let bad = |key: &str, problem: &str| Err(source.error(format!("{at}.{key}"), problem));
    if table.api.is_some_and(|api| !api.eq_ignore_ascii_case("openai")) {
        return bad("api", "this version speaks only \"openai\" (Chat Completions); use that endpoint of the provider");
    }
    if table.model.is_empty() {
        return bad("model", "empty; write the model's name as the provider spells it");
    }
    if table.api_key.as_ref().is_some_and(|key| !key.chars().all(|c| c.is_ascii_graphic())) {
        return bad("api_key", "holds a space or a character that no key has; copy it again");
    }
    if table.context.is_some_and(|tokens| tokens < SMALLEST_CONTEXT) {
        return bad("context", "too small; write the model's window in tokens, 2048 or more");
    }
    if let Some(field) = OWN_FIELDS.iter().find(|field| table.extra.contains_key(**field)) {
        return bad(&format!("extra.{field}"), "botfleet sets this field itself; remove it");
    }
    let base_url = table.base_url.trim_end_matches('/').trim_end_matches("/chat/completions");
    Ok(Model {
        name: name.into(),
        endpoint: Endpoint::check(source, &at, base_url, table.proxy.as_deref())?,
        model: table.model,
        api_key: table.api_key.filter(|key| !key.is_empty()).map(Secret::new),
        context: table.context.unwrap_or(DEFAULT_CONTEXT),
        extra: table.extra,
        fallback: table.fallback,
    })
}
