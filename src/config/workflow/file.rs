//! A workflow as it is written.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use serde::Deserialize;

use super::{
    Act, Branch, FACTS, Form, Gate, LOG, Motion, Need, Outcome, Parts, Route, Stage, Target, Turn,
    Workflow, soundness,
};
use crate::config::debate::Mode;
use crate::config::source::OneOrMany;
use crate::config::{Error, Language, choose, glob, parse_literal};

const MAX_STAGES: usize = 50;
const MAX_IN_A_LIST: usize = 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    #[serde(default)]
    description: String,
    #[serde(default)]
    options: Vec<String>,
    #[serde(default)]
    documents: BTreeMap<String, String>,
    stage: Vec<Table>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    name: String,
    when: Option<String>,
    unless: Option<String>,
    submit: Option<String>,
    check: Option<String>,
    ask: Option<String>,
    parallel: Option<Parallel>,
    debate: Option<String>,
    teams: Vec<String>,
    record: Option<String>,
    merge: bool,
    publish: bool,
    role: Option<OneOrMany>,
    otherwise: Option<String>,
    prompt: Option<String>,
    model: Option<String>,
    writes: Vec<String>,
    max_lines: Option<usize>,
    hand_off: bool,
    artifact: Option<String>,
    checkout: bool,
    workflow: Option<String>,
    document: Option<String>,
    gate: Option<GateTable>,
    label: BTreeMap<String, String>,
    on: BTreeMap<String, OneOrMany>,
    zh: Chinese,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GateTable {
    name: String,
    needs: Vec<String>,
    unless: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Chinese {
    name: Option<String>,
    ask: Option<String>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "write \"subtasks\", \"fixes\", or a list like [{ request = \"…\", workflow = \
                 \"trio\", lane = \"qa\" }]"
)]
enum Parallel {
    Word(String),
    Listed(Vec<Branch>),
}

/// The names that a stage may use.
struct Known {
    stages: Vec<String>,
    facts: Vec<String>,
    documents: Vec<String>,
}

pub fn read(path: &Path, name: &str, text: &str, language: Language) -> Result<Workflow, Error> {
    let File {
        description,
        options,
        documents,
        stage: tables,
    } = parse_literal(path, text)?;
    if !(1..=MAX_STAGES).contains(&tables.len()) {
        return Err(Error::new(
            path,
            "stage",
            format!("write 1 to {MAX_STAGES} [[stage]] tables"),
        ));
    }
    if let Some((name, _)) = documents
        .iter()
        .find(|(_, place)| !is_a_documents_place(place))
    {
        return Err(Error::new(
            path,
            format!("documents.{name}"),
            "write a path like \"docs/specs/{task}.md\", with {task} in it",
        ));
    }
    let options: Vec<_> = options.iter().map(|option| option.to_lowercase()).collect();
    let labels = tables.iter().flat_map(|table| table.label.values());
    let known = Known {
        stages: tables.iter().map(|table| table.name.clone()).collect(),
        facts: FACTS
            .into_iter()
            .map(String::from)
            .chain(options.iter().chain(labels).cloned())
            .collect(),
        documents: documents.keys().cloned().collect(),
    };
    let at = |(index, problem): (usize, String)| {
        Error::new(path, format!("stage.{}", known.stages[index]), problem)
    };
    let read = |(index, table)| {
        stage(index, table, &known, language).map_err(|problem| at((index, problem)))
    };
    let mut stages: Vec<_> = tables
        .into_iter()
        .enumerate()
        .map(read)
        .collect::<Result<_, _>>()?;
    let fixing = stages
        .iter()
        .enumerate()
        .filter(|(_, stage)| matches!(stage.act, Act::Parallel(Parts::Fixes, _)));
    let fixing: Vec<_> = fixing.map(|(index, _)| Target::Stage(index)).collect();
    for stage in &mut stages {
        if let (Act::Turn(turn), Some(route)) = (&mut stage.act, stage.on.get(&Outcome::Rework)) {
            turn.lists_fixes = route.targets().iter().any(|target| fixing.contains(target));
        }
    }
    let workflow = Workflow {
        name: name.into(),
        description,
        options,
        documents,
        stages,
    };
    soundness::check(&workflow).map(|()| workflow).map_err(at)
}

/// Nobody reviews a document, so it may be nothing but a Markdown file of the task's own.
fn is_a_documents_place(place: &str) -> bool {
    let is_plain =
        |part| matches!(part, Component::Normal(name) if !name.to_string_lossy().starts_with('.'));
    let file = place.rsplit('/').next().unwrap_or_default();
    let bare = place.replace("{task}", "").replace("{date}", "");
    file.contains("{task}")
        && file.ends_with(".md")
        && Path::new(place).components().all(is_plain)
        && !bare.contains(['{', '[', '*', '?'])
}

