//! The step that adds `[[feishu]]` or `[[telegram]]` accounts, by a QR scan or by hand.

use anyhow::{Context, Result, bail};
use toml_edit::{Table, value};

use super::options::platform_choices;
use super::{Options, Wizard, account_tables};
use crate::api::tools;
use crate::app::cli::doctor::accounts::explain;
use crate::app::cli::terminal::{show, tr};
use crate::base::secret::Secret;
use crate::chat::inspection::{AccountFact, inspect};
use crate::config::{Account, AccountId, BotId, Platform, TRIO};

const LARK_URL: &str = "https://open.larksuite.com";

/// An account that is to be added.
#[derive(Clone, Copy)]
struct NewAccount<'a> {
    /// Its position in `--app-id` and `--secret-env`.
    index: usize,
    platform: Platform,
    /// `None` if it speaks for all bots.
    bot: Option<&'a str>,
    base_url: Option<&'a str>,
}

impl Wizard<'_> {
    /// Returns the platform, if accounts were added.
    pub(super) async fn add_accounts(&mut self) -> Result<Option<Platform>> {
        let options = self.options;
        let chosen = self.choose_platform().await?;
        // The only choice that names no platform is `keep`.
        let Some(platform) = Platform::from_typed_name(&chosen) else {
            show(&tr!(self.language, "No account is added.", "未添加账号。"));
            return Ok(None);
        };
        let base_url = base_url(options, chosen == "lark");
        let bots = self.choose_bots(platform).await?;

        self.proxy = options.proxy.clone();
        // An address with a login in it is a secret.
        if let Some(proxy) = &options.proxy
            && proxy.contains('@')
        {
            self.proxy = Some(self.add_secret("CHAT_PROXY", &Secret::new(proxy.clone()))?);
        }

        let should_scan = self.ask_whether_to_scan(platform).await?;
        for (index, bot) in bots.into_iter().enumerate() {
            let new = NewAccount {
                index,
                platform,
                bot,
                base_url,
            };
            if should_scan && self.add_by_scan(new).await? {
                continue;
            }
            self.retry(async |wizard, is_first_attempt| {
                wizard.add_by_hand(new, is_first_attempt).await
            })
            .await?;
        }
        Ok(Some(platform))
    }

    async fn choose_platform(&mut self) -> Result<String> {
        let options = self.options;
        if let Some(platform) = &options.platform {
            return Ok(platform.clone());
        }
        if !options.app_id.is_empty() {
            return Ok("feishu".into());
        }

        let has_accounts = self
            .draft_config()
            .is_ok_and(|config| !config.accounts.is_empty());
        let has_account_flags = options.apps.is_some() || !options.secret_env.is_empty();
        let needs_accounts = has_account_flags || !has_accounts;
        if needs_accounts && !self.dialog.is_interactive() {
            bail!(tr!(
                self.language,
                "pass --platform feishu, lark or telegram",
                "请指定 --platform feishu、lark 或 telegram"
            ));
        }

        let choices = platform_choices(has_accounts);
        let default = if needs_accounts { "feishu" } else { "keep" };
        let question = tr!(self.language, "Platform", "平台");
        let answer = self.dialog.ask_choice(&question, &choices, default).await?;
        Ok(answer.into())
    }

    /// Returns the bot of each account to add. `None` is an account that speaks for all bots.
    async fn choose_bots(&mut self, platform: Platform) -> Result<Vec<Option<&'static str>>> {
        let id_count = self.options.app_id.len();
        let secret_count = self.options.secret_env.len();
        let is_one_app_each = if let Some(apps) = &self.options.apps {
            apps == "3"
        } else if id_count > 0 || secret_count > 0 {
            id_count == TRIO.len() || secret_count == TRIO.len()
        } else {
            let question = tr!(
                self.language,
                "One app that speaks for all three bots, or three with their own names and avatars",
                "一个应用代表三个机器人，还是三个应用各有名字和头像"
            );
            self.dialog.ask_choice(&question, &["1", "3"], "1").await? == "3"
        };
        let bots = if is_one_app_each {
            TRIO.map(Some).to_vec()
        } else {
            vec![None]
        };

        let is_valid_count = |count: usize| count == 0 || count == bots.len();
        let has_unwanted_ids = !has_app_id(platform) && id_count > 0;
        if !is_valid_count(id_count) || !is_valid_count(secret_count) || has_unwanted_ids {
            bail!(tr!(
                self.language,
                "pass --secret-env, and for Feishu --app-id, once for each of one app or three",
                "应用为一个或三个；每个应用各传一次 --secret-env，飞书还需各传一次 --app-id"
            ));
        }
        Ok(bots)
    }

    async fn ask_whether_to_scan(&mut self, platform: Platform) -> Result<bool> {
        let has_existing_apps =
            !self.options.app_id.is_empty() || !self.options.secret_env.is_empty();
        let can_scan = match platform {
            Platform::Feishu => true,
            Platform::Telegram | Platform::Console => false,
        };
        if !can_scan || has_existing_apps {
            return Ok(false);
        }
        let question = tr!(
            self.language,
            "Create apps by scanning a QR code, or enter existing ones",
            "扫码创建应用，还是手动填入已有应用"
        );
        let answer = self
            .dialog
            .ask_choice(&question, &["scan", "manual"], "scan")
            .await?;
        Ok(answer == "scan")
    }

    /// Returns false if the app is to be entered by hand after all.
    async fn add_by_scan(&mut self, new: NewAccount<'_>) -> Result<bool> {
        // A placeholder account validates the rest of the entry before an app is created, and shows
        // which proxy applies.
        let mut draft = self.draft.clone();
        let mut table = Table::from_iter([("app_id", "cli_0"), ("app_secret", "none")]);
        self.fill_account_table(&mut table, new);
        account_tables(&mut draft, new.platform).push(table);
        let config = draft.check(&self.env, &tools::NAMES)?;
        let placeholder = config
            .account(&AccountId::new(new.platform, "cli_0"))
            .context("the entry was not added")?;

        let profile = new
            .bot
            .and_then(|bot| config.profiles.get(&BotId::new(bot)));
        let app_name = profile.map_or("botfleet", |profile| &profile.appearance.title);
        let Some(app) = self.scan(&placeholder.endpoint, app_name).await? else {
            return Ok(false);
        };
        self.created_apps.push(app.id.clone());

        let base_url = base_url(self.options, app.is_lark);
        let account = self.put_account(NewAccount { base_url, ..new }, &app.id, &app.secret)?;
        if let Some(scanner) = &app.scanner {
            self.add_lead(scanner);
            show(&tr!(
                self.language,
                "Whoever scanned is a lead: {scanner}",
                "扫码者已成为负责人：{scanner}"
            ));
        }
        // The app exists, so it is kept whatever the inspection finds.
        let facts = inspect(&self.clients, &account, &[]).await;
        self.accept_account(&account, &facts);
        Ok(true)
    }

    /// Flags count only on the first attempt. After a failure, the person is asked.
    async fn add_by_hand(&mut self, new: NewAccount<'_>, is_first_attempt: bool) -> Result<()> {
        let options = self.options;
        let language = self.language;
        let owner = match new.bot {
            Some(bot) => bot.to_owned(),
            None => tr!(language, "the team", "团队"),
        };

        let given_id = options.app_id.get(new.index).map(String::as_str);
        let (app_id, secret_question) = match new.platform {
            Platform::Feishu => {
                if is_first_attempt && let Some(id) = given_id {
                    (Some(id.to_owned()), format!("App Secret ({id})"))
                } else {
                    let question = tr!(
                        language,
                        "App ID for {owner}, from Credentials (凭证与基础信息)",
                        "App ID（{owner}），见“凭证与基础信息”"
                    );
                    let id = self
                        .dialog
                        .ask_text(&question, given_id, "--app-id")
                        .await?;
                    (Some(id), "App Secret".into())
                }
            }
            Platform::Telegram | Platform::Console => {
                let question = tr!(
                    language,
                    "Token for {owner}, from @BotFather's /newbot",
                    "{owner} 的 token，来自 @BotFather 的 /newbot"
                );
                (None, question)
            }
        };

        let secret = if is_first_attempt && let Some(variable) = options.secret_env.get(new.index) {
            self.secret_from_env(variable, "--secret-env")?
        } else {
            let answer = self.dialog.ask_secret(&secret_question).await?;
            answer.with_context(|| {
                tr!(
                    language,
                    "a secret is needed; give one, or pass --secret-env",
                    "密钥必填；请输入，或使用 --secret-env"
                )
            })?
        };
        let id = match &app_id {
            Some(id) => id.as_str(),
            // A Telegram token begins with the bot's id.
            None => secret.expose().split(':').next().unwrap_or_default(),
        };

        let account = self.put_account(new, id, &secret)?;
        let facts = inspect(&self.clients, &account, &[]).await;
        if let Some(fact) = facts.first()
            && !matches!(fact, AccountFact::SignedIn(_))
        {
            bail!(explain(&account, fact, language).render(language));
        }
        self.accept_account(&account, &facts);
        Ok(())
    }

    /// Writes an account to the draft. One that the home already has keeps its entry, and gets the
    /// new secret.
    fn put_account(&mut self, new: NewAccount, id: &str, secret: &Secret) -> Result<Account> {
        let id = AccountId::new(new.platform, id);
        if self.added_accounts.contains(&id) {
            bail!(tr!(
                self.language,
                "{id} was given twice; each bot needs an app of its own",
                "{id} 重复了；每个机器人需要各自的应用"
            ));
        }
        let existing_index = self
            .draft_config()?
            .accounts
            .iter()
            .filter(|account| account.id.platform() == id.platform())
            .position(|account| account.id == id);

        let (secret_key, variable) = match new.platform {
            Platform::Feishu => ("app_secret", "FEISHU_APP_SECRET"),
            Platform::Telegram | Platform::Console => ("token", "TELEGRAM_TOKEN"),
        };
        let variable = match new.bot {
            Some(bot) => format!("{variable}_{}", bot.to_uppercase()),
            None => variable.into(),
        };
        let reference = self.add_secret(&variable, secret)?;

        let tables = account_tables(&mut self.draft, new.platform);
        let mut table = match existing_index.and_then(|index| tables.get(index)) {
            Some(existing) => existing.clone(),
            None if has_app_id(new.platform) => Table::from_iter([("app_id", id.raw())]),
            None => Table::new(),
        };
        table[secret_key] = value(reference);
        self.fill_account_table(&mut table, new);

        let tables = account_tables(&mut self.draft, new.platform);
        match existing_index.and_then(|index| tables.get_mut(index)) {
            Some(existing) => *existing = table,
            None => tables.push(table),
        }
        let config = self.draft_config()?;
        config
            .account(&id)
            .cloned()
            .context("the entry was not added")
    }

    /// Sets the keys other than the credentials.
    fn fill_account_table(&self, table: &mut Table, new: NewAccount) {
        table.remove("profile");
        for (key, text) in [
            ("profile", new.bot),
            ("base_url", new.base_url),
            ("proxy", self.proxy.as_deref()),
        ] {
            if let Some(text) = text {
                table[key] = value(text);
            }
        }
    }

    /// Records that the account was added, and prints what the platform says of it.
    fn accept_account(&mut self, account: &Account, facts: &[AccountFact]) {
        self.added_accounts.push(account.id.clone());
        for fact in facts {
            show(&explain(account, fact, self.language).render(self.language));
        }
    }
}

/// Whether an account has an `app_id` besides its secret.
fn has_app_id(platform: Platform) -> bool {
    match platform {
        Platform::Feishu => true,
        Platform::Telegram | Platform::Console => false,
    }
}

/// Returns `None` where the platform's default address applies.
fn base_url(options: &Options, is_lark: bool) -> Option<&str> {
    match &options.base_url {
        Some(url) => Some(url),
        None if is_lark => Some(LARK_URL),
        None => None,
    }
}
