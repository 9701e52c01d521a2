//! `botfleet workflow`.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::screen;
use crate::api::tools;
use crate::base::text::printable;
use crate::config::workflow::{self, Act, Parts, Route, Stage, Target, Workflow};
use crate::config::{Config, Env, FILE, choose};
use crate::team::board::roles;

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the workflows
    List,
    /// Draw one's stages
    Show { name: String },
    /// Check a file, or else the home's workflows, and say which rooms could not staff them
    Check { file: Option<PathBuf> },
    /// Write the files that a project starts with, where it lacks them
    Scaffold {
        name: String,
        /// Needed if there are several
        #[arg(long)]
        project: Option<String>,
    },
}

pub fn run(home: &Path, Options { action, json }: Options) -> Result<()> {
    let action = action.unwrap_or(Action::List);
    let only_looks = matches!(action, Action::List | Action::Show { .. });
    let load = if only_looks && !home.join(FILE).exists() {
        Config::blank
    } else {
        Config::load
    };
    let config = &load(home, &Env::of_process(), &tools::NAMES)?;
    let named = |name: &str| {
        let fix = || {
            format!(
                "there is no workflow `{name}`. {}",
                choose(name, config.workflows.keys().map(String::as_str))
            )
        };
        config.workflows.get(&name.to_lowercase()).with_context(fix)
    };
    let (data, text): (Vec<_>, String) = match action {
        Action::List => config
            .workflows
            .values()
            .map(|it| (outline(it), format!("{:<12} {}\n", it.name, it.description)))
            .unzip(),
        Action::Show { name } => [(outline(named(&name)?), draw(named(&name)?))]
            .into_iter()
            .unzip(),
        Action::Check { file: Some(file) } => {
            [staffing(config, &workflow::check_file(&file, config)?)]
                .into_iter()
                .unzip()
        }
        Action::Check { file: None } => config
            .workflows
            .values()
            .map(|it| staffing(config, it))
            .unzip(),
        Action::Scaffold { name, project } => scaffold(config, named(&name)?, project)?
            .into_iter()
            .unzip(),
    };
    screen::write(&if json {
        format!("{:#}\n", json!(data))
    } else {
        printable(&text)
    });
    Ok(())
}

fn outline(workflow: &Workflow) -> Value {
    let stages: Vec<_> = workflow
        .stages
        .iter()
        .map(|stage| json!({"name": stage.name, "does": does(stage)}))
        .collect();
    json!({"name": workflow.name, "description": workflow.description, "options": workflow.options, "stages": stages})
}

fn staffing(config: &Config, workflow: &Workflow) -> (Value, String) {
    let (mut lacking, mut text) = (
        serde_json::Map::new(),
        format!("{}: sound\n", workflow.name),
    );
    for room in config.rooms.values() {
        let unheld = workflow
            .turns()
            .filter(|turn| roles::usual_holder(turn, config, room).is_none());
        let roles = Vec::from_iter(
            unheld
                .map(|turn| turn.role.as_str())
                .collect::<std::collections::BTreeSet<_>>(),
        );
        if !roles.is_empty() {
            text += &format!(
                "  rooms.{} has nobody for: {}\n",
                room.name,
                roles.join(", ")
            );
            lacking.insert(room.name.clone(), json!(roles));
        }
    }
    (json!({"name": workflow.name, "lacking": lacking}), text)
}

