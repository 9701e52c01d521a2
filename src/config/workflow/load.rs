//! The workflows of a home, and the files that go with them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Act, Form, Workflow, Workflows, file};
use crate::config::files::{self, PLAYBOOKS};
use crate::config::{Config, Debates, Error, Language, Models, Runtimes, choose};

/// What a stage may name.
type Surroundings<'a> = (&'a Models, &'a Runtimes, &'a Debates);

fn name_of(file: &Path) -> String {
    file.file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
}

/// The built-in workflows, under those of the home.
pub fn load(home: &Path, language: Language, around: Surroundings) -> Result<Workflows, Error> {
    let built_in = PLAYBOOKS
        .get_dir("workflows")
        .into_iter()
        .flat_map(|folder| folder.files());
    let own = std::fs::read_dir(home.join("playbooks/workflows"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let mut texts: BTreeMap<_, _> = built_in
        .map(|file| {
            (
                name_of(file.path()),
                (
                    file.path().to_owned(),
                    file.contents_utf8().map(String::from),
                ),
            )
        })
        .collect();
    for file in own.filter(|file| {
        file.extension().is_some_and(|it| it == "toml") && !name_of(file).starts_with('.')
    }) {
        texts.insert(name_of(&file), (file.clone(), files::read(&file)?));
    }
    let names: Vec<_> = texts.keys().map(String::as_str).collect();
    let read = |(name, (file, text)): (&String, &(PathBuf, Option<String>))| {
        let workflow = file::read(file, name, text.as_deref().unwrap_or_default(), language)?;
        check_names(file, &workflow, &names, around).map(|()| (name.clone(), workflow))
    };
    texts.iter().map(read).collect()
}

/// Reads a file from anywhere as if it were in the home.
pub fn check_file(file: &Path, config: &Config) -> Result<Workflow, Error> {
    let text = files::read(file)?.ok_or_else(|| Error::new(file, "", "there is no such file"))?;
    let workflow = file::read(file, &name_of(file), &text, config.language)?;
    let names: Vec<_> = config
        .workflows
        .keys()
        .chain([&workflow.name])
        .map(String::as_str)
        .collect();
    check_names(
        file,
        &workflow,
        &names,
        (&config.models, &config.runtimes, &config.debates),
    )?;
    Ok(workflow)
}

fn check_names(
    file: &Path,
    workflow: &Workflow,
    workflows: &[&str],
    (models, runtimes, debates): Surroundings,
) -> Result<(), Error> {
    for stage in &workflow.stages {
        let key = format!("stage.{}", stage.name);
        let model = stage.turn().and_then(|turn| turn.model.as_ref());
        if let Some(model) =
            model.filter(|it| models.get(it).is_none() && runtimes.get(it).is_none())
        {
            return Err(Error::new(
                file,
                key,
                format!("fleet.toml has no [models.{model}]; add it, or remove `model`"),
            ));
        }
        if let Act::Debate(motion) = &stage.act {
            debates
                .check(&motion.teams)
                .map_err(|problem| Error::new(file, &key, problem))?;
        }
        if let Some(other) = stage
            .workflows()
            .into_iter()
            .find(|it| !workflows.contains(&it.as_str()))
        {
            let fix = choose(other, workflows.iter().copied());
            return Err(Error::new(
                file,
                key,
                format!("there is no workflow `{other}`. {fix}"),
            ));
        }
    }
    Ok(())
}

/// The files that a project starts with for a workflow, by name.
pub fn scaffold(config: &Config, workflow: &str) -> Result<BTreeMap<String, String>, Error> {
    let folder = Path::new("scaffolds").join(workflow);
    let name = |file: &Path| {
        file.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    let built_in = PLAYBOOKS
        .get_dir(folder.join(config.language.code()))
        .into_iter()
        .flat_map(|folder| folder.files());
    let mut all: BTreeMap<_, _> = built_in
        .map(|it| {
            (
                name(it.path()),
                it.contents_utf8().unwrap_or_default().into(),
            )
        })
        .collect();
    for file in std::fs::read_dir(config.home.join("playbooks").join(folder))
        .into_iter()
        .flatten()
        .flatten()
    {
        if file.path().is_file() {
            all.extend(files::read(&file.path())?.map(|text| (name(&file.path()), text)));
        }
    }
    Ok(all)
}

/// What a bot is told in each kind of stage.
pub fn instructions(home: &Path) -> Result<BTreeMap<Form, String>, Error> {
    let read = |form: Form| {
        let name = format!("stages/{form}.md");
        let own = files::read(&home.join("playbooks").join(&name))?;
        Ok((
            form,
            own.as_deref()
                .or(files::built_in(&PLAYBOOKS, &name))
                .unwrap_or_default()
                .trim()
                .to_owned(),
        ))
    };
    Form::ALL.into_iter().map(read).collect()
}
