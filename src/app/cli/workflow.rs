//! `botfleet workflow` lists, draws and checks workflows, and writes the files that one needs in a
//! project.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::terminal;
use crate::api::tools;
use crate::base::text::printable;
use crate::config::workflow::{self, ParallelTasks, Route, Stage, StageKind, Target, Workflow};
use crate::config::{Config, Env, FLEET_FILE, Project, suggest_names};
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

/// What an action prints: a JSON array with `--json`, and otherwise the text.
#[derive(Default)]
struct Output {
    items: Vec<Value>,
    text: String,
}

impl Output {
    fn push(&mut self, item: Value, text: &str) {
        self.items.push(item);
        self.text += text;
    }
}

pub fn run(home: &Path, Options { action, json }: Options) -> Result<()> {
    let action = action.unwrap_or(Action::List);
    let env = Env::from_process();
    // The built-in workflows can be looked at before there is a home.
    let only_looks = matches!(action, Action::List | Action::Show { .. });
    let config = if only_looks && !home.join(FLEET_FILE).exists() {
        Config::without_fleet_file(home, &env, &tools::NAMES)?
    } else {
        Config::load(home, &env, &tools::NAMES)?
    };

    let mut output = Output::default();
    match action {
        Action::List => {
            for workflow in config.workflows.values() {
                let line = format!("{:<12} {}\n", workflow.name, workflow.description);
                output.push(workflow_json(workflow), &line);
            }
        }
        Action::Show { name } => {
            let workflow = find_workflow(&config, &name)?;
            output.push(workflow_json(workflow), &draw(workflow));
        }
        Action::Check { file: Some(file) } => {
            let workflow = workflow::check_file(&file, &config)?;
            check_roles(&config, &workflow, &mut output);
        }
        Action::Check { file: None } => {
            for workflow in config.workflows.values() {
                check_roles(&config, workflow, &mut output);
            }
        }
        Action::Scaffold { name, project } => {
            let workflow = find_workflow(&config, &name)?;
            let project = find_project(&config, project.as_deref())?;
            scaffold(&config, workflow, project, &mut output)?;
        }
    }

    if json {
        terminal::write(&format!("{:#}\n", Value::from(output.items)));
    } else {
        terminal::write(&printable(&output.text));
    }
    Ok(())
}

fn find_workflow<'a>(config: &'a Config, name: &str) -> Result<&'a Workflow> {
    let Some(workflow) = config.workflows.get(&name.to_lowercase()) else {
        let known = config.workflows.keys().map(String::as_str);
        bail!(
            "there is no workflow `{name}`. {}",
            suggest_names(name, known)
        );
    };
    Ok(workflow)
}

/// The name may be left out if the home has only one project.
fn find_project<'a>(config: &'a Config, name: Option<&str>) -> Result<&'a Project> {
    if let Some(name) = name {
        if let Some(project) = config.project(name) {
            return Ok(project);
        }
    } else if let [only] = &config.projects[..] {
        return Ok(only);
    }

    let names: Vec<_> = config
        .projects
        .iter()
        .map(|project| project.name.as_str())
        .collect();
    bail!(
        "name one of fleet.toml's projects with --project: [{}]",
        names.join(", ")
    )
}

fn workflow_json(workflow: &Workflow) -> Value {
    let stages: Vec<_> = workflow
        .stages
        .iter()
        .map(|stage| json!({"name": stage.name, "does": describe_stage(stage)}))
        .collect();
    json!({
        "name": workflow.name,
        "description": workflow.description,
        "options": workflow.options,
        "stages": stages,
    })
}

/// Reports, for each room, the workflow's roles that no bot there holds.
fn check_roles(config: &Config, workflow: &Workflow, output: &mut Output) {
    let mut missing_by_room = serde_json::Map::new();
    let mut text = format!("{}: sound\n", workflow.name);
    for room in config.rooms.values() {
        let missing: BTreeSet<_> = workflow
            .bot_stages()
            .filter(|bot_stage| roles::usual_holder(bot_stage, config, room).is_none())
            .map(|bot_stage| bot_stage.role.as_str())
            .collect();
        if missing.is_empty() {
            continue;
        }
        let missing = Vec::from_iter(missing);
        text += &format!(
            "  rooms.{} has nobody for: {}\n",
            room.name,
            missing.join(", ")
        );
        missing_by_room.insert(room.name.clone(), json!(missing));
    }
    output.push(
        json!({"name": workflow.name, "lacking": missing_by_room}),
        &text,
    );
}

