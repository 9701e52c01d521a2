//! The step that sets `[models.default]`.

use anyhow::{Result, bail};
use toml_edit::value;

use super::Wizard;
use crate::app::cli::doctor::finding::Status;
use crate::app::cli::doctor::models;
use crate::app::cli::screen::{show, tr};
use crate::base::secret::Secret;
use crate::config::{choose, presets, provider_in};

const OTHER: &str = "other";
/// The keys that still hold when the provider changes.
const LASTING: [&str; 2] = ["fallback", "proxy"];

impl Wizard<'_> {
    pub(super) async fn choose_model(&mut self) -> Result<()> {
        let (options, language) = (self.options, self.language);
        let flags = [
            &options.provider,
            &options.model,
            &options.model_url,
            &options.key_env,
        ];
        let exists = self
            .draft
            .fleet
            .get("models")
            .is_some_and(|models| models.get("default").is_some());
        if exists && flags.iter().all(|flag| flag.is_none()) {
            let question = tr!(
                language,
                "This home has a model",
                "已配置模型：保留还是更换"
            );
            if self
                .dialog
                .choice(&question, &["keep", "change"], "keep")
                .await?
                == "keep"
            {
                match self.test_model().await {
                    Err(error) if self.dialog.asks() => show(&format!("{error:#}")),
                    tested => return tested,
                }
            }
        }
        self.persist(async |wizard, is_first| {
            wizard.describe_model(is_first).await?;
            wizard.test_model().await
        })
        .await
    }

    async fn describe_model(&mut self, is_first: bool) -> Result<()> {
        let (options, language) = (self.options, self.language);
        let names: Vec<_> = presets()
            .iter()
            .map(|preset| preset.name)
            .chain([OTHER])
            .collect();
        let provider = match options
            .provider
            .as_deref()
            .or(options.model_url.as_ref().map(|_| OTHER))
        {
            Some(provider) if is_first || options.model_url.is_some() => provider.to_lowercase(),
            _ => {
                let usual = provider_in(&self.env).unwrap_or(names[0]);
                self.dialog
                    .choice(&tr!(language, "Provider", "服务商"), &names, usual)
                    .await?
                    .into()
            }
        };
        let preset = presets().iter().find(|preset| preset.name == provider);
        if preset.is_none() && provider != OTHER {
            bail!("--provider: {}", choose(&provider, names));
        }

        let base_url = match &options.model_url {
            None if preset.is_none() => {
                let question = tr!(
                    language,
                    "Address of its OpenAI-compatible API",
                    "兼容 OpenAI 的接口地址"
                );
                Some(self.dialog.text(&question, None, "--model-url").await?)
            }
            given => given.clone(),
        };
        let usual = preset.and_then(|preset| preset.model);
        let model = match options.model.clone() {
            Some(model) if is_first => model,
            given => {
                self.dialog
                    .text(
                        &tr!(language, "Model", "模型名"),
                        given.as_deref().or(usual),
                        "--model",
                    )
                    .await?
            }
        };
        let variables = preset.map_or(&["MODEL_API_KEY"][..], |preset| preset.keys);
        let key = match &options.key_env {
            Some(variable) if is_first => Some(self.secret_in(variable, "--key-env")?),
            _ if variables.is_empty() => None,
            _ => self.ask_key(variables).await?,
        };
        let exported = variables.iter().find(|name| {
            key.as_ref()
                .is_some_and(|key| self.env.get(name) == Some(key.expose()))
        });
        let relay = exported.and_then(|variable| preset?.relay_of(&self.env, variable));
        let base_url = base_url.or(relay.map(String::from));
        let key = key
            .map(|key| self.keep_secret(variables.first().unwrap_or(&"MODEL_API_KEY"), &key))
            .transpose()?;

        let table = self.draft.table(&["models", "default"]);
        table.retain(|key, _| LASTING.contains(&key));
        let provider = preset.map(|preset| preset.name.to_owned());
        let keys = [
            ("provider", provider),
            ("base_url", base_url),
            ("model", Some(model)),
            ("api_key", key),
        ];
        table.extend(
            keys.into_iter()
                .filter_map(|(key, text)| Some((key, value(text?)))),
        );
        Ok(())
    }

    async fn ask_key(&mut self, variables: &[&str]) -> Result<Option<Secret>> {
        let found = variables
            .iter()
            .find_map(|name| Some((name, Secret::new(self.env.get(name)?.into()))));
        let question = match &found {
            Some((name, _)) => tr!(
                self.language,
                "API key, or Enter for {name}",
                "API 密钥，回车则使用 {name}"
            ),
            None => tr!(self.language, "API key", "API 密钥"),
        };
        Ok(self
            .dialog
            .secret(&question)
            .await?
            .or(found.map(|(_, key)| key)))
    }

    async fn test_model(&self) -> Result<()> {
        let config = self.checked()?;
        let Some(model) = config.models.get("default") else {
            return Ok(());
        };
        let finding = models::check(&self.clients, model, self.language).await;
        anyhow::ensure!(finding.status == Status::Ok, finding.line(self.language));
        show(&finding.line(self.language));
        Ok(())
    }
}
