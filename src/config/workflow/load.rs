//! Loads the workflows of a home, and the files that go with them. A file in the home's
//! `playbooks/` replaces the built-in one of the same name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Stage, StageKind, SubmissionKind, Workflow, Workflows, parse};
use crate::config::files::{self, PLAYBOOKS};
use crate::config::{Config, DebateSettings, Error, Language, Models, Runtimes, suggest_names};

/// The parts of the configuration that a stage refers to.
pub struct Context<'a> {
    pub models: &'a Models,
    pub runtimes: &'a Runtimes,
    pub debates: &'a DebateSettings,
}

pub fn load(home: &Path, language: Language, context: &Context) -> Result<Workflows, Error> {
    // The file and the text of each workflow, by its name.
    let mut sources: BTreeMap<String, (PathBuf, String)> = BTreeMap::new();
    for (file, text) in files::built_in_folder(&PLAYBOOKS, "workflows") {
        sources.insert(files::lowercase_stem(file), (file.into(), text.into()));
    }
    for file in files::list_folder(&home.join("playbooks/workflows")) {
        if file.extension().unwrap_or_default() == "toml" && !files::is_hidden(&file) {
            let text = files::read(&file)?.unwrap_or_default();
            sources.insert(files::lowercase_stem(&file), (file, text));
        }
    }

    let names: Vec<_> = sources.keys().map(String::as_str).collect();
    let mut workflows = Workflows::new();
    for (name, (file, text)) in &sources {
        let workflow = parse(file, name, text, language)?;
        check_references(file, &workflow, &names, context)?;
        workflows.insert(name.clone(), workflow);
    }
    Ok(workflows)
}

/// Reads a file from anywhere as if it were in the home.
pub fn check_file(file: &Path, config: &Config) -> Result<Workflow, Error> {
    let text = files::read(file)?.ok_or_else(|| Error::of_file(file, "there is no such file"))?;
    let workflow = parse(file, &files::lowercase_stem(file), &text, config.language)?;

    let mut names: Vec<_> = config.workflows.keys().map(String::as_str).collect();
    names.push(&workflow.name);
    let context = Context {
        models: &config.models,
        runtimes: &config.runtimes,
        debates: &config.debates,
    };
    check_references(file, &workflow, &names, &context)?;
    Ok(workflow)
}

/// Checks that the models, debate teams and workflows that the stages name exist.
fn check_references(
    file: &Path,
    workflow: &Workflow,
    workflow_names: &[&str],
    context: &Context,
) -> Result<(), Error> {
    for stage in &workflow.stages {
        check_stage_references(stage, workflow_names, context)
            .map_err(|problem| Error::new(file, format!("stage.{}", stage.name), problem))?;
    }
    Ok(())
}

fn check_stage_references(
    stage: &Stage,
    workflow_names: &[&str],
    context: &Context,
) -> Result<(), String> {
    if let Some(bot_stage) = stage.bot_stage()
        && let Some(model) = &bot_stage.model
        && context.models.get(model).is_none()
        && context.runtimes.get(model).is_none()
    {
        return Err(format!(
            "fleet.toml has no [models.{model}]; add it, or remove `model`"
        ));
    }
    if let StageKind::Debate(debate) = &stage.kind {
        context.debates.resolve_teams(&debate.teams)?;
    }
    for name in stage.child_workflows() {
        if !workflow_names.contains(&name.as_str()) {
            let fix = suggest_names(name, workflow_names.iter().copied());
            return Err(format!("there is no workflow `{name}`. {fix}"));
        }
    }
    Ok(())
}

/// The files that a project starts with for a workflow: the text of each, by its name.
pub fn load_scaffold(config: &Config, workflow: &str) -> Result<BTreeMap<String, String>, Error> {
    let folder = Path::new("scaffolds").join(workflow);
    let mut texts = BTreeMap::new();
    for (file, text) in files::built_in_folder(&PLAYBOOKS, folder.join(config.language.code())) {
        texts.insert(files::name_of(file), text.to_owned());
    }
    for file in files::list_folder(&config.home.join("playbooks").join(folder)) {
        if file.is_file()
            && let Some(text) = files::read(&file)?
        {
            texts.insert(files::name_of(&file), text);
        }
    }
    Ok(texts)
}

/// What a bot is told in each kind of stage.
pub fn load_instructions(home: &Path) -> Result<BTreeMap<SubmissionKind, String>, Error> {
    let mut instructions = BTreeMap::new();
    for kind in SubmissionKind::ALL {
        let name = format!("stages/{kind}.md");
        let own = files::read(&home.join("playbooks").join(&name))?;
        let text = own.as_deref().or(files::built_in(&PLAYBOOKS, &name));
        instructions.insert(kind, text.unwrap_or_default().trim().to_owned());
    }
    Ok(instructions)
}
