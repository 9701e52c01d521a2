//! Hermes's cron jobs, which become routines that are paused.

use jiff::tz::TimeZone;
use serde_json::Value;
use toml_edit::{Item, Table, value};

use super::Plan;
use super::source::Bot;
use crate::base::text::head;
use crate::base::time::Timestamp;
use crate::config::{Agenda, BotId, LONGEST_PROMPT, MAX_ROUTINES, Schedule, TRIO, files};

/// What a job may have that a routine has not.
const LEFT_BEHIND: [&str; 5] = [
    "/model",
    "/context_from",
    "/enabled_toolsets",
    "/workdir",
    "/repeat/times",
];

pub fn import(plan: &mut Plan, bot: &Bot, all: &[Bot]) {
    let jobs = bot.data(plan, "cron/jobs.json");
    for job in jobs["jobs"]
        .as_array()
        .or(jobs.as_array())
        .into_iter()
        .flatten()
    {
        let name = job["name"]
            .as_str()
            .or(job["id"].as_str())
            .unwrap_or("unnamed");
        let about = format!("routine `{}`", head(name, 80));
        if let Err(why) = read(job, bot, all).and_then(|agenda| add(plan, &agenda)) {
            plan.skip(&bot.name, about, why);
            continue;
        }
        let is_once = job["schedule"]["kind"] == "once";
        for pointer in LEFT_BEHIND
            .into_iter()
            .filter(|pointer| !is_once || *pointer != "/repeat/times")
        {
            if job.pointer(pointer).is_some_and(is_set) {
                let key = pointer.trim_start_matches('/').replace('/', ".");
                plan.skip(
                    &bot.name,
                    format!("`{key}` of {about}"),
                    "a routine here has no such setting",
                );
            }
        }
    }
}

fn is_set(setting: &Value) -> bool {
    !setting.is_null()
        && *setting != false
        && *setting != ""
        && setting.as_array().is_none_or(|list| !list.is_empty())
}

fn read(job: &Value, owner: &Bot, all: &[Bot]) -> Result<Agenda, String> {
    if is_set(&job["script"]) || is_set(&job["no_agent"]) {
        return Err("it runs a script; write a routine whose prompt has the bot run it".into());
    }
    // The stored kind decides, since a bare "30m" has meant both once and again and again.
    let given = &job["schedule"];
    let text = match given["kind"].as_str() {
        Some("cron") => given["expr"].as_str().map(String::from),
        Some("interval") => given["minutes"]
            .as_f64()
            .map(|minutes| format!("every {minutes}m")),
        Some("once") => given["run_at"].as_str().map(String::from),
        _ => None,
    };
    let schedule = Schedule::parse(&text.unwrap_or_default())
        .map_err(|_| "its schedule cannot be read; add it again with /routine")?;
    if schedule
        .next(Timestamp::now(), Timestamp::now(), &TimeZone::system())
        .is_none()
    {
        return Err("its time has passed".into());
    }

    let name = job["name"].as_str().unwrap_or_default();
    let (named, title) = Agenda::split_name(name)
        .map_or((None, name), |(bot, title)| (Some(BotId::new(bot)), title));
    let is_known = |bot: &BotId| {
        TRIO.contains(&bot.as_str()) || all.iter().any(|known| known.name == bot.as_str())
    };
    let bot = named
        .filter(is_known)
        .unwrap_or_else(|| BotId::new(&owner.name));
    let skills = job["skills"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    let skills: String = skills
        .map(|skill| format!("\nUse the skill `{skill}`."))
        .collect();
    let prompt = job["prompt"]
        .as_str()
        .unwrap_or_default()
        .replace("[SILENT]", "(pass)")
        + &skills;
    // In `fleet.toml`, `${` would name a variable.
    let [title, prompt] = [title, &prompt].map(|text| text.replace("${", "$ {"));
    Agenda::new(bot, &title, schedule, &prompt)
        .ok_or(format!("a prompt has 1 to {LONGEST_PROMPT} characters"))
}

fn add(plan: &mut Plan, agenda: &Agenda) -> Result<(), String> {
    let (fleet, about) = (
        plan.fleet(),
        format!("fleet.toml: routine `{}`, paused", agenda.name()),
    );
    let existing = match &fleet["routines"] {
        Value::Null => &[][..],
        Value::Array(tables) => tables,
        _ => {
            return Err(
                "`routines` in this home's fleet.toml is no list; write its header as [[routines]]"
                    .into(),
            );
        }
    };
    let is_namesake = |old: &&Value| {
        BotId::new(&plan.read(&old["bot"])) == agenda.bot
            && plan.read(&old["title"]) == agenda.title
    };
    if let Some(old) = existing.iter().find(is_namesake) {
        if old["schedule"] != agenda.schedule.to_string() || old["prompt"] != agenda.prompt {
            return Err("this bot has another routine with that title; rename one".into());
        }
        plan.found(about, true);
        return Ok(());
    }
    if existing.len() >= MAX_ROUTINES {
        return Err(format!("fleet.toml takes {MAX_ROUTINES} routines"));
    }
    // Half is left for escapes, and for the rest of the import.
    if (plan.draft.fleet.to_string().len() + agenda.prompt.len()) as u64 > files::LARGEST / 2 {
        return Err("fleet.toml would grow too large; add it with /routine".into());
    }
    let mut table = Table::new();
    table["bot"] = value(agenda.bot.as_str());
    table["title"] = value(&agenda.title);
    table["schedule"] = value(agenda.schedule.to_string());
    table["prompt"] = value(&agenda.prompt);
    table["paused"] = value(true);
    let list = plan.draft.fleet.entry("routines").or_insert(Item::None);
    let mut tables = std::mem::take(list)
        .into_array_of_tables()
        .unwrap_or_default();
    tables.push(table);
    *list = Item::ArrayOfTables(tables);
    plan.added(about);
    plan.warn(
        "Routines arrive paused. Send /routine resume <number> in the chat that each should \
         report to.",
    );
    Ok(())
}
