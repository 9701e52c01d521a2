//! One `[[stage]]` table of a workflow file, and the checks that turn it into a [`Stage`]. Each
//! error is a problem with its fix, to which the caller adds the file and the stage.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{
    BotStage, ChildTaskSpec, DebateStage, Gate, GateRequirement, LOG_DOCUMENT, MAX_LIST_ITEMS,
    ParallelTasks, Route, Stage, StageKind, StageOutcome, SubmissionKind, Target,
};
use crate::config::debate::DebateMode;
use crate::config::source::OneOrMany;
use crate::config::{Language, compile_glob, suggest_names};

/// In a route, this stands for the end of the task, so no stage may have this name.
const DONE: &str = "done";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct StageTable {
    pub name: String,
    when: Option<String>,
    unless: Option<String>,
    submit: Option<String>,
    check: Option<String>,
    ask: Option<String>,
    parallel: Option<ParallelSetting>,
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
    pub label: BTreeMap<String, String>,
    on: BTreeMap<String, OneOrMany>,
    zh: TranslationTable,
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
struct TranslationTable {
    name: Option<String>,
    ask: Option<String>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "write \"subtasks\", \"fixes\", or a list like [{ request = \"…\", workflow = \
                 \"trio\", lane = \"qa\" }]"
)]
enum ParallelSetting {
    Word(String),
    Listed(Vec<ChildTaskSpec>),
}

/// The names that a stage may refer to.
pub(super) struct KnownNames {
    pub stages: Vec<String>,
    /// The facts, options and labels, for `when` and `unless`.
    pub conditions: Vec<String>,
    pub documents: Vec<String>,
}

impl StageTable {
    pub(super) fn check(
        mut self,
        index: usize,
        known: &KnownNames,
        language: Language,
    ) -> Result<Stage, String> {
        if self.name.is_empty() || self.name == DONE || known.stages[..index].contains(&self.name) {
            return Err("this name is missing or taken; choose another".into());
        }
        self.check_conditions(known)?;

        let mut title = None;
        if language == Language::Chinese {
            title = self.zh.name.take();
            if self.ask.is_some() && self.zh.ask.is_some() {
                self.ask = self.zh.ask.take();
            }
        }

        let roles = OneOrMany::list(self.role.take());
        let roles: Vec<_> = roles.iter().map(|role| role.to_lowercase()).collect();
        let kind = self.kind(&roles)?;
        self.check_keys_fit(&kind, &roles)?;
        self.check_document(&kind, known)?;
        if !self.label.is_empty() && roles.is_empty() {
            return Err("say who signs its label, like role = \"pm\"".into());
        }

        let routes = self.routes(index, &kind, known)?;
        let mut labels = BTreeMap::new();
        for (word, label) in self.label {
            labels.insert(parse_outcome(&word, kind.outcomes())?, label);
        }
        Ok(Stage {
            name: self.name,
            title,
            when: self.when,
            unless: self.unless,
            kind,
            on: routes,
            gate: self.gate.map(GateTable::into_gate),
            labels,
            signers: roles,
            document: self.document,
        })
    }

    fn check_conditions(&self, known: &KnownNames) -> Result<(), String> {
        let gate_unless = self.gate.as_ref().and_then(|gate| gate.unless.as_ref());
        let conditions = [self.when.as_ref(), self.unless.as_ref(), gate_unless];
        for condition in conditions.into_iter().flatten() {
            position_of("fact, option or label", condition, &known.conditions)?;
        }
        Ok(())
    }

    fn check_document(&self, kind: &StageKind, known: &KnownNames) -> Result<(), String> {
        let Some(name) = &self.document else {
            return Ok(());
        };
        position_of("document", name, &known.documents)?;
        if name == LOG_DOCUMENT || !matches!(kind, StageKind::Bot(_) | StageKind::Record(_)) {
            let problem =
                "`document` is for a bot's stage or a record, and the gateway writes the log";
            return Err(problem.into());
        }
        Ok(())
    }

