//! Imports a profile's Feishu app and Telegram token as `[[feishu]]` and `[[telegram]]` accounts.

use toml_edit::{Table, value};

use super::Plan;
use super::source::{HermesProfile, items};
use crate::base::secret;
use crate::config::TRIO;

pub const PLATFORMS: [&str; 2] = ["feishu", "telegram"];

struct Account {
    /// A Feishu app id, or the number that a Telegram token starts with.
    id: String,
    secret: String,
}

pub fn import(plan: &mut Plan, bot: &HermesProfile, all_bots: &[HermesProfile]) {
    for platform in PLATFORMS {
        let Some(account) = read_account(bot, platform) else {
            continue;
        };
        let result =
            account.and_then(|account| add_account(plan, bot, all_bots, platform, account));
        if let Err(reason) = result {
            plan.skip(&bot.name, format!("its {platform} account"), reason);
        }
    }
}

/// Returns `None` if the profile has no account on `platform`, and an error if it has one that
/// cannot be imported.
fn read_account(bot: &HermesProfile, platform: &str) -> Option<Result<Account, String>> {
    let account = if platform == "feishu" {
        let app_id = bot.setting(platform, "app_id")?;
        parse_feishu_account(app_id, bot.setting(platform, "app_secret"))
    } else {
        let token = bot
            .setting(platform, "bot_token")
            .or_else(|| bot.setting(platform, "token"))?;
        parse_telegram_account(token)
    };
    if bot
        .platform_tables(platform)
        .any(|table| table["enabled"] == false)
    {
        return Some(Err("it is switched off in Hermes".into()));
    }
    if let Ok(account) = &account {
        secret::hide(&account.secret);
    }
    Some(account)
}

fn parse_feishu_account(id: String, secret: Option<String>) -> Result<Account, String> {
    match secret {
        Some(secret) if id.starts_with("cli_") && is_identifier(&id) => Ok(Account { id, secret }),
        _ => Err("it needs an app id like cli_… and FEISHU_APP_SECRET".into()),
    }
}

fn parse_telegram_account(token: String) -> Result<Account, String> {
    match token.split_once(':') {
        Some((id, key)) if id.parse::<u64>().is_ok() && is_identifier(key) => Ok(Account {
            id: id.into(),
            secret: token,
        }),
        _ => Err("its token is not like 123456:ABC…".into()),
    }
}

fn is_identifier(text: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

/// The error says why the account is skipped.
fn add_account(
    plan: &mut Plan,
    bot: &HermesProfile,
    all_bots: &[HermesProfile],
    platform: &str,
    account: Account,
) -> Result<(), String> {
    let id = &account.id;
    let mut ids_by_bot = Vec::new();
    for other in all_bots {
        if let Some(Ok(other_account)) = read_account(other, platform) {
            ids_by_bot.push((&other.name, other_account.id));
        }
    }
    if let Some((first, _)) = ids_by_bot.iter().find(|(_, other_id)| other_id == id)
        && **first != bot.name
    {
        return Err(format!(
            "{first} has the same one, and an account is listed once"
        ));
    }
    plan.warn(
        "Two gateways must not share one app or token: each would get only some of the messages. \
         Stop Hermes's gateway for every profile (`hermes gateway stop`) before botfleet starts \
         or reloads.",
    );

    let fleet = plan.fleet();
    if !fleet[platform].is_null() && !fleet[platform].is_array() {
        return Err(format!(
            "`{platform}` in this home's fleet.toml is no list; write its header as [[{platform}]]"
        ));
    }
    let existing = items(&fleet[platform]);
    let id_key = if platform == "feishu" {
        "app_id"
    } else {
        "token"
    };
    let description = format!("fleet.toml: [[{platform}]] {id}");
    for table in existing {
        if plan.expand(&table[id_key]).split(':').next() == Some(id) {
            let is_same = plan.expand(&table[secret_key(platform)]) == account.secret;
            plan.note_existing(description, is_same);
            return Ok(());
        }
    }

    // If Hermes has only this account, it speaks for the whole team. One among several stays its
    // own bot's.
    let is_shared = bot.name == TRIO[0] && ids_by_bot.iter().all(|(_, other_id)| other_id == id);
    let profile = if is_shared { "" } else { &bot.name };
    for table in existing {
        if plan.expand(&table["profile"]).eq_ignore_ascii_case(profile) {
            return Err(
                "this home has another account in its place; remove that one to get Hermes's"
                    .into(),
            );
        }
    }

    let mut table = build_table(plan, bot, platform, &account)?;
    if !is_shared {
        table["profile"] = value(profile);
    }
    report_unsupported_settings(plan, bot, platform);
    plan.append_table(platform, table);
    let speaks_for = if is_shared { "all bots" } else { profile };
    plan.note_added(format!("{description}, which speaks for {speaks_for}"));
    Ok(())
}

fn secret_key(platform: &str) -> &'static str {
    if platform == "feishu" {
        "app_secret"
    } else {
        "token"
    }
}

/// Builds the account's table for `fleet.toml`, and adds its secrets to the plan.
fn build_table(
    plan: &mut Plan,
    bot: &HermesProfile,
    platform: &str,
    account: &Account,
) -> Result<Table, String> {
    let mut table = Table::new();
    if platform == "feishu" {
        table["app_id"] = value(&account.id);
    }
    let secret_key = secret_key(platform);
    let variable = format!("{}_{platform}_{secret_key}", bot.name);
    table[secret_key] = value(plan.add_secret(&variable, &account.secret)?);

    if let Some(domain) = bot.setting(platform, "domain")
        && domain.eq_ignore_ascii_case("lark")
    {
        table["base_url"] = value("https://open.larksuite.com");
    }
    // A proxy's address may hold a password.
    if let Some(proxy) = bot.setting(platform, "proxy") {
        let variable = format!("{}_{platform}_proxy", bot.name);
        table["proxy"] = value(plan.add_secret(&variable, &proxy)?);
    }
    Ok(table)
}

fn report_unsupported_settings(plan: &mut Plan, bot: &HermesProfile, platform: &str) {
    if bot.setting(platform, "base_url").is_some() {
        let advice = "set the account's `base_url` if you still need it";
        plan.skip(&bot.name, format!("{platform}'s base_url"), advice);
    }
    let mode = bot.setting(platform, "connection_mode");
    if bot.setting(platform, "webhook_url").is_some() || mode.as_deref() == Some("webhook") {
        let reason = "the account is set up for a long connection";
        plan.skip(&bot.name, format!("its {platform} webhook"), reason);
    }
}