fn one_of(kind: &str, name: &str, known: &[String]) -> Result<usize, String> {
    let position = known.iter().position(|known| known == name);
    position.ok_or_else(|| {
        format!(
            "there is no {kind} `{name}`. {}",
            choose(name, known.iter().map(String::as_str))
        )
    })
}

fn stage(
    index: usize,
    mut table: Table,
    known: &Known,
    language: Language,
) -> Result<Stage, String> {
    if table.name.is_empty() || table.name == "done" || known.stages[..index].contains(&table.name)
    {
        return Err("this name is missing or taken; choose another".into());
    }
    for fact in table
        .when
        .iter()
        .chain(&table.unless)
        .chain(table.gate.iter().flat_map(|gate| &gate.unless))
    {
        one_of("fact, option or label", fact, &known.facts)?;
    }
    let zh = Some(std::mem::take(&mut table.zh))
        .filter(|_| language == Language::Chinese)
        .unwrap_or_default();
    table.ask = table.ask.map(|question| zh.ask.unwrap_or(question));
    let signers: Vec<_> = OneOrMany::list(table.role.take())
        .iter()
        .map(|role| role.to_lowercase())
        .collect();
    let act = act(&table, &signers)?;
    if let Some(name) = &table.document {
        one_of("document", name, &known.documents)?;
        if name == LOG || !matches!(act, Act::Turn(_) | Act::Record(_)) {
            return Err(
                "`document` is for a bot's stage or a record, and the gateway writes the log"
                    .into(),
            );
        }
    }
    if !table.label.is_empty() && signers.is_empty() {
        return Err("say who signs its label, like role = \"pm\"".into());
    }
    let outcome = |word: &String, among: &[Outcome]| {
        one_of(
            "outcome",
            word,
            &among.iter().map(ToString::to_string).collect::<Vec<_>>(),
        )
        .map(|nth| among[nth])
    };
    let target = |name: &String| {
        if name == "done" {
            Ok(Target::Done)
        } else {
            one_of("stage", name, &known.stages).map(Target::Stage)
        }
    };
    let next = if act == Act::Merge || index + 1 == known.stages.len() {
        Target::Done
    } else {
        Target::Stage(index + 1)
    };
    let mut on = BTreeMap::from([(act.outcomes()[0], Route::Always(next))]);
    for (word, written) in &table.on {
        let route = match written {
            OneOrMany::One(name) => Route::Always(target(name)?),
            OneOrMany::Many(names) if (1..=MAX_IN_A_LIST).contains(&names.len()) => {
                Route::InTurn(names.iter().map(target).collect::<Result<_, _>>()?)
            }
            OneOrMany::Many(_) => {
                return Err(format!("list 1 to {MAX_IN_A_LIST} stages for `on.{word}`"));
            }
        };
        on.insert(
            outcome(word, &act.outcomes()[usize::from(act == Act::Merge)..])?,
            route,
        );
    }
    let labels = table
        .label
        .into_iter()
        .map(|(word, label)| Ok((outcome(&word, act.outcomes())?, label)));
    let labels = labels.collect::<Result<_, String>>()?;
    let gate = table.gate.map(
        |GateTable {
             name,
             needs,
             unless,
         }| Gate {
            name,
            needs: needs.iter().map(|it| need(it)).collect(),
            unless,
        },
    );
    let Table {
        name,
        when,
        unless,
        document,
        ..
    } = table;
    Ok(Stage {
        name,
        title: zh.name,
        when,
        unless,
        act,
        on,
        gate,
        labels,
        signers,
        document,
    })
}

fn need(words: &str) -> Need {
    match (words.rsplit_once(" by "), words.strip_prefix("final ")) {
        (Some((name, by)), _) => Need::Label {
            name: name.into(),
            by: by.to_lowercase(),
        },
        (None, name) => Need::Document {
            name: name.unwrap_or(words).into(),
            is_final: name.is_some(),
        },
    }
}

