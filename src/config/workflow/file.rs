//! Reads one workflow file. `stage_table` reads each of its stages.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use serde::Deserialize;

use super::stage_table::{KnownNames, StageTable};
use super::{FACTS, ParallelTasks, Stage, StageKind, StageOutcome, Target, Workflow, soundness};
use crate::config::{Error, Language, parse_literal};

const MAX_STAGES: usize = 50;

/// A workflow as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WorkflowFile {
    #[serde(default)]
    description: String,
    #[serde(default)]
    zh: TranslationTable,
    #[serde(default)]
    options: Vec<String>,
    #[serde(default)]
    documents: BTreeMap<String, String>,
    stage: Vec<StageTable>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct TranslationTable {
    description: Option<String>,
}

/// Reads and checks the workflow `name`. `path` is only for errors.
pub fn parse(path: &Path, name: &str, text: &str, language: Language) -> Result<Workflow, Error> {
    let file: WorkflowFile = parse_literal(path, text)?;
    if !(1..=MAX_STAGES).contains(&file.stage.len()) {
        let fix = format!("write 1 to {MAX_STAGES} [[stage]] tables");
        return Err(Error::new(path, "stage", fix));
    }
    for (document, document_path) in &file.documents {
        if !is_valid_document_path(document_path) {
            let fix = "write a path like \"docs/specs/{task}.md\", with {task} in it";
            return Err(Error::new(path, format!("documents.{document}"), fix));
        }
    }

    let options: Vec<_> = file
        .options
        .iter()
        .map(|option| option.to_lowercase())
        .collect();
    let known = known_names(&file, &options);
    let stage_error = |index: usize, problem: String| {
        Error::new(path, format!("stage.{}", known.stages[index]), problem)
    };
    let mut stages = Vec::new();
    for (index, table) in file.stage.into_iter().enumerate() {
        let stage = table
            .check(index, &known, language)
            .map_err(|problem| stage_error(index, problem))?;
        stages.push(stage);
    }
    mark_stages_that_list_fixes(&mut stages);

    let translated = file
        .zh
        .description
        .filter(|_| language == Language::Chinese);
    let workflow = Workflow {
        name: name.into(),
        description: translated.unwrap_or(file.description),
        options,
        documents: file.documents,
        stages,
    };
    soundness::check(&workflow).map_err(|(index, problem)| stage_error(index, problem))?;
    Ok(workflow)
}

fn known_names(file: &WorkflowFile, options: &[String]) -> KnownNames {
    let mut conditions: Vec<String> = FACTS.map(String::from).into();
    conditions.extend_from_slice(options);
    for table in &file.stage {
        conditions.extend(table.label.values().cloned());
    }
    KnownNames {
        stages: file.stage.iter().map(|table| table.name.clone()).collect(),
        conditions,
        documents: file.documents.keys().cloned().collect(),
    }
}

/// A bot must list its fixes if its rework leads to a stage with `parallel = "fixes"`.
fn mark_stages_that_list_fixes(stages: &mut [Stage]) {
    let mut fix_stages = Vec::new();
    for (index, stage) in stages.iter().enumerate() {
        if matches!(stage.kind, StageKind::Parallel(ParallelTasks::Fixes, _)) {
            fix_stages.push(Target::Stage(index));
        }
    }
    for stage in stages {
        if let StageKind::Bot(bot_stage) = &mut stage.kind
            && let Some(route) = stage.on.get(&StageOutcome::Rework)
        {
            let targets = route.targets();
            bot_stage.lists_fixes = targets.iter().any(|target| fix_stages.contains(target));
        }
    }
}

/// Nobody reviews a document, so it may only be a Markdown file that is named after the task, and
/// that is inside the project and in no hidden folder.
fn is_valid_document_path(path: &str) -> bool {
    let file_name = path.rsplit('/').next().unwrap_or_default();
    let is_visible_and_inside = Path::new(path).components().all(|part| match part {
        Component::Normal(name) => !name.to_string_lossy().starts_with('.'),
        _ => false,
    });
    let without_placeholders = path.replace("{task}", "").replace("{date}", "");
    let has_wildcard = without_placeholders.contains(['{', '[', '*', '?']);

    file_name.contains("{task}")
        && file_name.ends_with(".md")
        && is_visible_and_inside
        && !has_wildcard
}
