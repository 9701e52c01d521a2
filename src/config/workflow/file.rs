//! A workflow as it is written.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::{Act, Branch, FACTS, Form, Route, Stage, Target, Turn, Workflow, soundness};
use crate::config::source::OneOrMany;
use crate::config::{Error, choose, glob, parse_literal};

const MOST_STAGES: usize = 50;
const MOST_IN_A_LIST: usize = 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    #[serde(default)]
    description: String,
    #[serde(default)]
    options: Vec<String>,
    stage: Vec<Table>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    name: String,
    when: Option<String>,
    unless: Option<String>,
    submit: Option<String>,
    check: Option<String>,
    ask: Option<String>,
    parallel: Option<Parallel>,
    #[serde(default)]
    merge: bool,
    role: Option<String>,
    prompt: Option<String>,
    model: Option<String>,
    #[serde(default)]
    writes: Vec<String>,
    #[serde(default)]
    hand_off: bool,
    #[serde(default)]
    on: BTreeMap<String, OneOrMany>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "write \"subtasks\", or a list like [{ request = \"…\", workflow = \"trio\", lane = \"qa\" }]"
)]
enum Parallel {
    Word(String),
    Listed(Vec<Branch>),
}

pub fn read(path: &Path, name: &str, text: &str) -> Result<Workflow, Error> {
    let File { description, options, stage: tables } = parse_literal(path, text)?;
    if !(1..=MOST_STAGES).contains(&tables.len()) {
        return Err(Error::new(path, "stage", format!("write 1 to {MOST_STAGES} [[stage]] tables")));
    }
    let options: Vec<_> = options.iter().map(|option| option.to_lowercase()).collect();
    let names: Vec<_> = tables.iter().map(|table| table.name.clone()).collect();
    let at = |(index, problem): (usize, String)| Error::new(path, format!("stage.{}", names[index]), problem);
    let stages = tables
        .into_iter()
        .enumerate()
        .map(|(index, table)| stage(index, table, &names, &options).map_err(|problem| at((index, problem))));
    let workflow = Workflow { name: name.into(), description, stages: stages.collect::<Result<_, _>>()?, options };
    soundness::check(&workflow).map(|()| workflow).map_err(at)
}

fn stage(index: usize, table: Table, names: &[String], options: &[String]) -> Result<Stage, String> {
    if table.name.is_empty() || table.name == "done" || names[..index].contains(&table.name) {
        return Err("this name is taken; choose another".into());
    }
    let facts = || FACTS.into_iter().chain(options.iter().map(String::as_str));
    if let Some(unknown) = table.when.iter().chain(&table.unless).find(|fact| !facts().any(|known| known == *fact)) {
        return Err(format!("`{unknown}` is neither a fact nor one of `options`. {}", choose(unknown, facts())));
    }
    let act = act(&table)?;
    let target = |name: &String| match names.iter().position(|known| known == name) {
        Some(stage) => Ok(Target::Stage(stage)),
        None if name == "done" => Ok(Target::Done),
        None => Err(format!("there is no stage `{name}`. {}", choose(name, names.iter().map(String::as_str)))),
    };
    let next = if act == Act::Merge || index + 1 == names.len() { Target::Done } else { Target::Stage(index + 1) };
    let mut on = BTreeMap::from([(act.outcomes()[0], Route::Always(next))]);
    let routable = &act.outcomes()[usize::from(act == Act::Merge)..];
    for (word, written) in &table.on {
        let Some(outcome) = routable.iter().find(|outcome| outcome.to_string() == *word) else {
            let known: Vec<_> = routable.iter().map(ToString::to_string).collect();
            return Err(format!("it has no outcome `{word}`. {}", choose(word, known.iter().map(String::as_str))));
        };
        let route = match written {
            OneOrMany::One(name) => Route::Always(target(name)?),
            OneOrMany::Many(names) if (1..=MOST_IN_A_LIST).contains(&names.len()) => {
                Route::InTurn(names.iter().map(target).collect::<Result<_, _>>()?)
            }
            OneOrMany::Many(_) => return Err(format!("list 1 to {MOST_IN_A_LIST} stages for `on.{word}`")),
        };
        on.insert(*outcome, route);
    }
    Ok(Stage { name: table.name, when: table.when, unless: table.unless, act, on })
}

fn act(table: &Table) -> Result<Act, String> {
    let for_a_bot = table.role.is_some() || table.prompt.is_some() || table.model.is_some();
    match (&table.submit, table.check.as_deref(), &table.ask, &table.parallel, table.merge) {
        (Some(form), None, None, None, false) => turn(table, form).map(Act::Turn),
        (None, ..) if for_a_bot || table.hand_off || !table.writes.is_empty() => {
            Err("a bot's stage needs `submit`, and no other takes `role`, `prompt`, `model`, `writes` or `hand_off`"
                .into())
        }
        (None, Some("verify"), None, None, false) => Ok(Act::Verify),
        (None, Some(_), None, None, false) => Err("write check = \"verify\"; the commands are the project's".into()),
        (None, None, Some(question), None, false) => Ok(Act::Ask(question.clone())),
        (None, None, None, Some(Parallel::Word(word)), false) if word == "subtasks" => Ok(Act::Parallel(Vec::new())),
        (None, None, None, Some(Parallel::Listed(branches)), false) if Branch::are_sound(branches) => {
            Ok(Act::Parallel(branches.clone()))
        }
        (None, None, None, Some(_), false) => {
            Err("`parallel` is \"subtasks\", or a list of 1 to 10 requests whose `after` names only earlier ones"
                .into())
        }
        (None, None, None, None, true) => Ok(Act::Merge),
        _ => Err("give exactly one of `submit`, `check`, `ask`, `parallel` and `merge`".into()),
    }
}

fn turn(table: &Table, form: &str) -> Result<Turn, String> {
    let Some(form) = Form::ALL.into_iter().find(|known| known.to_string() == form) else {
        let known = Form::ALL.map(|form| form.to_string());
        return Err(format!(
            "nothing called `{form}` can be submitted. {}",
            choose(form, known.iter().map(String::as_str))
        ));
    };
    if table.writes.iter().any(|pattern| form != Form::Work || glob(pattern).is_none()) {
        return Err("`writes` is for submit = \"work\", and lists patterns like \"docs/**\"".into());
    }
    if table.hand_off && form != Form::Result {
        return Err("`hand_off` is for submit = \"result\"".into());
    }
    Ok(Turn {
        role: table.role.as_ref().ok_or("say whose stage it is, like role = \"coder\"")?.to_lowercase(),
        form,
        prompt: table.prompt.clone(),
        model: table.model.clone(),
        writes: table.writes.clone(),
        hand_off: table.hand_off,
    })
}

impl Branch {
    /// Waiting only for earlier ones, they cannot form a cycle.
    pub fn are_sound(branches: &[Self]) -> bool {
        let is_sound = |(index, branch): (usize, &Self)| {
            !branch.request.trim().is_empty() && branch.after.iter().all(|earlier| (1..=index).contains(earlier))
        };
        (1..=MOST_IN_A_LIST).contains(&branches.len()) && branches.iter().enumerate().all(is_sound)
    }
}
