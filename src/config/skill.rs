//! Skills: folders with a `SKILL.md`. Only its name and description are kept; a bot reads the rest on demand.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{Error, files};
use crate::base::text::head;

const MOST_SKILLS: usize = 200;
const LONGEST_NAME: usize = 64;
const LONGEST_DESCRIPTION: usize = 200;

#[derive(Debug)]
pub struct Skill {
    pub name: String,
    /// One line.
    pub description: String,
    pub content: Content,
}

#[derive(Debug)]
pub enum Content {
    BuiltIn(&'static str),
    Folder(PathBuf),
}

impl Skill {
    pub fn folder(&self) -> Option<&PathBuf> {
        if let Content::Folder(folder) = &self.content { Some(folder) } else { None }
    }
}

#[derive(Default, Deserialize)]
struct FrontMatter {
    name: Option<String>,
    description: Option<String>,
}

/// The built-in skills and those in `roots`, directly or within a category's folder. A later root overrides an earlier one.
pub(super) fn load(roots: &[PathBuf]) -> Result<Vec<Skill>, Error> {
    let built_in = files::PLAYBOOKS.get_dir("skills").into_iter().flat_map(|skills| skills.dirs());
    let built_in = built_in.filter_map(|skill| {
        let text = files::PLAYBOOKS.get_file(skill.path().join("SKILL.md"))?.contents_utf8()?;
        Some(Skill { content: Content::BuiltIn(text), ..describe(text, skill.path().into()) })
    });
    let mut skills: BTreeMap<_, _> = built_in.map(|skill| (skill.name.clone(), skill)).collect();
    for root in roots {
        let is_skill = |folder: &Path| folder.join("SKILL.md").is_file();
        let candidates = folders(root)
            .into_iter()
            .flat_map(|folder| if is_skill(&folder) { vec![folder] } else { folders(&folder) });
        for folder in candidates.filter(|folder| is_skill(folder)) {
            let skill = describe(&files::read_prose(&folder.join("SKILL.md"))?, folder);
            skills.insert(skill.name.clone(), skill);
        }
        if skills.len() > MOST_SKILLS {
            return Err(Error::new(root, "", format!("a bot may have {MOST_SKILLS} skills; remove some")));
        }
    }
    Ok(skills.into_values().collect())
}

fn folders(root: &Path) -> Vec<PathBuf> {
    let visible = std::fs::read_dir(root)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    let mut folders: Vec<_> =
        visible.filter_map(|entry| entry.path().canonicalize().ok()).filter(|path| path.is_dir()).collect();
    folders.sort();
    folders
}

fn describe(text: &str, folder: PathBuf) -> Skill {
    let (yaml, body) = text.strip_prefix("---").and_then(|rest| rest.split_once("\n---")).unwrap_or(("", text));
    // Many published skills have a colon in an unquoted description, which is not YAML.
    let line = |key: &str| yaml.lines().find_map(|line| Some(line.strip_prefix(key)?.trim().to_owned()));
    let front = serde_saphyr::from_str(yaml)
        .unwrap_or_else(|_| FrontMatter { name: line("name:"), description: line("description:") });
    let one_line = |text: &str, most| head(&text.split_whitespace().collect::<Vec<_>>().join(" "), most);
    let first_words = body.lines().map(|line| line.trim_start_matches('#').trim()).find(|line| !line.is_empty());
    let name = front
        .name
        .filter(|name| !name.trim().is_empty())
        .unwrap_or_else(|| folder.file_name().unwrap_or_default().to_string_lossy().into_owned());
    let description = one_line(front.description.as_deref().or(first_words).unwrap_or_default(), LONGEST_DESCRIPTION);
    Skill { name: one_line(&name, LONGEST_NAME), description, content: Content::Folder(folder) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skills_are_read_as_they_are_published() {
        let cases = [
            ("---\nname: deploy\ndescription: >\n  Ships\n  it\nmetadata: {a: 1}\n---\nBody", "deploy: Ships it"),
            ("---\nname: deploy\ndescription: Use when: shipping\n---\nBody", "deploy: Use when: shipping"),
            ("# 发布流程\nSteps", "folder: 发布流程"),
        ];
        for (text, expected) in cases {
            let Skill { name, description, .. } = describe(text, "skills/folder".into());
            assert_eq!(format!("{name}: {description}"), expected);
        }
    }
}
