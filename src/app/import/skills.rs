//! Imports a profile's skills. Each is a folder with a `SKILL.md`, and is copied whole.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use super::Plan;
use super::plan::FileContent;
use super::source::{HermesProfile, items, list_folder};
use crate::config::files;

/// A bot may have 200 skills, and this leaves room for the home's own.
const MAX_SKILLS: usize = 150;
const MAX_FOLDERS: usize = 10_000;
const MAX_DEPTH: usize = 8;
const MAX_SKILL_FILES: usize = 2000;
const MAX_SKILL_BYTES: u64 = 20 << 20;
const SKILL_FILE: &str = "SKILL.md";

pub fn import(plan: &mut Plan, bot: &HermesProfile) {
    let manifest = bot.read_text(plan, "skills/.bundled_manifest");
    let bundled: Vec<_> = manifest
        .lines()
        .filter_map(|line| line.split(':').next())
        .collect();
    let disabled: Vec<_> = items(&bot.config["skills"]["disabled"])
        .iter()
        .filter_map(|name| name.as_str())
        .collect();

    let mut imported = BTreeSet::new();
    let mut skipped_bundled = Vec::new();
    for (name, folder) in find_skills(plan, bot) {
        let what = format!("skill {name}");
        let text = match files::read_prose(&folder.join(SKILL_FILE)) {
            Ok(text) => text,
            Err(error) => {
                plan.skip(&bot.name, what, error);
                continue;
            }
        };

        // Hermes lists a skill by the name in its front matter.
        let listed_name = declared_name(&text).unwrap_or(&name);
        if bundled.contains(&listed_name) {
            skipped_bundled.push(name);
        } else if disabled.contains(&listed_name) {
            plan.skip(&bot.name, what, "it is disabled in Hermes");
        } else if imported.len() == MAX_SKILLS {
            let reason = format!("an import takes {MAX_SKILLS} skills for a bot");
            plan.skip(&bot.name, what, reason);
        } else if imported.contains(&name) {
            let reason = "another skill's folder has this name; rename one";
            plan.skip(&bot.name, folder.display(), reason);
        } else {
            let target = bot.target.join("skills").join(&name);
            imported.insert(name);
            if let Err(reason) = add_skill(plan, bot, &folder, &target, &text) {
                plan.skip(&bot.name, what, reason);
            }
        }
    }

    if !skipped_bundled.is_empty() {
        let what = format!(
            "skills that came with Hermes ({})",
            skipped_bundled.join(", ")
        );
        let reason = "they are written for its tools; copy the folder of any that you changed";
        plan.skip(&bot.name, what, reason);
    }
}

fn declared_name(skill_text: &str) -> Option<&str> {
    let name = skill_text
        .lines()
        .find_map(|line| line.strip_prefix("name:"))?;
    Some(name.trim().trim_matches(['"', '\'']))
}

/// Returns the name and path of each folder with a `SKILL.md`. Other folders are categories, and
/// are searched in turn. People link skills in, so links are followed here.
fn find_skills(plan: &mut Plan, bot: &HermesProfile) -> Vec<(String, PathBuf)> {
    let mut skills = Vec::new();
    let mut categories = vec![bot.folder.join("skills")];
    for _ in 0..MAX_DEPTH {
        let folders = std::mem::take(&mut categories)
            .into_iter()
            .flat_map(|category| list_folder(&category))
            .filter(|(_, path)| path.is_dir())
            .take(MAX_FOLDERS);
        for (name, folder) in folders {
            if folder.join(SKILL_FILE).is_file() {
                skills.push((name, folder));
            } else {
                categories.push(folder);
            }
        }
    }
    if !categories.is_empty() {
        let what = format!("skills over {MAX_DEPTH} folders deep");
        plan.skip(&bot.name, what, "move them up");
    }
    skills
}

/// Plans to copy `folder`, whose `SKILL.md` is `text`, unless `target` is a skill already. The
/// error says why the skill is skipped.
fn add_skill(
    plan: &mut Plan,
    bot: &HermesProfile,
    folder: &Path,
    target: &Path,
    text: &str,
) -> Result<(), String> {
    let existing_skill = target.join(SKILL_FILE);
    if existing_skill.exists() {
        let is_same = files::read_prose(&existing_skill).is_ok_and(|existing| existing == text);
        plan.note_existing(plan.display_path(target), is_same);
        return Ok(());
    }

    let SkillFiles {
        mut copied,
        left_out,
    } = list_skill_files(folder)?;
    if !copied.iter().any(|name| name == SKILL_FILE) {
        return Err(format!(
            "its {SKILL_FILE} is a link; copy the skill yourself"
        ));
    }
    if !left_out.is_empty() {
        let what = format!("{} in {}", left_out.join(", "), folder.display());
        let reason =
            "bots can read a skill's folder, and links and hidden files may lead to secrets";
        plan.skip(&bot.name, what, reason);
    }

    // `SKILL.md` is written last, so that an import which was cut short is finished by the next.
    copied.sort_by_key(|name| name == SKILL_FILE);
    plan.note_added(format!("{}/", plan.display_path(target)));
    for name in copied {
        let source = folder.join(&name);
        let file = target.join(&name);
        if file.symlink_metadata().is_ok() {
            let is_same = std::fs::read(&file).ok() == std::fs::read(source).ok();
            plan.note_existing(plan.display_path(&file), is_same);
        } else {
            plan.files.push((file, FileContent::CopyOf(source)));
        }
    }
    Ok(())
}

/// What a skill's folder holds, by paths relative to it.
#[derive(Default)]
struct SkillFiles {
    copied: Vec<PathBuf>,
    /// Hidden files, and all that is not a regular file, such as links.
    left_out: Vec<String>,
}

fn list_skill_files(folder: &Path) -> Result<SkillFiles, String> {
    let mut walk = WalkBuilder::new(folder);
    walk.standard_filters(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|entry| entry.file_name() != ".git");
    let unreadable = |error: ignore::Error| format!("{error}; check its permissions");

    let mut files = SkillFiles::default();
    let mut total_bytes = 0;
    // The first entry is the folder itself.
    for (index, entry) in walk.build().skip(1).enumerate() {
        let entry = entry.map_err(unreadable)?;
        let metadata = entry.metadata().map_err(unreadable)?;
        let name = entry.path().strip_prefix(folder).unwrap_or(entry.path());
        if metadata.is_file() && !is_hidden(name) {
            total_bytes += metadata.len();
            files.copied.push(name.to_owned());
        } else if !metadata.is_dir() {
            files.left_out.push(name.display().to_string());
        }
        if index >= MAX_SKILL_FILES || total_bytes > MAX_SKILL_BYTES {
            return Err(format!(
                "it has over {MAX_SKILL_FILES} files or 20 MiB; copy what it needs yourself"
            ));
        }
    }
    Ok(files)
}

fn is_hidden(path: &Path) -> bool {
    path.iter()
        .any(|part| part.as_encoded_bytes().starts_with(b"."))
}
