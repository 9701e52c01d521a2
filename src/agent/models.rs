//! Which model a bot uses: the one that a lead chose with `/model`, or else its profile's.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::config::{BotId, Config, Model, Profile};
use crate::store::{Commit, Key, Result, Transaction};

const MODEL_CHOICES: Key<ModelChoices> = Key::fixed("models");

/// The names of the models that leads have chosen, by bot.
#[derive(Default, Serialize, Deserialize)]
pub struct ModelChoices(BTreeMap<BotId, String>);

impl ModelChoices {
    pub async fn read(transaction: &mut Transaction<'_>) -> Result<Self> {
        Ok(transaction.read(&MODEL_CHOICES).await?.unwrap_or_default())
    }

    /// With no `model`, the bot goes back to its profile's.
    pub fn choose(&mut self, commit: &mut Commit, bot: &BotId, model: Option<&Model>) {
        match model {
            Some(model) => self.0.insert(bot.clone(), model.name.clone()),
            None => self.0.remove(bot),
        };
        commit.put(&MODEL_CHOICES, self);
    }

    /// The error is the name of the bot's model, if the home lacks it. No other model silently
    /// takes its place.
    pub fn model_of(&self, config: &Config, profile: &Profile) -> Result<Arc<Model>, String> {
        if config.models.is_unconfigured() {
            return Err(profile.model.name.clone());
        }
        match self.0.get(&profile.id) {
            Some(name) => config.models.get(name).cloned().ok_or_else(|| name.clone()),
            None => Ok(profile.model.clone()),
        }
    }
}
