//! Which model a bot uses: what a lead chose with `/model`, over its profile.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::config::{BotId, Config, Model, Profile};
use crate::store::{Commit, Result, Transaction};

const KEY: &str = "models";

#[derive(Default, Serialize, Deserialize)]
pub struct Choices(BTreeMap<BotId, String>);

impl Choices {
    pub async fn read(transaction: &mut Transaction<'_>) -> Result<Self> {
        Ok(transaction.read(KEY).await?.unwrap_or_default())
    }

    /// `None` goes back to the profile's.
    pub fn choose(&mut self, commit: &mut Commit, bot: &BotId, model: Option<&Model>) {
        match model {
            Some(model) => self.0.insert(bot.clone(), model.name.clone()),
            None => self.0.remove(bot),
        };
        commit.put(KEY, self);
    }

    /// The error is the name of a chosen model that the home no longer has. No other takes its
    /// place unasked.
    pub fn model_of(&self, config: &Config, profile: &Profile) -> Result<Arc<Model>, String> {
        match self.0.get(&profile.id) {
            _ if config.models.is_unconfigured() => Err(profile.model.name.clone()),
            Some(name) => config.models.get(name).cloned().ok_or_else(|| name.clone()),
            None => Ok(profile.model.clone()),
        }
    }
}
