//! The step that offers pull requests for a repository with a remote, and adds `[forges.<name>]`.

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use toml_edit::value;

use super::Wizard;
use super::options::FORGE_CHOICES;
use super::project::NONE;
use crate::app::cli::doctor::finding::Status;
use crate::app::cli::doctor::forges;
use crate::app::cli::terminal::{show, tr};
use crate::base::secret::Secret;
use crate::config::{ForgeKind, parse_remote};
use crate::host::git::Repository;

impl Wizard<'_> {
    pub(super) async fn offer_pull_requests(&mut self) -> Result<()> {
        let config = self.draft_config()?;
        let Some(project) = self.project.as_ref().and_then(|name| config.project(name)) else {
            return Ok(());
        };
        let is_asked_for = self
            .options
            .forge
            .as_deref()
            .is_some_and(|kind| kind != NONE);
        if project.has_pull_requests() && !is_asked_for {
            return Ok(());
        }
        let addresses = Repository::open(&project.path)
            .await?
            .remote_addresses()
            .await?;
        let mut remotes = addresses.iter().filter_map(|address| parse_remote(address));
        let Some(front_page) = remotes.find_map(|remote| front_page(&remote)) else {
            let problem = tr!(
                self.language,
                "--forge needs a repository with a remote on that forge",
                "--forge 需要仓库在该平台上有远程地址"
            );
            ensure!(!is_asked_for, problem);
            return Ok(());
        };
        self.retry(async |wizard, is_first_attempt| {
            wizard
                .configure_forge(&project.name, &front_page, is_first_attempt)
                .await
        })
        .await
    }

    async fn configure_forge(
        &mut self,
        project: &str,
        front_page: &str,
        is_first_attempt: bool,
    ) -> Result<()> {
        let language = self.language;
        let kind_name = self.ask_forge_kind(front_page, is_first_attempt).await?;
        let Some(kind) = ForgeKind::parse(&kind_name) else {
            return Ok(());
        };
        let question = tr!(language, "Its front page", "它的首页地址");
        let url = match &self.options.forge_url {
            Some(given) if is_first_attempt => given.clone(),
            _ => {
                self.dialog
                    .ask_text(&question, Some(front_page), "--forge-url")
                    .await?
            }
        };

        let config = self.draft_config()?;
        let mut known = config.forges.iter();
        let name = match known.find(|forge| Url::parse(&url).is_ok_and(|url| url == forge.url)) {
            Some(forge) => forge.name.clone(),
            None => super::first_free_name(&kind_name, |name| config.forge(name).is_none()),
        };
        if config.forge(&name).is_none()
            || !is_first_attempt
            || self.options.forge_token_env.is_some()
        {
            let variable = format!("{}_TOKEN", kind_name.to_uppercase());
            let token = self
                .ask_forge_token(kind, &variable, is_first_attempt)
                .await?;
            let reference = self.add_secret(&variable, &token)?;
            let table = self.draft.table(&["forges", &name]);
            table["kind"] = value(&kind_name);
            table["url"] = value(&url);
            table["token"] = value(reference);
        }
        if let Some(file) = &self.options.forge_ca_file {
            let file = std::path::absolute(file)?;
            self.draft.table(&["forges", &name])["ca_file"] = value(file.display().to_string());
        }
        self.draft.table(&["projects", project])["merge"] = value("pr");

        let config = self.draft_config()?;
        let project = config
            .project(project)
            .context("the project was not added")?;
        for finding in forges::check_one(&self.clients, &config, project).await {
            ensure!(finding.status != Status::Failed, finding.render(language));
            show(&finding.render(language));
        }
        Ok(())
    }

    async fn ask_forge_kind(&mut self, front_page: &str, is_first_attempt: bool) -> Result<String> {
        if is_first_attempt && let Some(given) = &self.options.forge {
            return Ok(given.clone());
        }
        // Nothing is pushed anywhere unless a person has chosen that.
        let guess = FORGE_CHOICES
            .into_iter()
            .find(|kind| front_page.contains(kind));
        let default = guess
            .filter(|_| self.dialog.is_interactive())
            .unwrap_or(NONE);
        let question = tr!(
            self.language,
            "Its remote is at {front_page}. For the team to open pull requests there, name the kind \
             of forge",
            "它的远程仓库在 {front_page}。要让团队在那里发起合并请求，请选择平台类型"
        );
        let choice = self.dialog.ask_choice(&question, &FORGE_CHOICES, default);
        Ok(choice.await?.into())
    }

    async fn ask_forge_token(
        &mut self,
        kind: ForgeKind,
        usual_variable: &str,
        is_first_attempt: bool,
    ) -> Result<Secret> {
        let flag = "--forge-token-env";
        if is_first_attempt && let Some(variable) = &self.options.forge_token_env {
            return self.secret_from_env(variable, flag);
        }
        let scopes = kind.least_scopes();
        show(&tr!(
            self.language,
            "Make a token for an account with write access, best one of the team's own. It needs: \
             {scopes}",
            "请用有写权限的账号（最好是团队专用账号）创建令牌，所需权限：{scopes}"
        ));
        if !self.dialog.is_interactive() {
            return self.secret_from_env(usual_variable, flag);
        }
        let question = tr!(self.language, "The token", "令牌");
        let missing = tr!(self.language, "no token was given", "未提供令牌");
        self.dialog.ask_secret(&question).await?.context(missing)
    }
}

/// The likely address of the forge that has `remote`. It holds no login.
fn front_page(remote: &Url) -> Option<String> {
    match remote.scheme() {
        "http" | "https" => Some(remote.origin().ascii_serialization()),
        "ssh" => Some(format!("https://{}", remote.host_str()?)),
        _ => None,
    }
}