    /// Each kind of stage has a key of its own, and exactly one of them must be given.
    fn kind(&self, roles: &[String]) -> Result<StageKind, String> {
        let mut kinds: Vec<Result<StageKind, String>> = Vec::new();
        if let Some(submission) = &self.submit {
            kinds.push(self.bot_stage(submission, roles).map(StageKind::Bot));
        }
        match self.check.as_deref() {
            Some("verify") => kinds.push(Ok(StageKind::Verify)),
            Some(_) => {
                let fix = "write check = \"verify\"; the commands are the project's";
                kinds.push(Err(fix.into()));
            }
            None => {}
        }
        if let Some(question) = &self.ask {
            kinds.push(Ok(StageKind::Ask(question.clone())));
        }
        if let Some(setting) = &self.parallel {
            let tasks = setting.check();
            kinds.push(tasks.map(|tasks| StageKind::Parallel(tasks, self.workflow.clone())));
        }
        if let Some(mode) = &self.debate {
            kinds.push(self.debate_stage(mode).map(StageKind::Debate));
        }
        if let Some(text) = &self.record {
            kinds.push(Ok(StageKind::Record(text.clone())));
        }
        if self.merge {
            kinds.push(Ok(StageKind::Merge));
        }
        if self.publish {
            kinds.push(Ok(StageKind::Publish));
        }

        if kinds.len() != 1 {
            let fix = "give exactly one of `submit`, `check`, `ask`, `parallel`, `debate`, \
                       `record`, `merge` and `publish`";
            return Err(fix.into());
        }
        kinds.remove(0)
    }

    fn bot_stage(&self, submission: &str, roles: &[String]) -> Result<BotStage, String> {
        let position = position_of(
            "submission",
            submission,
            &SubmissionKind::ALL.map(SubmissionKind::as_str),
        )?;
        if self
            .writes
            .iter()
            .any(|pattern| compile_glob(pattern).is_none())
        {
            return Err("`writes` lists patterns like \"docs/**\"".into());
        }
        let [role] = roles else {
            return Err("say whose stage it is, like role = \"coder\"".into());
        };
        Ok(BotStage {
            role: role.clone(),
            fallback_role: self.otherwise.as_deref().map(str::to_lowercase),
            submission_kind: SubmissionKind::ALL[position],
            prompt: self.prompt.clone(),
            model: self.model.clone(),
            writes: self.writes.clone(),
            max_lines: self.max_lines,
            hand_off: self.hand_off,
            artifact: self.artifact.clone(),
            checkout: self.checkout,
            lists_fixes: false,
        })
    }

    fn debate_stage(&self, mode: &str) -> Result<DebateStage, String> {
        Ok(DebateStage {
            mode: DebateMode::parse(mode)?,
            teams: self.teams.clone(),
            question: self.prompt.clone(),
        })
    }

    /// Refuses a key that means nothing in this kind of stage.
    fn check_keys_fit(&self, kind: &StageKind, roles: &[String]) -> Result<(), String> {
        let only_for = |key: &str, stages: &str| Err(format!("`{key}` is only for {stages}"));
        let submission = self.submit.as_deref();
        let is_bot_stage = submission.is_some();
        let is_debate = self.debate.is_some();

        if self.prompt.is_some() && !is_bot_stage && !is_debate {
            return only_for("prompt", "a bot's stage or a debate");
        }
        if !self.teams.is_empty() && !is_debate {
            return only_for("teams", "a debate");
        }
        if self.model.is_some() && !is_bot_stage {
            return only_for("model", "a bot's stage");
        }
        if self.otherwise.is_some() && !is_bot_stage {
            return only_for("otherwise", "a bot's stage");
        }
        if self.hand_off && !is_bot_stage {
            return only_for("hand_off", "a bot's stage");
        }
        if !roles.is_empty()
            && !matches!(
                kind,
                StageKind::Bot(_) | StageKind::Record(_) | StageKind::Merge
            )
        {
            return only_for("role", "a bot's stage, a record or the merge");
        }
        if !self.writes.is_empty() && submission != Some("work") {
            return only_for("writes", "submit = \"work\"");
        }
        if self.max_lines.is_some() && submission != Some("work") {
            return only_for("max_lines", "submit = \"work\"");
        }
        if self.artifact.is_some() && submission != Some("result") {
            return only_for("artifact", "submit = \"result\"");
        }
        if self.checkout && !matches!(submission, Some("order" | "design" | "decision")) {
            return only_for("checkout", "an order, a design or a decision");
        }
        if self.workflow.is_some() && self.parallel.is_none() {
            return only_for("workflow", "`parallel`");
        }
        Ok(())
    }

