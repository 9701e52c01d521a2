//! Imports Hermes's cron jobs as routines, which start out paused.

use jiff::tz::TimeZone;
use serde_json::Value;
use toml_edit::{Table, value};

use super::Plan;
use super::source::{HermesProfile, items};
use crate::base::text::truncate_end;
use crate::base::time::Timestamp;
use crate::config::{
    BotId, MAX_ROUTINE_PROMPT_CHARS, MAX_ROUTINES, RoutineSpec, Schedule, TRIO, files,
};

const MAX_SHOWN_NAME_CHARS: usize = 80;
/// JSON pointers to the settings of a job that a routine does not have.
const UNSUPPORTED_SETTINGS: [&str; 5] = [
    "/model",
    "/context_from",
    "/enabled_toolsets",
    "/workdir",
    "/repeat/times",
];

pub fn import(plan: &mut Plan, bot: &HermesProfile, all_bots: &[HermesProfile]) {
    let file = bot.read_data(plan, "cron/jobs.json");
    let jobs = if file.is_array() {
        &file
    } else {
        &file["jobs"]
    };
    for job in items(jobs) {
        let name = job["name"]
            .as_str()
            .or(job["id"].as_str())
            .unwrap_or("unnamed");
        let description = format!("routine `{}`", truncate_end(name, MAX_SHOWN_NAME_CHARS));
        let result = parse_job(job, bot, all_bots).and_then(|routine| add_routine(plan, &routine));
        match result {
            Ok(()) => report_unsupported_settings(plan, bot, job, &description),
            Err(reason) => plan.skip(&bot.name, description, reason),
        }
    }
}

fn report_unsupported_settings(
    plan: &mut Plan,
    bot: &HermesProfile,
    job: &Value,
    description: &str,
) {
    let runs_once = job["schedule"]["kind"] == "once";
    for pointer in UNSUPPORTED_SETTINGS {
        if runs_once && pointer == "/repeat/times" {
            continue;
        }
        if job.pointer(pointer).is_some_and(is_set) {
            let key = pointer.trim_start_matches('/').replace('/', ".");
            let what = format!("`{key}` of {description}");
            plan.skip(&bot.name, what, "a routine here has no such setting");
        }
    }
}

fn is_set(setting: &Value) -> bool {
    !setting.is_null()
        && *setting != false
        && *setting != ""
        && setting.as_array().is_none_or(|list| !list.is_empty())
}

/// The error says why the job is skipped.
fn parse_job(
    job: &Value,
    owner: &HermesProfile,
    all_bots: &[HermesProfile],
) -> Result<RoutineSpec, String> {
    if is_set(&job["script"]) || is_set(&job["no_agent"]) {
        return Err("it runs a script; write a routine whose prompt has the bot run it".into());
    }
    let schedule = parse_schedule(&job["schedule"])?;

    // A job's name may begin with the bot that runs it.
    let mut bot = BotId::new(&owner.name);
    let mut title = job["name"].as_str().unwrap_or_default();
    if let Some((named_bot, rest)) = RoutineSpec::split_name(title) {
        title = rest;
        let named_bot = BotId::new(named_bot);
        let is_imported = all_bots
            .iter()
            .any(|other| other.name == named_bot.as_str());
        if is_imported || TRIO.contains(&named_bot.as_str()) {
            bot = named_bot;
        }
    }

    let prompt = job["prompt"].as_str().unwrap_or_default();
    let mut prompt = prompt.replace("[SILENT]", "(pass)");
    for skill in items(&job["skills"]).iter().filter_map(Value::as_str) {
        prompt += &format!("\nUse the skill `{skill}`.");
    }

    // In `fleet.toml`, `${` would name a variable.
    let title = title.replace("${", "$ {");
    let prompt = prompt.replace("${", "$ {");
    RoutineSpec::new(bot, &title, schedule, &prompt).ok_or(format!(
        "a prompt has 1 to {MAX_ROUTINE_PROMPT_CHARS} characters"
    ))
}

fn parse_schedule(given: &Value) -> Result<Schedule, String> {
    // The stored kind decides, since in Hermes a bare "30m" has meant both once and repeatedly.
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

    let next_run = schedule.next(Timestamp::now(), Timestamp::now(), &TimeZone::system());
    if next_run.is_none() {
        return Err("its time has passed".into());
    }
    Ok(schedule)
}

fn add_routine(plan: &mut Plan, routine: &RoutineSpec) -> Result<(), String> {
    let fleet = plan.fleet();
    let description = format!("fleet.toml: routine `{}`, paused", routine.name());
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
    let has_same_name = |table: &&Value| {
        BotId::new(&plan.expand(&table["bot"])) == routine.bot
            && plan.expand(&table["title"]) == routine.title
    };
    if let Some(table) = existing.iter().find(has_same_name) {
        if table["schedule"] != routine.schedule.to_string() || table["prompt"] != routine.prompt {
            return Err("this bot has another routine with that title; rename one".into());
        }
        plan.note_existing(description, true);
        return Ok(());
    }

    if existing.len() >= MAX_ROUTINES {
        return Err(format!("fleet.toml takes {MAX_ROUTINES} routines"));
    }
    // Half of the size limit is left for escapes, and for the rest of the import.
    let new_size = plan.draft.fleet.to_string().len() + routine.prompt.len();
    if new_size as u64 > files::MAX_TEXT_FILE_BYTES / 2 {
        return Err("fleet.toml would grow too large; add it with /routine".into());
    }

    let mut table = Table::new();
    table["bot"] = value(routine.bot.as_str());
    table["title"] = value(&routine.title);
    table["schedule"] = value(routine.schedule.to_string());
    table["prompt"] = value(&routine.prompt);
    table["paused"] = value(true);
    plan.append_table("routines", table);
    plan.note_added(description);
    plan.warn(
        "Routines arrive paused. Send /routine resume <number> in the chat that each should \
         report to.",
    );
    Ok(())
}