fn act(table: &Table, roles: &[String]) -> Result<Act, String> {
    let Table {
        submit,
        check,
        ask,
        parallel,
        debate,
        record,
        merge,
        publish,
        ..
    } = table;
    let kinds = [
        submit
            .as_ref()
            .map(|form| turn(table, form, roles).map(Act::Turn)),
        check.as_ref().map(|check| match &**check {
            "verify" => Ok(Act::Verify),
            _ => Err("write check = \"verify\"; the commands are the project's".into()),
        }),
        ask.clone().map(|question| Ok(Act::Ask(question))),
        parallel.as_ref().map(|parallel| {
            parts(parallel).map(|parts| Act::Parallel(parts, table.workflow.clone()))
        }),
        debate.as_deref().map(Mode::parse).map(|mode| {
            Ok(Act::Debate(Motion {
                mode: mode?,
                teams: table.teams.clone(),
                question: table.prompt.clone(),
            }))
        }),
        record.clone().map(|text| Ok(Act::Record(text))),
        merge.then_some(Ok(Act::Merge)),
        publish.then_some(Ok(Act::Publish)),
    ];
    let mut given = kinds.into_iter().flatten();
    let (Some(act), None) = (given.next(), given.next()) else {
        return Err(
            "give exactly one of `submit`, `check`, `ask`, `parallel`, `debate`, `record`, \
             `merge` and `publish`"
                .into(),
        );
    };
    let (act, form) = (act?, submit.as_deref());
    let misplaced = [
        (
            "prompt",
            table.prompt.is_some(),
            form.is_some() || debate.is_some(),
            "a bot's stage or a debate",
        ),
        (
            "teams",
            !table.teams.is_empty(),
            debate.is_some(),
            "a debate",
        ),
        (
            "model",
            table.model.is_some(),
            form.is_some(),
            "a bot's stage",
        ),
        (
            "otherwise",
            table.otherwise.is_some(),
            form.is_some(),
            "a bot's stage",
        ),
        ("hand_off", table.hand_off, form.is_some(), "a bot's stage"),
        (
            "role",
            !roles.is_empty(),
            matches!(act, Act::Turn(_) | Act::Record(_) | Act::Merge),
            "a bot's stage, a record or the merge",
        ),
        (
            "writes",
            !table.writes.is_empty(),
            form == Some("work"),
            "submit = \"work\"",
        ),
        (
            "max_lines",
            table.max_lines.is_some(),
            form == Some("work"),
            "submit = \"work\"",
        ),
        (
            "artifact",
            table.artifact.is_some(),
            form == Some("result"),
            "submit = \"result\"",
        ),
        (
            "checkout",
            table.checkout,
            matches!(form, Some("order" | "design" | "decision")),
            "an order, a design or a decision",
        ),
        (
            "workflow",
            table.workflow.is_some(),
            parallel.is_some(),
            "`parallel`",
        ),
    ];
    match misplaced
        .into_iter()
        .find(|(_, is_given, fits, _)| *is_given && !fits)
    {
        Some((key, .., place)) => Err(format!("`{key}` is only for {place}")),
        None => Ok(act),
    }
}

fn parts(parallel: &Parallel) -> Result<Parts, String> {
    match parallel {
        Parallel::Word(word) if word == "subtasks" => Ok(Parts::Subtasks),
        Parallel::Word(word) if word == "fixes" => Ok(Parts::Fixes),
        Parallel::Listed(branches) if Branch::are_sound(branches) => {
            Ok(Parts::Listed(branches.clone()))
        }
        _ => Err(
            "`parallel` is \"subtasks\", \"fixes\", or a list of 1 to 10 requests whose `after` \
             names only earlier ones"
                .into(),
        ),
    }
}

fn turn(table: &Table, form: &str, roles: &[String]) -> Result<Turn, String> {
    let form = Form::ALL[one_of("submission", form, &Form::ALL.map(|form| form.to_string()))?];
    if table.writes.iter().any(|pattern| glob(pattern).is_none()) {
        return Err("`writes` lists patterns like \"docs/**\"".into());
    }
    let [role] = roles else {
        return Err("say whose stage it is, like role = \"coder\"".into());
    };
    Ok(Turn {
        role: role.clone(),
        otherwise: table.otherwise.as_ref().map(|role| role.to_lowercase()),
        form,
        prompt: table.prompt.clone(),
        model: table.model.clone(),
        writes: table.writes.clone(),
        max_lines: table.max_lines,
        hand_off: table.hand_off,
        artifact: table.artifact.clone(),
        checkout: table.checkout,
        lists_fixes: false,
    })
}

impl Branch {
    /// Waiting only for earlier ones, they cannot form a cycle.
    pub fn are_sound(branches: &[Self]) -> bool {
        let is_sound = |(index, branch): (usize, &Self)| {
            !branch.request.trim().is_empty()
                && branch
                    .after
                    .iter()
                    .all(|earlier| (1..=index).contains(earlier))
        };
        (1..=MAX_IN_A_LIST).contains(&branches.len()) && branches.iter().enumerate().all(is_sound)
    }
}
