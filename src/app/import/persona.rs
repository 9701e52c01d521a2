//! Imports who a bot is: its `profile.toml`, `SOUL.md`, `MEMORY.md` and `USER.md`.

use serde_json::Value;
use toml_edit::{DocumentMut, value};

use super::Plan;
use super::source::HermesProfile;
use crate::base::random::fingerprint;
use crate::base::text::truncate_end;

/// The fingerprint of the SOUL that Hermes 0.19 gives every new profile.
const STOCK_SOUL_FINGERPRINT: &str = "2765a846e1bb371d";
/// Hermes adds this section itself, about commands that do not exist here.
const MESSAGING_HEADING: &str = "## Messaging other agents";
const MAX_DESCRIPTION_CHARS: usize = 300;
const MAX_TITLE_CHARS: usize = 60;

pub fn import(plan: &mut Plan, bot: &HermesProfile, model: Option<String>) {
    let profile = bot.read_data(plan, "profile.yaml");
    let card = &profile["ui_meta"]["hermes-bots"];
    let title = one_line(&card["title"], MAX_TITLE_CHARS)
        .or_else(|| one_line(&profile["display_name"], MAX_TITLE_CHARS));
    let mut description = one_line(&profile["description"], MAX_DESCRIPTION_CHARS)
        .or_else(|| one_line(&card["description"], MAX_DESCRIPTION_CHARS));
    if description.is_none() && !bot.is_built_in() {
        description = Some(format!("The {} profile from Hermes Agent", bot.name));
    }

    import_soul(plan, bot, title.as_deref(), description.as_deref());

    let mut settings = DocumentMut::new();
    for (key, text) in [
        ("description", description),
        ("title", title),
        ("model", model.filter(|name| name != "default")),
    ] {
        if let Some(text) = text {
            settings[key] = value(text);
        }
    }
    if !settings.is_empty() {
        plan.add_text(bot.target.join("profile.toml"), &settings.to_string());
    }

    for name in ["MEMORY.md", "USER.md"] {
        let memory = bot.read_text(plan, &format!("memories/{name}"));
        let notes = to_markdown_list(&memory);
        if !notes.is_empty() {
            plan.add_text(bot.target.join(name), &notes);
        }
    }
}

fn import_soul(
    plan: &mut Plan,
    bot: &HermesProfile,
    title: Option<&str>,
    description: Option<&str>,
) {
    let soul = remove_messaging_section(&bot.read_text(plan, "SOUL.md"));
    if !is_stock_soul(&soul) {
        plan.add_text(bot.target.join("SOUL.md"), &soul);
        return;
    }
    if !soul.is_empty() {
        plan.skip(&bot.name, "SOUL.md", "it is the text that Hermes came with");
    }
    // A built-in bot has a SOUL already. Any other gets a minimal one.
    if !bot.is_built_in()
        && let Some(description) = description
    {
        let title = title.unwrap_or(&bot.name);
        plan.add_text(
            bot.target.join("SOUL.md"),
            &format!("You are {title}. {description}"),
        );
    }
}

/// Returns a string setting as one short line, or `None` if it is missing or blank.
fn one_line(setting: &Value, max_chars: usize) -> Option<String> {
    let words: Vec<_> = setting.as_str()?.split_whitespace().collect();
    if words.is_empty() {
        return None;
    }
    // In `profile.toml`, `${` would name a variable.
    let line = words.join(" ").replace("${", "$ {");
    Some(truncate_end(&line, max_chars))
}

fn remove_messaging_section(soul: &str) -> String {
    let mut kept = Vec::new();
    let mut is_in_section = false;
    for line in soul.lines() {
        if line.starts_with("# ") || line.starts_with("## ") {
            is_in_section = line.trim_end() == MESSAGING_HEADING;
        }
        if !is_in_section {
            kept.push(line);
        }
    }
    kept.join("\n").trim().into()
}

/// Whether nobody has written anything in this SOUL.
fn is_stock_soul(soul: &str) -> bool {
    // Older versions of Hermes left a heading and a comment for people to write under.
    let body = soul.trim_start_matches("# Hermes Agent Persona").trim();
    let is_one_comment = body.starts_with("<!--")
        && body
            .split_once("-->")
            .is_some_and(|(_, after)| after.is_empty());
    body.is_empty() || is_one_comment || fingerprint(soul) == STOCK_SOUL_FINGERPRINT
}

/// Converts a memory file, in which Hermes puts a line with `§` between entries.
fn to_markdown_list(memory: &str) -> String {
    let lines: Vec<_> = memory.lines().collect();
    lines
        .split(|line| line.trim() == "§")
        .map(|entry| entry.join("\n  "))
        .filter(|entry| !entry.trim().is_empty())
        .map(|entry| format!("- {}\n", entry.trim()))
        .collect()
}
