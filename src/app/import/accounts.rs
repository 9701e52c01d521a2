//! `[[feishu]]` and `[[telegram]]`.

use serde_json::Value;
use toml_edit::{Item, Table, value};

use super::Plan;
use super::source::Bot;
use crate::base::secret;
use crate::config::TRIO;

pub const PLATFORMS: [&str; 2] = ["feishu", "telegram"];

struct Account {
    /// A Feishu app id, or the number that a Telegram token starts with.
    id: String,
    secret: String,
}

pub fn import(plan: &mut Plan, bot: &Bot, all: &[Bot]) {
    for platform in PLATFORMS {
        let added = read(bot, platform).map(|account| add(plan, bot, all, platform, account?));
        if let Some(Err(why)) = added {
            plan.skip(&bot.name, format!("its {platform} account"), why);
        }
    }
}

fn read(bot: &Bot, platform: &str) -> Option<Result<Account, String>> {
    let is_plain = |text: &str| {
        !text.is_empty()
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    let account = if platform == "feishu" {
        let (id, secret) = (
            bot.setting(platform, "app_id")?,
            bot.setting(platform, "app_secret"),
        );
        let secret = secret.filter(|_| id.starts_with("cli_") && is_plain(&id));
        secret
            .map(|secret| Account { id, secret })
            .ok_or("it needs an app id like cli_… and FEISHU_APP_SECRET")
    } else {
        let token = bot
            .setting(platform, "bot_token")
            .or_else(|| bot.setting(platform, "token"))?;
        let id = token
            .split_once(':')
            .filter(|(id, key)| id.parse::<u64>().is_ok() && is_plain(key));
        id.map(|(id, _)| Account {
            id: id.into(),
            secret: token.clone(),
        })
        .ok_or("its token is not like 123456:ABC…")
    };
    if bot.tables(platform).any(|table| table["enabled"] == false) {
        return Some(Err("it is switched off in Hermes".into()));
    }
    Some(
        account
            .inspect(|account| secret::hide(&account.secret))
            .map_err(String::from),
    )
}

fn add(
    plan: &mut Plan,
    bot: &Bot,
    all: &[Bot],
    platform: &str,
    Account { id, secret }: Account,
) -> Result<(), String> {
    let owners: Vec<_> = all
        .iter()
        .filter_map(|other| Some((&other.name, read(other, platform)?.ok()?.id)))
        .collect();
    if let Some((first, _)) = owners
        .iter()
        .find(|(_, other)| *other == id)
        .filter(|(first, _)| **first != bot.name)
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
    let (id_key, secret_key) = if platform == "feishu" {
        ("app_id", "app_secret")
    } else {
        ("token", "token")
    };
    let (fleet, about) = (plan.fleet(), format!("fleet.toml: [[{platform}]] {id}"));
    if !fleet[platform].is_null() && !fleet[platform].is_array() {
        return Err(format!(
            "`{platform}` in this home's fleet.toml is no list; write its header as [[{platform}]]"
        ));
    }
    let existing = fleet[platform].as_array().map_or(&[][..], Vec::as_slice);
    if let Some(old) = existing
        .iter()
        .find(|old| plan.read(&old[id_key]).split(':').next() == Some(&id))
    {
        plan.found(about, plan.read(&old[secret_key]) == secret);
        return Ok(());
    }
    // A lone account lets the whole team speak. One among several stays its own bot's.
    let for_all = bot.name == TRIO[0] && owners.iter().all(|(_, other)| *other == id);
    let profile = if for_all { "" } else { &bot.name };
    if existing
        .iter()
        .any(|old: &Value| plan.read(&old["profile"]).eq_ignore_ascii_case(profile))
    {
        return Err(
            "this home has another account in its place; remove that one to get Hermes's".into(),
        );
    }

    let mut table = Table::new();
    table.extend((platform == "feishu").then(|| ("app_id", value(&id))));
    table[secret_key] =
        value(plan.secret(&format!("{}_{platform}_{secret_key}", bot.name), &secret)?);
    if bot
        .setting(platform, "domain")
        .is_some_and(|domain| domain.eq_ignore_ascii_case("lark"))
    {
        table["base_url"] = value("https://open.larksuite.com");
    }
    // A proxy's address may hold a password.
    if let Some(proxy) = bot.setting(platform, "proxy") {
        table["proxy"] = value(plan.secret(&format!("{}_{platform}_proxy", bot.name), &proxy)?);
    }
    table.extend((!for_all).then(|| ("profile", value(profile))));
    if bot.setting(platform, "base_url").is_some() {
        plan.skip(
            &bot.name,
            format!("{platform}'s base_url"),
            "set the account's `base_url` if you still need it",
        );
    }
    if bot.setting(platform, "webhook_url").is_some()
        || bot
            .setting(platform, "connection_mode")
            .is_some_and(|mode| mode == "webhook")
    {
        plan.skip(
            &bot.name,
            format!("its {platform} webhook"),
            "the account is set up for a long connection",
        );
    }
    let list = plan.draft.fleet.entry(platform).or_insert(Item::None);
    let mut tables = std::mem::take(list)
        .into_array_of_tables()
        .unwrap_or_default();
    tables.push(table);
    *list = Item::ArrayOfTables(tables);
    plan.added(format!(
        "{about}, which speaks for {}",
        if for_all { "all bots" } else { profile }
    ));
    Ok(())
}
