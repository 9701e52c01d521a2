//! A bot's `profile.toml`, `SOUL.md`, `MEMORY.md` and `USER.md`.

use toml_edit::{DocumentMut, value};

use super::Plan;
use super::source::Bot;
use crate::base::random::fingerprint;
use crate::base::text::head;

/// Of the SOUL that Hermes 0.19 gives every new profile.
const STOCK_SOUL: &str = "2765a846e1bb371d";
/// Hermes adds this section itself, about commands that do not exist here.
const MESSAGING: &str = "## Messaging other agents";
const LONGEST_DESCRIPTION: usize = 300;
const LONGEST_TITLE: usize = 60;

pub fn import(plan: &mut Plan, bot: &Bot, model: Option<String>) {
    let about = bot.data(plan, "profile.yaml");
    let card = &about["ui_meta"]["hermes-bots"];
    let line = |places: [&serde_json::Value; 2], most| {
        places.iter().find_map(|it| one_line(it.as_str()?, most))
    };
    let title = line([&card["title"], &about["display_name"]], LONGEST_TITLE);
    let description = line(
        [&about["description"], &card["description"]],
        LONGEST_DESCRIPTION,
    )
    .or_else(|| {
        (!bot.is_built_in()).then(|| format!("The {} profile from Hermes Agent", bot.name))
    });

    let soul = without_messaging(&bot.read(plan, "SOUL.md"));
    if !is_stock(&soul) {
        plan.add_text(bot, "SOUL.md", &soul);
    } else {
        if !soul.is_empty() {
            plan.skip(&bot.name, "SOUL.md", "it is the text that Hermes came with");
        }
        if let Some(description) = description.as_ref().filter(|_| !bot.is_built_in()) {
            plan.add_text(
                bot,
                "SOUL.md",
                &format!(
                    "You are {}. {description}",
                    title.as_ref().unwrap_or(&bot.name)
                ),
            );
        }
    }

    let given = [
        ("description", description),
        ("title", title),
        ("model", model.filter(|name| name != "default")),
    ];
    let mut settings = DocumentMut::new();
    settings.extend(
        given
            .into_iter()
            .filter_map(|(key, text)| Some((key, value(text?)))),
    );
    if !settings.is_empty() {
        plan.add_text(bot, "profile.toml", &settings.to_string());
    }

    for name in ["MEMORY.md", "USER.md"] {
        let notes = entries(&bot.read(plan, &format!("memories/{name}")));
        if !notes.is_empty() {
            plan.add_text(bot, name, &notes);
        }
    }
}

/// In `profile.toml`, `${` would name a variable.
fn one_line(text: &str, most: usize) -> Option<String> {
    let line = text
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .replace("${", "$ {");
    (!line.is_empty()).then(|| head(&line, most))
}

fn without_messaging(soul: &str) -> String {
    let mut inside = false;
    let kept = soul.lines().filter(|line| {
        if line.starts_with("# ") || line.starts_with("## ") {
            inside = line.trim_end() == MESSAGING;
        }
        !inside
    });
    kept.collect::<Vec<_>>().join("\n").trim().into()
}

/// Older releases left a heading and a comment for people to write under.
fn is_stock(soul: &str) -> bool {
    let rest = soul.trim_start_matches("# Hermes Agent Persona").trim();
    let is_comment = rest.starts_with("<!--")
        && rest
            .split_once("-->")
            .is_some_and(|(_, after)| after.is_empty());
    rest.is_empty() || is_comment || fingerprint(soul) == STOCK_SOUL
}

/// Hermes puts a line with `§` between entries.
fn entries(memory: &str) -> String {
    let lines: Vec<_> = memory.lines().collect();
    let entries = lines
        .split(|line| line.trim() == "§")
        .map(|entry| entry.join("\n  "));
    entries
        .filter(|entry| !entry.trim().is_empty())
        .map(|entry| format!("- {}\n", entry.trim()))
        .collect()
}