    /// Success leads to the next stage unless `on` says otherwise. A successful merge always ends
    /// the task.
    fn routes(
        &self,
        index: usize,
        kind: &StageKind,
        known: &KnownNames,
    ) -> Result<BTreeMap<StageOutcome, Route>, String> {
        let outcomes = kind.outcomes();
        let is_merge = *kind == StageKind::Merge;
        let is_last = index + 1 == known.stages.len();
        let on_success = if is_merge || is_last {
            Target::Done
        } else {
            Target::Stage(index + 1)
        };
        let mut routes = BTreeMap::from([(outcomes[0], Route::Always(on_success))]);

        let configurable = if is_merge { &outcomes[1..] } else { outcomes };
        for (word, targets) in &self.on {
            let route = parse_route(word, targets, known)?;
            routes.insert(parse_outcome(word, configurable)?, route);
        }
        Ok(routes)
    }
}

impl GateTable {
    fn into_gate(self) -> Gate {
        let requirements = self.needs.iter().map(|text| parse_requirement(text));
        Gate {
            name: self.name,
            needs: requirements.collect(),
            unless: self.unless,
        }
    }
}

impl ParallelSetting {
    fn check(&self) -> Result<ParallelTasks, String> {
        match self {
            Self::Word(word) if word == "subtasks" => Ok(ParallelTasks::Subtasks),
            Self::Word(word) if word == "fixes" => Ok(ParallelTasks::Fixes),
            Self::Listed(tasks) if ChildTaskSpec::is_valid_list(tasks) => {
                Ok(ParallelTasks::Listed(tasks.clone()))
            }
            _ => Err(format!(
                "`parallel` is \"subtasks\", \"fixes\", or a list of 1 to {MAX_LIST_ITEMS} \
                 requests whose `after` names only earlier ones"
            )),
        }
    }
}

/// Reads `<label> by <role>`, `<document>` or `final <document>`.
fn parse_requirement(text: &str) -> GateRequirement {
    if let Some((name, role)) = text.rsplit_once(" by ") {
        return GateRequirement::Label {
            name: name.into(),
            by: role.to_lowercase(),
        };
    }
    let final_name = text.strip_prefix("final ");
    GateRequirement::Document {
        name: final_name.unwrap_or(text).into(),
        is_final: final_name.is_some(),
    }
}

fn parse_route(outcome: &str, targets: &OneOrMany, known: &KnownNames) -> Result<Route, String> {
    let names = match targets {
        OneOrMany::One(name) => return parse_target(name, known).map(Route::Always),
        OneOrMany::Many(names) => names,
    };
    if !(1..=MAX_LIST_ITEMS).contains(&names.len()) {
        return Err(format!(
            "list 1 to {MAX_LIST_ITEMS} stages for `on.{outcome}`"
        ));
    }
    let targets = names.iter().map(|name| parse_target(name, known));
    Ok(Route::Sequence(targets.collect::<Result<_, _>>()?))
}

fn parse_target(name: &str, known: &KnownNames) -> Result<Target, String> {
    if name == DONE {
        return Ok(Target::Done);
    }
    position_of("stage", name, &known.stages).map(Target::Stage)
}

fn parse_outcome(word: &str, allowed: &[StageOutcome]) -> Result<StageOutcome, String> {
    let names: Vec<_> = allowed.iter().map(|outcome| outcome.as_str()).collect();
    let position = position_of("outcome", word, &names)?;
    Ok(allowed[position])
}

/// Finds `name` in `known`. `what` says in the error what kind of name it is.
fn position_of(what: &str, name: &str, known: &[impl AsRef<str>]) -> Result<usize, String> {
    let position = known.iter().position(|known| known.as_ref() == name);
    position.ok_or_else(|| {
        let fix = suggest_names(name, known.iter().map(AsRef::as_ref));
        format!("there is no {what} `{name}`. {fix}")
    })
}
