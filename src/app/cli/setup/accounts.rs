//! The step that adds `[[feishu]]` or `[[telegram]]` entries.

use anyhow::{Context, Result, bail};
use toml_edit::{Table, value};

use super::{Wizard, entries};
use crate::api::tools;
use crate::app::cli::doctor::accounts::explain;
use crate::app::cli::screen::{show, tr};
use crate::base::secret::Secret;
use crate::chat::inspection::{Fact, inspect};
use crate::config::{Account, AccountId, BotId, Platform, TRIO};

const LARK: &str = "https://open.larksuite.com";

/// An account that is to be added.
#[derive(Clone, Copy)]
struct Slot<'a> {
    index: usize,
    platform: Platform,
    /// `None` if it speaks for all.
    bot: Option<&'a str>,
    base_url: Option<&'a str>,
}

impl Wizard<'_> {
    /// Returns the platform, if accounts were added.
    pub(super) async fn add_accounts(&mut self) -> Result<Option<Platform>> {
        let (options, language) = (self.options, self.language);
        let chosen = self.choose_platform().await?;
        if chosen == "keep" {
            show(&tr!(language, "No account is added.", "未添加账号。"));
            return Ok(None);
        }
        let platform = if chosen == "telegram" {
            Platform::Telegram
        } else {
            Platform::Feishu
        };
        let base_url = options
            .base_url
            .as_deref()
            .or((chosen == "lark").then_some(LARK));
        let bots = self.choose_bots(platform).await?;
        self.proxy = match &options.proxy {
            Some(login) if login.contains('@') => {
                Some(self.keep_secret("CHAT_PROXY", &Secret::new(login.clone()))?)
            }
            plain => plain.clone(),
        };

        let question = tr!(
            language,
            "Create apps by scanning a QR code, or enter existing ones",
            "扫码创建应用，还是手动填入已有应用"
        );
        let scans = platform == Platform::Feishu
            && options.app_id.is_empty()
            && options.secret_env.is_empty()
            && self
                .dialog
                .choice(&question, &["scan", "manual"], "scan")
                .await?
                == "scan";
        for (index, bot) in bots.into_iter().enumerate() {
            let slot = Slot {
                index,
                platform,
                bot,
                base_url,
            };
            if !(scans && self.add_by_scan(slot).await?) {
                self.persist(async |wizard, is_first| wizard.add_by_hand(slot, is_first).await)
                    .await?;
            }
        }
        Ok(Some(platform))
    }

    async fn choose_platform(&mut self) -> Result<String> {
        let (options, language) = (self.options, self.language);
        match &options.platform {
            Some(platform) => return Ok(platform.clone()),
            None if !options.app_id.is_empty() => return Ok("feishu".into()),
            None => {}
        }
        let has_some = self
            .checked()
            .is_ok_and(|config| !config.accounts.is_empty());
        let wants_more = options.apps.is_some() || !options.secret_env.is_empty();
        if !self.dialog.asks() && (wants_more || !has_some) {
            bail!(tr!(
                language,
                "pass --platform feishu, lark or telegram",
                "请指定 --platform feishu、lark 或 telegram"
            ));
        }
        let choices = &["feishu", "lark", "telegram", "keep"][..if has_some { 4 } else { 3 }];
        let usual = if has_some && !wants_more {
            "keep"
        } else {
            "feishu"
        };
        Ok(self
            .dialog
            .choice(&tr!(language, "Platform", "平台"), choices, usual)
            .await?
            .into())
    }

    async fn choose_bots(&mut self, platform: Platform) -> Result<Vec<Option<&'static str>>> {
        let (options, language) = (self.options, self.language);
        let given = [options.app_id.len(), options.secret_env.len()];
        let question = tr!(
            language,
            "One app that speaks for all three bots, or three with their own names and avatars",
            "一个应用代表三个机器人，还是三个应用各有名字和头像"
        );
        let is_trio = match &options.apps {
            Some(apps) => apps == "3",
            None if given != [0, 0] => given.contains(&TRIO.len()),
            None => self.dialog.choice(&question, &["1", "3"], "1").await? == "3",
        };
        let bots = if is_trio {
            TRIO.map(Some).to_vec()
        } else {
            vec![None]
        };
        if given.iter().any(|count| ![0, bots.len()].contains(count))
            || platform == Platform::Telegram && given[0] > 0
        {
            bail!(tr!(
                language,
                "pass --secret-env, and for Feishu --app-id, once for each of one app or three",
                "应用为一个或三个；每个应用各传一次 --secret-env，飞书还需各传一次 --app-id"
            ));
        }
        Ok(bots)
    }

    /// Returns false if the app is to be entered by hand after all.
    async fn add_by_scan(&mut self, slot: Slot<'_>) -> Result<bool> {
        // A stand-in proves the rest of the entry before an app is made, and shows which proxy
        // applies.
        let mut draft = self.draft.clone();
        let mut table = Table::from_iter([("app_id", "cli_0"), ("app_secret", "none")]);
        self.describe(&mut table, slot);
        entries(&mut draft, slot.platform).push(table);
        let config = draft.check(&self.env, &tools::NAMES)?;
        let stand_in = config
            .account(&AccountId::new(slot.platform, "cli_0"))
            .context("the entry was not added")?;
        let name = slot
            .bot
            .and_then(|bot| config.profiles.get(&BotId::new(bot)))
            .map(|bot| &*bot.look.title);

        let Some(app) = self
            .scan(&stand_in.endpoint, name.unwrap_or("botfleet"))
            .await?
        else {
            return Ok(false);
        };
        self.made.push(app.id.clone());
        let base_url = self
            .options
            .base_url
            .as_deref()
            .or(app.is_lark.then_some(LARK));
        let account = self.put_account(Slot { base_url, ..slot }, &app.id, &app.secret)?;
        if let Some(scanner) = &app.scanner {
            self.add_lead(scanner);
            show(&tr!(
                self.language,
                "Whoever scanned is a lead: {scanner}",
                "扫码者已成为负责人：{scanner}"
            ));
        }
        // The app exists now, so it is kept whatever is found.
        self.report(&account, &inspect(&self.clients, &account, &[]).await);
        Ok(true)
    }

    async fn add_by_hand(&mut self, slot: Slot<'_>, is_first: bool) -> Result<()> {
        let (options, language) = (self.options, self.language);
        let whose = slot
            .bot
            .map_or_else(|| tr!(language, "the team", "团队"), String::from);
        let (app_id, question) = match (
            slot.platform == Platform::Feishu,
            options.app_id.get(slot.index),
        ) {
            (false, _) => (
                None,
                tr!(
                    language,
                    "Token for {whose}, from @BotFather's /newbot",
                    "{whose} 的 token，来自 @BotFather 的 /newbot"
                ),
            ),
            (true, Some(id)) if is_first => (Some(id.clone()), format!("App Secret ({id})")),
            (true, given) => {
                let question = tr!(
                    language,
                    "App ID for {whose}, from Credentials (凭证与基础信息)",
                    "{whose} 的 App ID，见“凭证与基础信息”"
                );
                (
                    Some(
                        self.dialog
                            .text(&question, given.map(String::as_str), "--app-id")
                            .await?,
                    ),
                    "App Secret".into(),
                )
            }
        };
        let secret = match options.secret_env.get(slot.index) {
            Some(variable) if is_first => self.secret_in(variable, "--secret-env")?,
            _ => self.dialog.secret(&question).await?.with_context(|| {
                tr!(
                    language,
                    "a secret is needed; give one, or pass --secret-env",
                    "密钥必填；请输入，或使用 --secret-env"
                )
            })?,
        };
        let id = app_id
            .as_deref()
            .or(secret.expose().split(':').next())
            .unwrap_or_default();
        let account = self.put_account(slot, id, &secret)?;
        let facts = inspect(&self.clients, &account, &[]).await;
        if let Some(refusal) = facts
            .first()
            .filter(|fact| !matches!(fact, Fact::SignedIn(_)))
        {
            bail!(explain(&account, refusal, language).line(language));
        }
        self.report(&account, &facts);
        Ok(())
    }

    /// An account that the home has already keeps its entry, and gets the new secret.
    fn put_account(&mut self, slot: Slot, id: &str, secret: &Secret) -> Result<Account> {
        let id = AccountId::new(slot.platform, id);
        if self.added.contains(&id) {
            bail!(tr!(
                self.language,
                "{id} was given twice; each bot needs an app of its own",
                "{id} 重复了；每个机器人需要各自的应用"
            ));
        }
        let before = self.checked()?;
        let known = before
            .accounts
            .iter()
            .filter(|account| account.id.0 == id.0)
            .position(|account| account.id == id);
        let is_feishu = slot.platform == Platform::Feishu;
        let (key, usual) = if is_feishu {
            ("app_secret", "FEISHU_APP_SECRET")
        } else {
            ("token", "TELEGRAM_TOKEN")
        };
        let variable = slot.bot.map_or_else(
            || usual.into(),
            |bot| format!("{usual}_{}", bot.to_uppercase()),
        );
        let reference = self.keep_secret(&variable, secret)?;

        let old =
            known.and_then(|index| entries(&mut self.draft, slot.platform).get(index).cloned());
        let mut table =
            old.unwrap_or_else(|| Table::from_iter(is_feishu.then_some(("app_id", &*id.1))));
        table[key] = value(reference);
        self.describe(&mut table, slot);
        let tables = entries(&mut self.draft, slot.platform);
        match known.and_then(|index| tables.get_mut(index)) {
            Some(old) => *old = table,
            None => tables.push(table),
        }
        self.checked()?
            .account(&id)
            .cloned()
            .context("the entry was not added")
    }

    fn describe(&self, table: &mut Table, slot: Slot) {
        table.remove("profile");
        for (key, text) in [
            ("profile", slot.bot),
            ("base_url", slot.base_url),
            ("proxy", self.proxy.as_deref()),
        ] {
            if let Some(text) = text {
                table[key] = value(text);
            }
        }
    }

    fn report(&mut self, account: &Account, facts: &[Fact]) {
        self.added.push(account.id.clone());
        facts
            .iter()
            .for_each(|fact| show(&explain(account, fact, self.language).line(self.language)));
    }
}
