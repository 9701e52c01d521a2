//! The step that sets `[models.default]`, and checks that the model answers.

use anyhow::{Result, bail};
use toml_edit::value;

use super::Wizard;
use crate::app::cli::doctor::finding::Status;
use crate::app::cli::doctor::models;
use crate::app::cli::terminal::{show, tr};
use crate::base::secret::Secret;
use crate::config::{provider_from_env, provider_presets, suggest_names};

/// The answer for a provider that has no preset.
const OTHER_PROVIDER: &str = "other";
const DEFAULT_KEY_VARIABLE: &str = "MODEL_API_KEY";
/// The keys of `[models.default]` that still apply when the provider changes.
const PRESERVED_KEYS: [&str; 2] = ["fallback", "proxy"];

impl Wizard<'_> {
    pub(super) async fn choose_model(&mut self) -> Result<()> {
        if self.ask_whether_to_keep_model().await? {
            match self.test_model().await {
                Err(error) if self.dialog.is_interactive() => show(&format!("{error:#}")),
                result => return result,
            }
        }
        self.retry(async |wizard, is_first_attempt| {
            wizard.configure_model(is_first_attempt).await?;
            wizard.test_model().await
        })
        .await
    }

    /// Asks only if the home has a model, and no flag describes another.
    async fn ask_whether_to_keep_model(&mut self) -> Result<bool> {
        let options = self.options;
        let has_model_flags = options.provider.is_some()
            || options.model.is_some()
            || options.model_url.is_some()
            || options.key_env.is_some();
        let models = self.draft.fleet.get("models");
        let has_model = models.is_some_and(|models| models.get("default").is_some());
        if !has_model || has_model_flags {
            return Ok(false);
        }
        let question = tr!(
            self.language,
            "This home has a model",
            "已配置模型：保留还是更换"
        );
        let answer = self
            .dialog
            .ask_choice(&question, &["keep", "change"], "keep")
            .await?;
        Ok(answer == "keep")
    }

    /// Most flags count only on the first attempt. After a failure, the person is asked.
    async fn configure_model(&mut self, is_first_attempt: bool) -> Result<()> {
        let options = self.options;
        let language = self.language;
        let provider = self.choose_provider(is_first_attempt).await?;
        let preset = provider_presets()
            .iter()
            .find(|preset| preset.name == provider);
        if preset.is_none() && provider != OTHER_PROVIDER {
            bail!("--provider: {}", suggest_names(&provider, provider_names()));
        }

        let mut base_url = options.model_url.clone();
        if base_url.is_none() && preset.is_none() {
            let question = tr!(
                language,
                "Address of its OpenAI-compatible API",
                "兼容 OpenAI 的接口地址"
            );
            base_url = Some(self.dialog.ask_text(&question, None, "--model-url").await?);
        }

        let model = if is_first_attempt && let Some(model) = &options.model {
            model.clone()
        } else {
            let question = tr!(language, "Model", "模型名");
            let preset_model = preset.and_then(|preset| preset.model);
            let default = options.model.as_deref().or(preset_model);
            self.dialog.ask_text(&question, default, "--model").await?
        };

        let variables = preset.map_or(&[DEFAULT_KEY_VARIABLE][..], |preset| preset.key_variables);
        let key = if is_first_attempt && let Some(variable) = &options.key_env {
            Some(self.secret_from_env(variable, "--key-env")?)
        } else if variables.is_empty() {
            None
        } else {
            self.ask_key(variables).await?
        };

        let mut key_reference = None;
        if let Some(key) = &key {
            // A key that is exported together with a relay's address is meant for that relay.
            let exported_as = variables
                .iter()
                .find(|name| self.env.get(name) == Some(key.expose()));
            if base_url.is_none()
                && let Some(preset) = preset
                && let Some(variable) = exported_as
            {
                base_url = preset.relay_url(&self.env, variable).map(String::from);
            }
            let variable = variables.first().unwrap_or(&DEFAULT_KEY_VARIABLE);
            key_reference = Some(self.add_secret(variable, key)?);
        }

        let table = self.draft.table(&["models", "default"]);
        table.retain(|key, _| PRESERVED_KEYS.contains(&key));
        for (key, text) in [
            ("provider", preset.map(|preset| preset.name.to_owned())),
            ("base_url", base_url),
            ("model", Some(model)),
            ("api_key", key_reference),
        ] {
            if let Some(text) = text {
                table[key] = value(text);
            }
        }
        Ok(())
    }

    async fn choose_provider(&mut self, is_first_attempt: bool) -> Result<String> {
        let given = self.options.provider.as_deref();
        if self.options.model_url.is_some() {
            return Ok(given.unwrap_or(OTHER_PROVIDER).to_lowercase());
        }
        if is_first_attempt && let Some(provider) = given {
            return Ok(provider.to_lowercase());
        }
        let names = provider_names();
        let default = provider_from_env(&self.env).unwrap_or(names[0]);
        let question = tr!(self.language, "Provider", "服务商");
        let answer = self.dialog.ask_choice(&question, &names, default).await?;
        Ok(answer.into())
    }

    /// An empty answer takes the first of `variables` that is set.
    async fn ask_key(&mut self, variables: &[&str]) -> Result<Option<Secret>> {
        let exported = variables.iter().find_map(|name| {
            let key = self.env.get(name)?;
            Some((name, Secret::new(key.into())))
        });
        let question = match &exported {
            Some((name, _)) => tr!(
                self.language,
                "API key, or Enter for {name}",
                "API 密钥，回车则使用 {name}"
            ),
            None => tr!(self.language, "API key", "API 密钥"),
        };
        let typed = self.dialog.ask_secret(&question).await?;
        Ok(typed.or(exported.map(|(_, key)| key)))
    }

    async fn test_model(&self) -> Result<()> {
        let config = self.draft_config()?;
        let Some(model) = config.models.get("default") else {
            return Ok(());
        };
        let finding = models::check_model(&self.clients, model, self.language).await;
        anyhow::ensure!(finding.status == Status::Ok, finding.render(self.language));
        show(&finding.render(self.language));
        Ok(())
    }
}

fn provider_names() -> Vec<&'static str> {
    let mut names: Vec<_> = provider_presets()
        .iter()
        .map(|preset| preset.name)
        .collect();
    names.push(OTHER_PROVIDER);
    names
}
