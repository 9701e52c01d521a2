//! Allow-lists. People who are named become members, and nothing else lets anyone in.

use serde_json::Value;
use toml_edit::{Array, value};

use super::Plan;
use super::accounts::PLATFORMS;
use super::source::Bot;
use crate::config::PersonId;

const MAX_PEOPLE: usize = 500;
const NEVER_EVERYONE: &str =
    "nobody gets in unnamed here. Use /allow, or `open = true` for one room";

pub fn import(plan: &mut Plan, bot: &Bot) {
    let mut people = Vec::new();
    for platform in PLATFORMS.into_iter().chain(["gateway"]) {
        let is_on = |key, words: &[&str]| {
            bot.setting(platform, key)
                .is_some_and(|it| words.contains(&&*it.to_lowercase()))
        };
        let listed = listed(plan, bot, platform);
        if is_on("allow_all_users", &["true", "1", "yes", "on"])
            || is_on("group_policy", &["open"])
            || listed.iter().any(|entry| entry == "*")
        {
            plan.skip(
                &bot.name,
                format!("allowing everyone ({platform})"),
                NEVER_EVERYONE,
            );
        }
        for entry in listed.iter().filter(|entry| *entry != "*") {
            let id = if platform == "gateway" {
                entry.clone()
            } else {
                format!("{platform}:{entry}")
            };
            // A bare number on the list for all platforms could as well be someone's on Discord.
            match PersonId::parse(&id).filter(|_| id.parse::<u64>().is_err() || only_telegram(bot))
            {
                Some(person) => people.push(person),
                None => plan.skip(
                    &bot.name,
                    format!("allowed user `{entry}`"),
                    "not a known kind of id; use /allow",
                ),
            }
        }
        if bot.setting(platform, "group_allowed_users").is_some() {
            let why = "a member here may also write directly; use /allow for those who may";
            plan.skip(
                &bot.name,
                format!("people allowed only in {platform} groups"),
                why,
            );
        }
        let chats = [
            "home_channel",
            "allowed_chats",
            "group_allowed_chats",
            "free_response_chats",
        ];
        if chats.iter().any(|key| bot.setting(platform, key).is_some()) {
            plan.skip(
                &bot.name,
                format!("its {platform} chats"),
                "send /room in each group that the bots should serve",
            );
        }
    }
    if people.len() > MAX_PEOPLE {
        plan.skip(
            &bot.name,
            format!("allowed users after the first {MAX_PEOPLE}"),
            "add them to `access.members`",
        );
    }
    people.truncate(MAX_PEOPLE);
    add_members(plan, bot, people);
}

fn only_telegram(bot: &Bot) -> bool {
    bot.variables()
        .filter(|name| name.ends_with("_BOT_TOKEN"))
        .eq(["TELEGRAM_BOT_TOKEN"])
}

fn listed(plan: &mut Plan, bot: &Bot, platform: &str) -> Vec<String> {
    let mut lists =
        Vec::from_iter(bot.variable(&format!("{}_ALLOWED_USERS", platform.to_uppercase())));
    for given in bot.tables(platform).map(|table| &table["allow_from"]) {
        let items = given
            .as_array()
            .map_or(std::slice::from_ref(given), Vec::as_slice);
        lists.extend(items.iter().filter_map(|item| bot.text(item)));
    }
    // Those whose pairing code the owner approved.
    for folder in ["platforms/pairing", "pairing"] {
        if let Value::Object(paired) = bot.data(plan, &format!("{folder}/{platform}-approved.json"))
        {
            lists.extend(paired.into_iter().map(|(id, _)| id));
        }
    }
    let entries = lists.iter().flat_map(|list| list.split([',', '，', ' ']));
    entries
        .filter(|entry| !entry.is_empty())
        .map(String::from)
        .collect()
}

fn add_members(plan: &mut Plan, bot: &Bot, people: Vec<PersonId>) {
    let access = &plan.fleet()["access"];
    let old = ["leads", "members"]
        .into_iter()
        .flat_map(|list| access[list].as_array().into_iter().flatten());
    let mut known: Vec<_> = old
        .filter_map(|entry| PersonId::parse(&plan.read(entry)))
        .collect();
    for person in people {
        let about = format!("fleet.toml: member {person}");
        if known.contains(&person) {
            plan.found(about, true);
            continue;
        }
        let members = plan
            .draft
            .table(&["access"])
            .entry("members")
            .or_insert(value(Array::new()));
        let Some(members) = members.as_array_mut() else {
            return plan.skip(
                &bot.name,
                "its allow-lists",
                "`access.members` in this home is no list; make it one",
            );
        };
        members.push(person.to_string());
        known.push(person);
        plan.added(about);
        plan.warn(
            "A member may use every bot, not only the profile that listed them. Nobody is made a \
             lead: use /claim.",
        );
    }
}