fn scaffold(
    config: &Config,
    workflow: &Workflow,
    project: &Project,
    output: &mut Output,
) -> Result<()> {
    let files = workflow::load_scaffold(config, &workflow.name)?;
    if files.is_empty() {
        bail!("{} needs no files in a project", workflow.name);
    }
    for (name, text) in files {
        let path = project.path.join(name);
        let is_new = write_if_missing(&path, &text)
            .with_context(|| format!("cannot write {}", path.display()))?;
        let outcome = if is_new {
            "written; fill it in and commit it"
        } else {
            "left as it was"
        };
        output.push(
            json!({"path": path.to_string_lossy(), "is_new": is_new}),
            &format!("{}: {outcome}\n", path.display()),
        );
    }
    Ok(())
}

/// Returns whether the file was written.
fn write_if_missing(path: &Path, text: &str) -> io::Result<bool> {
    match File::create_new(path) {
        Ok(mut file) => {
            file.write_all(text.as_bytes())?;
            Ok(true)
        }
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(error),
    }
}

fn describe_stage(stage: &Stage) -> String {
    match &stage.kind {
        StageKind::Bot(bot_stage) => {
            let mut text = bot_stage.role.to_string();
            if let Some(role) = &bot_stage.fallback_role {
                text += &format!(" (or {role})");
            }
            text += &format!(": {}", bot_stage.submission_kind);
            if let Some(model) = &bot_stage.model {
                text += &format!(" on {model}");
            }
            text
        }
        StageKind::Verify => "the gateway runs the checks".into(),
        StageKind::Ask(question) => format!("a lead is asked: {question}"),
        StageKind::Parallel(ParallelTasks::Listed(tasks), _) => {
            format!("{} tasks side by side", tasks.len())
        }
        StageKind::Parallel(ParallelTasks::Subtasks, _) => "a task for each subtask".into(),
        StageKind::Parallel(ParallelTasks::Fixes, _) => "a task for each fix".into(),
        StageKind::Debate(debate) => format!("a debate: {}", debate.mode),
        StageKind::Record(_) => "the gateway records it".into(),
        StageKind::Merge => "the gateway merges".into(),
        StageKind::PostReview => "the gateway posts the review".into(),
        StageKind::Publish => "the gateway runs after_merge".into(),
    }
}

/// Draws the stages from top to bottom, as text.
fn draw(workflow: &Workflow) -> String {
    let mut text = format!("{}: {}\n\n", workflow.name, workflow.description);
    for (index, stage) in workflow.stages.iter().enumerate() {
        text += &draw_heading(stage);

        // The way to the next stage is a vertical line. Every other route is spelled out.
        let to_next = Route::Always(Target::Stage(index + 1));
        let may_be_skipped = stage.when.is_some() || stage.unless.is_some();
        let leads_to_next = may_be_skipped || stage.on.values().any(|route| *route == to_next);
        let margin = if leads_to_next { '│' } else { ' ' };

        if let Some(document) = &stage.document {
            text += &format!("{margin}   writes {}\n", workflow.documents[document]);
        }
        for outcome in stage.kind.outcomes() {
            let mut effects = String::new();
            if let Some(label) = stage.labels.get(outcome) {
                effects += &format!(" {label}");
            }
            if let Some(route) = stage.on.get(outcome)
                && *route != to_next
            {
                effects += &draw_route(workflow, route);
            }
            if !effects.is_empty() {
                text += &format!("{margin}   {outcome}{effects}\n");
            }
        }
        text += if leads_to_next { "▼\n" } else { "\n" };
    }
    text
}

/// The line of the stage itself, after that of its gate if it has one.
fn draw_heading(stage: &Stage) -> String {
    let mut text = String::new();
    if let Some(gate) = &stage.gate {
        let needs: Vec<_> = gate.needs.iter().map(ToString::to_string).collect();
        let unless = draw_condition("unless", gate.unless.as_deref());
        text += &format!("◆ {}{unless}: {}\n", gate.name, needs.join(", "));
    }
    let description = describe_stage(stage);
    let when = draw_condition("when", stage.when.as_deref());
    let unless = draw_condition("unless", stage.unless.as_deref());
    text += &format!("● {:<20} {description}{when}{unless}\n", stage.name);
    text
}

fn draw_condition(keyword: &str, fact: Option<&str>) -> String {
    match fact {
        Some(fact) => format!(" [{keyword} {fact}]"),
        None => String::new(),
    }
}

fn draw_route(workflow: &Workflow, route: &Route) -> String {
    let mut names = Vec::new();
    for target in route.targets() {
        names.push(match target {
            Target::Stage(index) => workflow.stages[*index].name.as_str(),
            Target::Done => "done",
        });
    }
    let ending = match route {
        Route::Sequence(_) => ", then blocks",
        Route::Always(_) => "",
    };
    format!(" ─▶ {}{ending}", names.join(", "))
}
