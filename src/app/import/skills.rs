//! Skills, copied folder by folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use super::Plan;
use super::plan::Content;
use super::source::{Bot, entries};
use crate::config::files;

/// Leaves room for the home's own within a bot's 200.
const MAX_SKILLS: usize = 150;
const MAX_FOLDERS: usize = 10_000;
const DEEPEST: usize = 4;
const MAX_ENTRIES: usize = 2000;
const MAX_BYTES: u64 = 20 << 20;
const MAIN: &str = "SKILL.md";

pub fn import(plan: &mut Plan, bot: &Bot) {
    let manifest = bot.read(plan, "skills/.bundled_manifest");
    let bundled: Vec<_> = manifest
        .lines()
        .filter_map(|line| line.split(':').next())
        .collect();
    let disabled = bot.config["skills"]["disabled"]
        .as_array()
        .into_iter()
        .flatten();
    let disabled: Vec<_> = disabled.filter_map(|name| name.as_str()).collect();
    let (mut taken, mut stock) = (BTreeSet::new(), Vec::new());
    for (name, folder) in find(plan, bot) {
        let what = format!("skill {name}");
        let text = match files::read_prose(&folder.join(MAIN)) {
            Ok(text) => text,
            Err(error) => {
                plan.skip(&bot.name, what, error);
                continue;
            }
        };
        // Hermes lists a skill by the name in its front matter.
        let declared = text
            .lines()
            .find_map(|line| Some(line.strip_prefix("name:")?.trim().trim_matches(['"', '\''])));
        let is_in = |list: &[&str]| list.contains(&declared.unwrap_or(&name));
        let target = bot.target.join("skills").join(&name);
        if is_in(&bundled) {
            stock.push(name);
        } else if is_in(&disabled) {
            plan.skip(&bot.name, what, "it is disabled in Hermes");
        } else if taken.len() == MAX_SKILLS {
            plan.skip(
                &bot.name,
                what,
                format!("an import takes {MAX_SKILLS} skills for a bot"),
            );
        } else if !taken.insert(name) {
            plan.skip(
                &bot.name,
                folder.display(),
                "another skill's folder has this name; rename one",
            );
        } else if target.join(MAIN).exists() {
            plan.found(
                plan.shown(&target),
                files::read_prose(&target.join(MAIN)).is_ok_and(|old| old == text),
            );
        } else if let Err(why) = copy(plan, bot, &folder, &target) {
            plan.skip(&bot.name, what, why);
        }
    }
    if !stock.is_empty() {
        let why = "they are written for its tools; copy the folder of any that you changed";
        plan.skip(
            &bot.name,
            format!("skills that came with Hermes ({})", stock.join(", ")),
            why,
        );
    }
}

/// The folders with a `SKILL.md`, through any categories. People link skills in, so links are
/// followed here.
fn find(plan: &mut Plan, bot: &Bot) -> Vec<(String, PathBuf)> {
    let (mut found, mut categories) = (Vec::new(), vec![bot.folder.join("skills")]);
    for _ in 0..DEEPEST {
        let within = categories
            .iter()
            .flat_map(|category| entries(category))
            .filter(|(_, path)| path.is_dir());
        let (skills, others): (Vec<_>, Vec<_>) = within
            .take(MAX_FOLDERS)
            .partition(|(_, folder)| folder.join(MAIN).is_file());
        found.extend(skills);
        categories = others.into_iter().map(|(_, folder)| folder).collect();
    }
    if !categories.is_empty() {
        plan.skip(
            &bot.name,
            format!("skills over {DEEPEST} folders deep"),
            "move them up",
        );
    }
    found
}

fn copy(plan: &mut Plan, bot: &Bot, folder: &Path, target: &Path) -> Result<(), String> {
    let (mut names, mut left_out, mut bytes) = (Vec::new(), Vec::new(), 0);
    let is_hidden = |name: &Path| {
        name.iter()
            .any(|part| part.as_encoded_bytes().starts_with(b"."))
    };
    let mut walk = WalkBuilder::new(folder);
    walk.standard_filters(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|entry| entry.file_name() != ".git");
    for (count, entry) in walk.build().skip(1).enumerate() {
        let entry = entry.map_err(|error| format!("{error}; check its permissions"))?;
        let about = entry
            .metadata()
            .map_err(|error| format!("{error}; check its permissions"))?;
        let name = entry
            .path()
            .strip_prefix(folder)
            .unwrap_or(entry.path())
            .to_owned();
        if about.is_file() && !is_hidden(&name) {
            bytes += about.len();
            names.push(name);
        } else if !about.is_dir() {
            left_out.push(name.display().to_string());
        }
        if count >= MAX_ENTRIES || bytes > MAX_BYTES {
            return Err(format!(
                "it has over {MAX_ENTRIES} files or 20 MiB; copy what it needs yourself"
            ));
        }
    }
    if !names.iter().any(|name| name == MAIN) {
        return Err(format!("its {MAIN} is a link; copy the skill yourself"));
    }
    if !left_out.is_empty() {
        let why = "bots can read a skill's folder, and links and hidden files may lead to secrets";
        plan.skip(
            &bot.name,
            format!("{} in {}", left_out.join(", "), folder.display()),
            why,
        );
    }
    // Last, so that an import which was cut short is finished by the next one.
    names.sort_by_key(|name| name == MAIN);
    plan.added(format!("{}/", plan.shown(target)));
    for name in names {
        match target.join(&name) {
            file if file.symlink_metadata().is_ok() => {
                plan.found(
                    plan.shown(&file),
                    std::fs::read(&file).ok() == std::fs::read(folder.join(name)).ok(),
                );
            }
            file => plan.files.push((file, Content::CopyOf(folder.join(name)))),
        }
    }
    Ok(())
}
