//! Imports allow-lists. People who are listed by id become members. A setting that lets everyone in
//! is never imported.

use serde_json::Value;
use toml_edit::{Array, value};

use super::Plan;
use super::accounts::PLATFORMS;
use super::source::{HermesProfile, items, one_or_many};
use crate::config::PersonId;

const MAX_PEOPLE: usize = 500;
const ALLOW_ALL_ADVICE: &str =
    "nobody gets in unnamed here. Use /allow, or `open = true` for one room";
/// Takes the place of a platform's name in Hermes's settings for all platforms.
const ALL_PLATFORMS: &str = "gateway";
const CHAT_KEYS: [&str; 4] = [
    "home_channel",
    "allowed_chats",
    "group_allowed_chats",
    "free_response_chats",
];

pub fn import(plan: &mut Plan, bot: &HermesProfile) {
    let mut people = Vec::new();
    for platform in PLATFORMS.into_iter().chain([ALL_PLATFORMS]) {
        let entries = read_allow_lists(plan, bot, platform);
        if is_open_to_everyone(bot, platform) || entries.iter().any(|entry| entry == "*") {
            let what = format!("allowing everyone ({platform})");
            plan.skip(&bot.name, what, ALLOW_ALL_ADVICE);
        }
        for entry in entries.iter().filter(|entry| *entry != "*") {
            match parse_person(bot, platform, entry) {
                Some(person) => people.push(person),
                None => {
                    let what = format!("allowed user `{entry}`");
                    plan.skip(&bot.name, what, "not a known kind of id; use /allow");
                }
            }
        }
        report_group_settings(plan, bot, platform);
    }

    if people.len() > MAX_PEOPLE {
        let what = format!("allowed users after the first {MAX_PEOPLE}");
        plan.skip(&bot.name, what, "add them to `access.members`");
        people.truncate(MAX_PEOPLE);
    }
    add_members(plan, bot, people);
}

fn is_open_to_everyone(bot: &HermesProfile, platform: &str) -> bool {
    let setting = |key| {
        bot.setting(platform, key)
            .unwrap_or_default()
            .to_lowercase()
    };
    ["true", "1", "yes", "on"].contains(&setting("allow_all_users").as_str())
        || setting("group_policy") == "open"
}

fn parse_person(bot: &HermesProfile, platform: &str, entry: &str) -> Option<PersonId> {
    if platform != ALL_PLATFORMS {
        return PersonId::parse(&format!("{platform}:{entry}"));
    }
    // A bare number on the list for all platforms could as well be someone's on Discord.
    if entry.parse::<u64>().is_ok() && !has_only_telegram_token(bot) {
        return None;
    }
    PersonId::parse(entry)
}

fn has_only_telegram_token(bot: &HermesProfile) -> bool {
    bot.variable_names()
        .filter(|name| name.ends_with("_BOT_TOKEN"))
        .eq(["TELEGRAM_BOT_TOKEN"])
}

/// Lists the settings about groups as skipped, since rooms work differently here.
fn report_group_settings(plan: &mut Plan, bot: &HermesProfile, platform: &str) {
    let is_set = |key| bot.setting(platform, key).is_some();
    if is_set("group_allowed_users") {
        let what = format!("people allowed only in {platform} groups");
        let advice = "a member here may also write directly; use /allow for those who may";
        plan.skip(&bot.name, what, advice);
    }
    if CHAT_KEYS.into_iter().any(is_set) {
        let advice = "send /room in each group that the bots should serve";
        plan.skip(&bot.name, format!("its {platform} chats"), advice);
    }
}

/// Returns the entries of every allow-list that the profile has for `platform`.
fn read_allow_lists(plan: &mut Plan, bot: &HermesProfile, platform: &str) -> Vec<String> {
    let mut lists = Vec::new();
    if let Some(list) = bot.variable(&format!("{}_ALLOWED_USERS", platform.to_uppercase())) {
        lists.push(list);
    }
    for table in bot.platform_tables(platform) {
        let items = one_or_many(&table["allow_from"]);
        lists.extend(items.iter().filter_map(|item| bot.text(item)));
    }
    // These files hold the people whose pairing code the owner approved.
    for folder in ["platforms/pairing", "pairing"] {
        let file = format!("{folder}/{platform}-approved.json");
        if let Value::Object(paired) = bot.read_data(plan, &file) {
            lists.extend(paired.into_iter().map(|(id, _)| id));
        }
    }

    lists
        .iter()
        .flat_map(|list| list.split([',', '，', ' ']))
        .filter(|entry| !entry.is_empty())
        .map(String::from)
        .collect()
}

fn add_members(plan: &mut Plan, bot: &HermesProfile, people: Vec<PersonId>) {
    let access = &plan.fleet()["access"];
    let mut known: Vec<_> = items(&access["leads"])
        .iter()
        .chain(items(&access["members"]))
        .filter_map(|entry| PersonId::parse(&plan.expand(entry)))
        .collect();

    for person in people {
        let description = format!("fleet.toml: member {person}");
        if known.contains(&person) {
            plan.note_existing(description, true);
            continue;
        }
        let members = plan
            .draft
            .table(&["access"])
            .entry("members")
            .or_insert(value(Array::new()));
        let Some(members) = members.as_array_mut() else {
            let reason = "`access.members` in this home is no list; make it one";
            plan.skip(&bot.name, "its allow-lists", reason);
            return;
        };
        members.push(person.to_string());
        known.push(person);
        plan.note_added(description);
        plan.warn(
            "A member may use every bot, not only the profile that listed them. Nobody is made a \
             lead: use /claim.",
        );
    }
}
