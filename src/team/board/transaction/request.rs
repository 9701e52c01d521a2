//! A request for a new task, and how it is checked against the configuration.

use std::collections::BTreeMap;

use crate::base::text::truncate_end;
use crate::base::time::Timestamp;
use crate::chat::{Person, Place};
use crate::config::workflow::Workflow;
use crate::config::{BotId, Config, Project, Room, TaskId, suggest_names};
use crate::host::forge::Link;
use crate::jobs::attachments::Attachments;
use crate::team::board::error::TaskRefusal;
use crate::team::board::roles;
use crate::team::board::scope::TaskScope;
use crate::team::board::task::{
    BoardStatus, Details, Lifecycle, Relations, Reporting, Schedule, StageState, Task,
};
use crate::team::workflow::WorkflowRun;

const MAX_REQUEST_CHARS: usize = 16_000;
const MAX_BRANCH_CHARS: usize = 250;
const MAX_TITLE_CHARS: usize = 80;

/// How a task is to be done, as it was typed. The room supplies what is left out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaskOptions {
    /// The workflow's name, perhaps followed by some of its options.
    pub workflow: Option<String>,
    pub project: Option<String>,
    pub lane: Option<String>,
    pub owner: Option<String>,
    /// The tasks to wait for.
    pub after: Vec<TaskId>,
    /// The branch to build on and merge into.
    pub branch: Option<String>,
    pub priority: i32,
}

/// A request for a new task.
pub struct TaskRequest {
    pub text: String,
    pub options: TaskOptions,
    pub place: Place,
    pub requester: Option<Person>,
    pub attached: Vec<Attachments>,
    /// The chat's latest messages, for the order stage.
    pub discussion: String,
    /// The links to a forge that members have typed.
    pub member_links: Vec<Link>,
    /// The task waits in the backlog until somebody starts it.
    pub is_for_backlog: bool,
    /// The tasks that it may depend on. By default they are those that its place can see.
    pub scope: Option<TaskScope>,
}

impl TaskRequest {
    pub fn new(text: String, options: TaskOptions, place: &Place) -> Self {
        Self {
            text,
            options,
            place: place.clone(),
            requester: None,
            attached: Vec::new(),
            discussion: String::new(),
            member_links: Vec::new(),
            is_for_backlog: false,
            scope: None,
        }
    }

    /// Checks the request and makes its task, which has no id yet.
    pub(super) fn into_draft(self, config: &Config, room: &Room) -> Result<Task, TaskRefusal> {
        check_length(&self.text, MAX_REQUEST_CHARS)?;
        let options = self.options;
        let links = Link::find_all(&config.forges, &self.text);
        let project = choose_project(room, normalize(options.project), links.first())?;
        let mut member_links = self.member_links;
        member_links.retain(|posted| links.iter().any(|link| link.is_same_page(posted)));
        let run = new_run(config, room, project, normalize(options.workflow))?;
        let branch = check_branch(config, &run.workflow, options.branch)?;
        let mut discussion = self.discussion;
        if !run.workflow.has_order_stage() {
            discussion.clear();
        }
        let lane = normalize(options.lane);
        let candidates = owner_candidates(config, room, lane.as_deref())?;
        let owner = match normalize(options.owner) {
            Some(name) => Some(find_owner(config, candidates, &name)?),
            None => None,
        };
        let status = if self.is_for_backlog {
            BoardStatus::Backlog
        } else {
            BoardStatus::Ready
        };

        Ok(Task {
            id: TaskId::default(),
            slug: String::new(),
            place: self.place,
            project: project.map(|project| project.name.clone()),
            run,
            status,
            pause: None,
            details: Details {
                board: project.map_or("main".into(), |project| project.name.to_lowercase()),
                title: title_of(&self.text),
                request: self.text.trim().into(),
                attached: self.attached,
                discussion,
                member_links: member_links.into_iter().map(|link| link.address).collect(),
                requester: self.requester,
                comments: Vec::new(),
                metadata: BTreeMap::new(),
            },
            schedule: Schedule {
                lane,
                owner,
                priority: options.priority,
                waits_for: options.after.clone(),
                depends_on: options.after,
                acknowledged_dependencies: Vec::new(),
                branch,
                merge_turn: None,
            },
            relations: Relations::default(),
            lifecycle: Lifecycle {
                created: Timestamp::now(),
                left_backlog: None,
                has_started: false,
                ended: None,
            },
            current_stage: StageState::default(),
            reporting: Reporting::default(),
        })
    }
}

/// The first line of `text` that is not blank, shortened.
pub(super) fn title_of(text: &str) -> String {
    let first_line = text.lines().map(str::trim).find(|line| !line.is_empty());
    truncate_end(first_line.unwrap_or_default(), MAX_TITLE_CHARS)
}

/// Refuses a text that is blank or too long.
pub(super) fn check_length(text: &str, max_chars: usize) -> Result<(), TaskRefusal> {
    let length = text.trim().chars().count();
    if length == 0 || length > max_chars {
        return Err(TaskRefusal::Length(max_chars));
    }
    Ok(())
}