fn scaffold(
    config: &Config,
    workflow: &Workflow,
    project: Option<String>,
) -> Result<Vec<(Value, String)>> {
    let project = match (&project, &config.projects[..]) {
        (None, [only]) => Some(only),
        (name, _) => name.as_ref().and_then(|name| config.project(name)),
    };
    let names: Vec<_> = config
        .projects
        .iter()
        .map(|project| project.name.as_str())
        .collect();
    let project = project.with_context(|| {
        format!(
            "name one of fleet.toml's projects with --project: [{}]",
            names.join(", ")
        )
    })?;
    let files = workflow::scaffold(config, &workflow.name)?;
    if files.is_empty() {
        bail!("{} needs no files in a project", workflow.name);
    }
    let write = |(name, text): (String, String)| {
        let path = project.path.join(name);
        let is_new = match std::fs::File::create_new(&path)
            .and_then(|mut file| file.write_all(text.as_bytes()))
        {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => false,
            written => written
                .map(|()| true)
                .with_context(|| format!("cannot write {}", path.display()))?,
        };
        let outcome = if is_new {
            "written; fill it in and commit it"
        } else {
            "left as it was"
        };
        Ok((
            json!({"path": path.to_string_lossy(), "is_new": is_new}),
            format!("{}: {outcome}\n", path.display()),
        ))
    };
    files.into_iter().map(write).collect()
}

fn does(stage: &Stage) -> String {
    match &stage.act {
        Act::Turn(turn) => {
            let model = turn
                .model
                .iter()
                .map(|model| format!(" on {model}"))
                .collect::<String>();
            let otherwise = turn
                .otherwise
                .iter()
                .map(|role| format!(" (or {role})"))
                .collect::<String>();
            format!("{}{otherwise}: {}{model}", turn.role, turn.form)
        }
        Act::Verify => "the gateway runs the checks".into(),
        Act::Ask(question) => format!("a lead is asked: {question}"),
        Act::Parallel(Parts::Listed(all), _) => format!("{} tasks side by side", all.len()),
        Act::Parallel(Parts::Subtasks, _) => "a task for each subtask".into(),
        Act::Parallel(Parts::Fixes, _) => "a task for each fix".into(),
        Act::Debate(motion) => format!("a debate: {}", motion.mode),
        Act::Record(_) => "the gateway records it".into(),
        Act::Merge => "the gateway merges".into(),
        Act::Publish => "the gateway runs after_merge".into(),
    }
}

fn draw(workflow: &Workflow) -> String {
    let name = |target: &Target| {
        if let Target::Stage(index) = target {
            &workflow.stages[*index].name
        } else {
            "done"
        }
    };
    let mut text = format!("{}: {}\n\n", workflow.name, workflow.description);
    for (index, stage) in workflow.stages.iter().enumerate() {
        let condition = |when: &Option<String>, word| {
            when.iter()
                .map(|fact| format!(" [{word} {fact}]"))
                .collect::<String>()
        };
        if let Some(gate) = &stage.gate {
            let needs: Vec<_> = gate.needs.iter().map(ToString::to_string).collect();
            text += &format!(
                "◆ {}{}: {}\n",
                gate.name,
                condition(&gate.unless, "unless"),
                needs.join(", ")
            );
        }
        text += &format!(
            "● {:<20} {}{}{}\n",
            stage.name,
            does(stage),
            condition(&stage.when, "when"),
            condition(&stage.unless, "unless")
        );
        let onward = Route::Always(Target::Stage(index + 1));
        let goes_on = stage.on.values().any(|route| *route == onward)
            || stage.when.is_some()
            || stage.unless.is_some();
        let rail = if goes_on { '│' } else { ' ' };
        text.extend(
            stage
                .document
                .iter()
                .map(|document| format!("{rail}   writes {}\n", workflow.documents[document])),
        );
        for outcome in stage.act.outcomes() {
            let label = stage.labels.get(outcome).map(|label| format!(" {label}"));
            let route = stage
                .on
                .get(outcome)
                .filter(|route| **route != onward)
                .map(|route| {
                    let names = route
                        .targets()
                        .iter()
                        .map(name)
                        .collect::<Vec<_>>()
                        .join(", ");
                    format!(
                        " ─▶ {names}{}",
                        if matches!(route, Route::InTurn(_)) {
                            ", then blocks"
                        } else {
                            ""
                        }
                    )
                });
            if label.is_some() || route.is_some() {
                text += &format!(
                    "{rail}   {outcome}{}{}\n",
                    label.unwrap_or_default(),
                    route.unwrap_or_default()
                );
            }
        }
        text += if goes_on { "▼\n" } else { "\n" };
    }
    text
}
