//! Finds a bot's skills, which are folders with a `SKILL.md`. Only the name and the description are
//! kept; a bot reads the rest on demand.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::Error;
use super::files::{self, PLAYBOOKS};
use super::source::collapse_whitespace;
use crate::base::text::truncate_end;

pub const MAX_SKILLS: usize = 200;
const MAX_NAME_CHARS: usize = 64;
/// Twice what the Agent Skills specification allows.
const MAX_DESCRIPTION_CHARS: usize = 2048;
const MAX_DEPTH: usize = 8;
const MAX_FOLDERS: usize = 10_000;
/// A skill's scripts may have these, with other people's skills in them.
const PACKAGE_FOLDERS: [&str; 3] = ["node_modules", "venv", "__pycache__"];
const SKILL_FILE: &str = "SKILL.md";

/// Instructions for one kind of job, which a bot reads when it needs them.
#[derive(Debug)]
pub struct Skill {
    pub name: String,
    /// One line.
    pub description: String,
    pub content: SkillContent,
}

/// Where the text of a skill is.
#[derive(Debug)]
pub enum SkillContent {
    BuiltIn(&'static str),
    Folder(PathBuf),
}

impl Skill {
    pub fn folder(&self) -> Option<&PathBuf> {
        match &self.content {
            SkillContent::Folder(folder) => Some(folder),
            SkillContent::BuiltIn(_) => None,
        }
    }
}

/// The built-in skills and those in `roots`. A later root overrides an earlier one. Also returns
/// why any were left out, which does not keep the others from working.
pub(super) fn load(roots: &[PathBuf]) -> (Vec<Skill>, Vec<Error>) {
    let mut skills = BTreeMap::new();
    for skill in built_in_skills() {
        skills.insert(skill.name.clone(), skill);
    }
    let mut problems = Vec::new();
    for root in roots {
        let mut names = HashSet::new();
        for folder in skill_folders(root, &mut problems) {
            let file = folder.join(SKILL_FILE);
            let skill = match files::read_prose(&file) {
                Ok(text) => parse(&text, folder),
                Err(error) => {
                    problems.push(error);
                    continue;
                }
            };
            if !names.insert(skill.name.clone()) {
                let problem = format!("another skill is called {} too; rename one", skill.name);
                problems.push(Error::of_file(&file, problem));
            } else if skills.len() >= MAX_SKILLS && !skills.contains_key(&skill.name) {
                let problem = format!("a bot may have {MAX_SKILLS} skills; remove some");
                problems.push(Error::of_file(&file, problem));
            } else {
                skills.insert(skill.name.clone(), skill);
            }
        }
    }
    (skills.into_values().collect(), problems)
}

fn built_in_skills() -> Vec<Skill> {
    let Some(root) = PLAYBOOKS.get_dir("skills") else {
        return Vec::new();
    };
    let mut skills = Vec::new();
    for folder in root.dirs() {
        if let Some(file) = PLAYBOOKS.get_file(folder.path().join(SKILL_FILE))
            && let Some(text) = file.contents_utf8()
        {
            skills.push(Skill {
                content: SkillContent::BuiltIn(text),
                ..parse(text, folder.path().into())
            });
        }
    }
    skills
}

/// The folders below `root` that have a `SKILL.md`, the nearest first. People link skills in, so
/// links are followed, each once.
fn skill_folders(root: &Path, problems: &mut Vec<Error>) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut visited = HashSet::new();
    let mut waiting = VecDeque::from([(root.to_owned(), 0)]);
    while let Some((parent, depth)) = waiting.pop_front() {
        for folder in subfolders(&parent) {
            if depth == MAX_DEPTH || visited.len() == MAX_FOLDERS {
                let problem = format!(
                    "skills are looked for {MAX_DEPTH} folders deep and in {MAX_FOLDERS} folders, \
                     so not in here; move them up"
                );
                problems.push(Error::of_file(&parent, problem));
                return found;
            }
            if !visited.insert(folder.clone()) {
                continue;
            }
            if folder.join(SKILL_FILE).symlink_metadata().is_ok() {
                found.push(folder.clone());
            }
            waiting.push_back((folder, depth + 1));
        }
    }
    found
}

fn subfolders(root: &Path) -> Vec<PathBuf> {
    let mut folders: Vec<_> = files::list_folder(root)
        .into_iter()
        .filter(|path| !files::is_hidden(path))
        .filter(|path| !PACKAGE_FOLDERS.contains(&files::name_of(path).as_str()))
        .filter_map(|path| path.canonicalize().ok())
        .filter(|path| path.is_dir())
        .collect();
    folders.sort();
    folders
}

/// Without front matter, the folder's name is the name and the first line is the description.
fn parse(text: &str, folder: PathBuf) -> Skill {
    let (front_matter, body) = text
        .strip_prefix("---")
        .and_then(|rest| rest.split_once("\n---"))
        .unwrap_or(("", text));
    let fields: Map<String, Value> = serde_saphyr::from_str(front_matter).unwrap_or_default();
    let field = |key: &str| {
        yaml_field(&fields, key)
            .or_else(|| lenient_field(front_matter, key))
            .filter(|text| !text.trim().is_empty())
    };

    let name = field("name").unwrap_or_else(|| files::name_of(&folder));
    let description = field("description").unwrap_or_else(|| first_line(body).into());
    Skill {
        name: truncate_end(&collapse_whitespace(&name), MAX_NAME_CHARS),
        description: truncate_end(&collapse_whitespace(&description), MAX_DESCRIPTION_CHARS),
        content: SkillContent::Folder(folder),
    }
}

fn first_line(markdown: &str) -> &str {
    markdown
        .lines()
        .map(|line| line.trim_start_matches('#').trim())
        .find(|line| !line.is_empty())
        .unwrap_or_default()
}

fn yaml_field(fields: &Map<String, Value>, key: &str) -> Option<String> {
    let (_, value) = fields
        .iter()
        .find(|(name, _)| name.trim().eq_ignore_ascii_case(key))?;
    value.as_str().map(String::from)
}

/// Reads a field of front matter that is not valid YAML, as with a colon in an unquoted
/// description, or a full-width one after a key.
fn lenient_field(front_matter: &str, key: &str) -> Option<String> {
    let indent = |line: &str| line.chars().take_while(|c| c.is_whitespace()).count();
    let mut lines = front_matter
        .lines()
        .filter(|line| !line.trim().is_empty())
        .peekable();
    let top_indent = indent(lines.peek()?);
    let first = lines.find_map(|line| {
        let (name, value) = line.split_once([':', '：'])?;
        let is_the_field = indent(line) <= top_indent && name.trim().eq_ignore_ascii_case(key);
        is_the_field.then_some(value.trim())
    })?;

    let mut text = String::new();
    // A header such as `>` or `|-` only says that the value follows on the next lines.
    let is_block_header = first.chars().all(|c| ">|+-".contains(c));
    if !is_block_header {
        text.push_str(first);
    }
    for line in lines.take_while(|line| indent(line) > top_indent) {
        text.push(' ');
        text.push_str(line);
    }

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
            } = parse(text, "skills/folder".into());
            assert_eq!(format!("{name}: {description}"), expected);
        }
    }
}