fn check_branch(
    config: &Config,
    workflow: &Workflow,
    typed: Option<String>,
) -> Result<Option<String>, TaskRefusal> {
    let typed = typed.unwrap_or_default();
    let branch = typed.trim().trim_matches('`');
    if branch.is_empty() {
        return Ok(None);
    }
    check_length(branch, MAX_BRANCH_CHARS)?;
    let has_checkout = workflow.bot_stages().any(|stage| stage.checkout);
    if !has_checkout && !needs_project(config, workflow) {
        return Err(TaskRefusal::Invalid(format!(
            "The workflow {} checks nothing out, so it cannot start from a branch.",
            workflow.name
        )));
    }
    Ok(Some(branch.into()))
}

/// Puts a typed name in lower case. A blank one counts as none.
fn normalize(name: Option<String>) -> Option<String> {
    let name = name?.trim().to_lowercase();
    if name.is_empty() { None } else { Some(name) }
}

fn unknown_name<'a>(
    what: &str,
    typed: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> TaskRefusal {
    let suggestion = suggest_names(typed, known);
    TaskRefusal::Invalid(format!("There is no {what} `{typed}` here. {suggestion}"))
}

/// The project of that name. By default it is the one that `link` seems to be in, or the first.
fn choose_project<'r>(
    room: &'r Room,
    name: Option<String>,
    link: Option<&Link>,
) -> Result<Option<&'r Project>, TaskRefusal> {
    let Some(name) = name else {
        let mut projects = room.projects.iter();
        let linked = projects.find(|project| link.is_some_and(|link| seems_in(link, project)));
        return Ok(linked.or(room.projects.first()).map(AsRef::as_ref));
    };
    for project in &room.projects {
        if project.name.eq_ignore_ascii_case(&name) {
            return Ok(Some(project));
        }
    }
    let known = room.projects.iter().map(|project| project.name.as_str());
    Err(unknown_name("project", &name, known))
}

/// The remotes cannot be read here, since the project may be on another gateway's machine.
fn seems_in(link: &Link, project: &Project) -> bool {
    if let Some(hosted) = &project.cloned_from {
        return *hosted == link.repository;
    }
    let name = link.repository.path.rsplit('/').next().unwrap_or_default();
    project.name.eq_ignore_ascii_case(name) || project.path.ends_with(name)
}

/// Starts a run of the workflow that `choice` names, with the options that follow the name.
fn new_run(
    config: &Config,
    room: &Room,
    project: Option<&Project>,
    choice: Option<String>,
) -> Result<WorkflowRun, TaskRefusal> {
    let choice = match choice.as_deref().or(room.workflow.as_deref()) {
        Some(choice) => choice,
        None => default_workflow(config, room, project),
    };
    let (name, options) = choice.split_once(' ').unwrap_or((choice, ""));
    let Some(workflow) = config.workflows.get(name) else {
        let known = config.workflows.keys().map(String::as_str);
        return Err(unknown_name("workflow", name, known));
    };

    let options: Vec<_> = options.split_whitespace().map(String::from).collect();
    for option in &options {
        if !workflow.options.contains(option) {
            let known = workflow.options.iter().map(String::as_str);
            return Err(unknown_name("option", option, known));
        }
    }
    if project.is_none() && needs_project(config, workflow) {
        return Err(TaskRefusal::NeedsProject(name.into()));
    }
    Ok(WorkflowRun::new(workflow.clone(), options))
}

fn default_workflow(config: &Config, room: &Room, project: Option<&Project>) -> &'static str {
    if project.is_none() {
        return "solo";
    }
    for name in ["trio", "five-roles"] {
        if let Some(workflow) = config.workflows.get(name)
            && roles::can_staff(workflow, config, room)
        {
            return name;
        }
    }
    "trio"
}

/// Whether the workflow uses git, or one of those that it gives to its subtasks does.
fn needs_project(config: &Config, workflow: &Workflow) -> bool {
    let mut child_workflows = workflow
        .stages
        .iter()
        .flat_map(|stage| stage.child_workflows())
        .filter_map(|name| config.workflows.get(name));
    workflow.uses_git() || child_workflows.any(|child| child.uses_git())
}

/// The bots that may own a task: those of its lane, or else those of its room.
fn owner_candidates<'a>(
    config: &'a Config,
    room: &'a Room,
    lane: Option<&str>,
) -> Result<&'a [BotId], TaskRefusal> {
    let Some(lane) = lane else {
        return Ok(&room.bots);
    };
    let lanes = &config.board.lanes;
    match lanes.get(lane) {
        Some(bots) => Ok(bots),
        None => Err(unknown_name("lane", lane, lanes.keys().map(String::as_str))),
    }
}

fn find_owner(config: &Config, candidates: &[BotId], name: &str) -> Result<BotId, TaskRefusal> {
    if let Some(profile) = config.profiles.find(name)
        && candidates.contains(&profile.id)
    {
        return Ok(profile.id.clone());
    }
    let known = candidates.iter().map(|bot| bot.as_str());
    Err(unknown_name("bot", name, known))
}
