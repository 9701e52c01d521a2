//! `playbooks/workflows/`: what a task goes through. A task stores the one that it started with.

mod file;
mod soundness;
#[cfg(test)]
pub mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub use self::file::read as parse;
use super::files::{self, PLAYBOOKS};
use super::{Error, Models, choose};

pub type Workflows = BTreeMap<String, Workflow>;

/// What the gateway knows of a task, for `when` and `unless`.
pub const FACTS: [&str; 3] = ["trivial", "high_risk", "subtasks"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workflow {
    pub name: String,
    pub description: String,
    /// Words that a person may give with a task, and that then count as facts.
    pub options: Vec<String>,
    /// Never empty.
    pub stages: Vec<Stage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub name: String,
    pub when: Option<String>,
    pub unless: Option<String>,
    pub act: Act,
    pub on: BTreeMap<Outcome, Route>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Act {
    Turn(Turn),
    Verify,
    /// A question for a lead.
    Ask(String),
    /// Tasks of its own, which run side by side. With none listed, they are the work order's subtasks.
    Parallel(Vec<Branch>),
    Merge,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub role: String,
    pub form: Form,
    /// Added to the form's own instructions.
    pub prompt: Option<String>,
    pub model: Option<String>,
    /// If any are listed, the only paths that its work may change.
    pub writes: Vec<String>,
    /// Its result must name who is next.
    pub hand_off: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Branch {
    pub request: String,
    pub workflow: Option<String>,
    pub lane: Option<String>,
    /// Earlier branches that it waits for, counted from 1.
    #[serde(default)]
    pub after: Vec<usize>,
}

/// What a bot's stage ends in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    Order,
    Design,
    Work,
    Review,
    /// On a commit and its findings.
    Ruling,
    /// On anything else.
    Decision,
    Result,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    Objected,
    /// A task that was called trivial turned out not to be.
    Outgrown,
    Green,
    Red,
    Pass,
    Fail,
    /// The reviewer did not accept a rebuttal.
    Disputed,
    Accept,
    Rework,
    /// Rework, by whoever ruled.
    Fix,
    Allow,
    Deny,
    Conflict,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    Always(Target),
    /// The first target the first time, and so on. After the last, the task blocks.
    InTurn(Vec<Target>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Stage(usize),
    Done,
}

impl Route {
    pub fn targets(&self) -> &[Target] {
        match self {
            Self::Always(target) => std::slice::from_ref(target),
            Self::InTurn(targets) => targets,
        }
    }
}

impl Act {
    /// The one that means success comes first.
    pub fn outcomes(&self) -> &'static [Outcome] {
        use Outcome::*;
        match self {
            Self::Turn(turn) => match turn.form {
                Form::Order | Form::Design | Form::Result => &[Done],
                Form::Work => &[Done, Objected, Outgrown],
                Form::Review => &[Pass, Fail, Disputed],
                Form::Ruling => &[Accept, Rework, Fix],
                Form::Decision => &[Accept, Rework],
            },
            Self::Verify => &[Green, Red],
            Self::Ask(_) => &[Allow, Deny],
            Self::Parallel(_) => &[Done],
            Self::Merge => &[Done, Conflict, Red],
        }
    }
}

impl Stage {
    pub fn turn(&self) -> Option<&Turn> {
        if let Act::Turn(turn) = &self.act { Some(turn) } else { None }
    }

    pub fn form(&self) -> Option<Form> {
        self.turn().map(|turn| turn.form)
    }
}

impl Workflow {
    pub fn uses_git(&self) -> bool {
        self.stages.iter().any(|stage| stage.act == Act::Merge)
    }

    pub fn turns(&self) -> impl Iterator<Item = &Turn> {
        self.stages.iter().filter_map(Stage::turn)
    }

    /// Where a stage leads when it is skipped.
    pub fn after(&self, stage: usize) -> Target {
        if stage + 1 < self.stages.len() { Target::Stage(stage + 1) } else { Target::Done }
    }
}

impl Form {
    pub const ALL: [Self; 7] =
        [Self::Order, Self::Design, Self::Work, Self::Review, Self::Ruling, Self::Decision, Self::Result];

    /// Whether a stage of this form must not be held by the author of a stage of the form `made`.
    pub fn judges(self, made: Self) -> bool {
        matches!((self, made), (Self::Review, Self::Work) | (Self::Decision, Self::Result))
    }
}

impl fmt::Display for Form {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// The built-in workflows, under those of the home.
pub(super) fn load(home: &Path, models: &Models) -> Result<Workflows, Error> {
    let folder = home.join("playbooks/workflows");
    let built_in = PLAYBOOKS.get_dir("workflows").into_iter().flat_map(|folder| folder.files());
    let own = std::fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let name_of = |file: &Path| file.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let mut texts: BTreeMap<_, _> = built_in
        .map(|file| (name_of(file.path()), (file.path().to_owned(), file.contents_utf8().map(String::from))))
        .collect();
    for file in own.filter(|file| file.extension().is_some_and(|it| it == "toml") && !name_of(file).starts_with('.')) {
        texts.insert(name_of(&file), (file.clone(), files::read(&file)?));
    }
    let read = |(name, (file, text)): (&String, &(std::path::PathBuf, Option<String>))| {
        let workflow = file::read(file, name, text.as_deref().unwrap_or_default())?;
        for stage in &workflow.stages {
            let key = format!("stage.{}", stage.name);
            if let Some(model) = stage.turn().and_then(|turn| turn.model.as_ref()).filter(|it| models.get(it).is_none())
            {
                return Err(Error::new(
                    file,
                    key,
                    format!("fleet.toml has no [models.{model}]; add it, or remove `model`"),
                ));
            }
            let branches = if let Act::Parallel(branches) = &stage.act { &branches[..] } else { &[] };
            if let Some(other) = branches.iter().flat_map(|it| &it.workflow).find(|it| !texts.contains_key(*it)) {
                let fix = choose(other, texts.keys().map(String::as_str));
                return Err(Error::new(file, key, format!("there is no workflow `{other}`. {fix}")));
            }
        }
        Ok((name.clone(), workflow))
    };
    texts.iter().map(read).collect()
}

/// What a bot is told in each kind of stage.
pub(super) fn instructions(home: &Path) -> Result<BTreeMap<Form, String>, Error> {
    let read = |form: Form| {
        let name = format!("stages/{form}.md");
        let own = files::read(&home.join("playbooks").join(&name))?;
        Ok((form, own.as_deref().or(files::built_in(&PLAYBOOKS, &name)).unwrap_or_default().trim().to_owned()))
    };
    Form::ALL.into_iter().map(read).collect()
}
