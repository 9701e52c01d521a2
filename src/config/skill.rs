//! Skills: folders with a `SKILL.md`. Only its name and description are kept; a bot reads the rest
//! on demand.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::{Error, files};
use crate::base::text::head;

pub const MAX_SKILLS: usize = 200;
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
        if let Content::Folder(folder) = &self.content {
            Some(folder)
        } else {
            None
        }
    }
}

/// The built-in skills and those in `roots`, directly or within a category's folder. A later root
/// overrides an earlier one.
pub(super) fn load(roots: &[PathBuf]) -> Result<Vec<Skill>, Error> {
    let built_in = files::PLAYBOOKS
        .get_dir("skills")
        .into_iter()
        .flat_map(|skills| skills.dirs());
    let built_in = built_in.filter_map(|skill| {
        let text = files::PLAYBOOKS
            .get_file(skill.path().join("SKILL.md"))?
            .contents_utf8()?;
        Some(Skill {
            content: Content::BuiltIn(text),
            ..describe(text, skill.path().into())
        })
    });
    let mut skills: BTreeMap<_, _> = built_in.map(|skill| (skill.name.clone(), skill)).collect();
    for root in roots {
        let is_skill = |folder: &Path| folder.join("SKILL.md").is_file();
        let candidates = folders(root).into_iter().flat_map(|folder| {
            if is_skill(&folder) {
                vec![folder]
            } else {
                folders(&folder)
            }
        });
        for folder in candidates.filter(|folder| is_skill(folder)) {
            let skill = describe(&files::read_prose(&folder.join("SKILL.md"))?, folder);
            skills.insert(skill.name.clone(), skill);
        }
        if skills.len() > MAX_SKILLS {
            return Err(Error::new(
                root,
                "",
                format!("a bot may have {MAX_SKILLS} skills; remove some"),
            ));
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
    let mut folders: Vec<_> = visible
        .filter_map(|entry| entry.path().canonicalize().ok())
        .filter(|path| path.is_dir())
        .collect();
    folders.sort();
    folders
}

fn describe(text: &str, folder: PathBuf) -> Skill {
    let (yaml, body) = text
        .strip_prefix("---")
        .and_then(|rest| rest.split_once("\n---"))
        .unwrap_or(("", text));
    let fields: Map<String, Value> = serde_saphyr::from_str(yaml).unwrap_or_default();
    let field = |key: &str| {
        let parsed = fields
            .iter()
            .find(|(name, _)| name.trim().eq_ignore_ascii_case(key));
        let parsed = parsed.and_then(|(_, value)| value.as_str().map(String::from));
        parsed
            .or_else(|| typed(yaml, key))
            .filter(|text| !text.trim().is_empty())
    };
    let one_line =
        |text: &str, most| head(&text.split_whitespace().collect::<Vec<_>>().join(" "), most);
    let first_words = body
        .lines()
        .map(|line| line.trim_start_matches('#').trim())
        .find(|line| !line.is_empty());
    let name = field("name").unwrap_or_else(|| {
        folder
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    });
    let description = one_line(
        field("description")
            .as_deref()
            .or(first_words)
            .unwrap_or_default(),
        LONGEST_DESCRIPTION,
    );
    Skill {
        name: one_line(&name, LONGEST_NAME),
        description,
        content: Content::Folder(folder),
    }
}

/// A field of front matter that is not YAML, as with a colon in an unquoted description, or a
/// full-width one after a key.
fn typed(front: &str, key: &str) -> Option<String> {
    let indent = |line: &str| line.chars().take_while(|c| c.is_whitespace()).count();
    let mut lines = front
        .lines()
        .filter(|line| !line.trim().is_empty())
        .peekable();
    let top = indent(lines.peek()?);
    let first = lines.find_map(|line| {
        let (name, value) = line.split_once([':', '：'])?;
        (indent(line) <= top && name.trim().eq_ignore_ascii_case(key)).then_some(value.trim())
    })?;
    let first = if first.chars().all(|c| ">|+-".contains(c)) {
        ""
    } else {
        first
    };
    let text = lines
        .take_while(|line| indent(line) > top)
        .fold(first.to_owned(), |text, line| text + " " + line);
    let unquoted = ['"', '\'']
        .into_iter()
        .find_map(|quote| text.trim().strip_prefix(quote)?.strip_suffix(quote));
    Some(unquoted.unwrap_or(&text).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skills_are_read_as_they_are_published() {
        let cases = [
            (
                "---\nname: deploy\ndescription: >\n  Ships\n  it\nmetadata: {a: 1}\n---\nBody",
                "deploy: Ships it",
            ),
            (
                "---\nname: deploy\ndescription: Use when: shipping\n---\nBody",
                "deploy: Use when: shipping",
            ),
            (
                "---\nName: deploy\nDESCRIPTION: Ships it\n---\nBody",
                "deploy: Ships it",
            ),
            (
                "---\nname：deploy\ndescription：发布：上线\n---\nBody",
                "deploy: 发布：上线",
            ),
            (
                "---\nname: 'deploy'\nversion：1\ndescription: >\n  Ships\n  it\n---\nBody",
                "deploy: Ships it",
            ),
            ("---\nname: 2048\ndescription:\n---\nBody", "2048: Body"),
            ("# 发布流程\nSteps", "folder: 发布流程"),
        ];
        for (text, expected) in cases {
            let Skill {
                name, description, ..
            } = describe(text, "skills/folder".into());
            assert_eq!(format!("{name}: {description}"), expected);
        }
    }
}
