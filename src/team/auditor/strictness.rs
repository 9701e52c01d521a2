//! Checks that a proposal makes a workflow stricter or better explained, and never looser. Every
//! error is a text that tells the model what to fix.
//!
//! The workflows are compared as TOML tables, so a key that this file does not know can be neither
//! changed nor added.

use std::path::Path;

use toml::{Table, Value};

use crate::config::Language;
use crate::config::workflow::{self, Route, Target, Workflow};

/// The keys that an added stage may have. With these it can only hold a task back. Any other kind
/// of stage would make work, facts or tasks that none of the workflow's gates was written for.
const ALLOWED_KEYS: [&str; 13] = [
    "name",
    "zh",
    "when",
    "unless",
    "role",
    "otherwise",
    "prompt",
    "submit",
    "hand_off",
    "checkout",
    "check",
    "ask",
    "on",
];
/// The values of `submit` that an added stage may have.
const ALLOWED_SUBMISSIONS: [&str; 2] = ["review", "decision"];

pub fn check(file: &str, old_text: &str, new_text: &str) -> Result<(), String> {
    let old = parse_workflow(file, old_text)?;
    let new = parse_workflow(file, new_text)?;
    for index in find_added_stages(old_text, new_text)? {
        let stage = &new.stages[index];
        if let Some(added) = stage.bot_stage() {
            let is_known_role = old.bot_stages().any(|known| {
                known.role == added.role && known.fallback_role == added.fallback_role
            });
            if !is_known_role {
                return Err(format!(
                    "give `{}` to a role that the workflow has already, with the same `otherwise`",
                    stage.name
                ));
            }
        }
        if can_skip_stages(&new, index) {
            return Err(format!(
                "`{}` must lead on to the next stage, and may send a task back only to one that \
                 leads straight to it",
                stage.name
            ));
        }
    }
    Ok(())
}

fn parse_workflow(file: &str, text: &str) -> Result<Workflow, String> {
    workflow::parse(Path::new(file), "", text, Language::English).map_err(|error| error.to_string())
}

/// A workflow without the parts that a proposal may change freely.
struct Rules {
    /// The stages, without their prompts.
    stages: Vec<Table>,
    /// Everything else, without the description.
    rest: Table,
}

impl Rules {
    fn parse(text: &str) -> Result<Self, String> {
        let mut rest: Table = toml::from_str(text).map_err(|error| error.message().to_owned())?;
        rest.remove("description");

        let stages = rest.remove("stage").map(Value::try_into::<Vec<Table>>);
        let Some(Ok(mut stages)) = stages else {
            return Err("write the stages as [[stage]] tables".into());
        };
        for stage in &mut stages {
            stage.remove("prompt");
        }
        Ok(Self { stages, rest })
    }

    fn has_stage_named_like(&self, stage: &Table) -> bool {
        let name = stage_name(stage);
        self.stages.iter().any(|own| stage_name(own) == name)
    }
}

/// Returns the positions of the added stages. It fails if one of them is more than a check, or if
/// any other rule has changed.
fn find_added_stages(old_text: &str, new_text: &str) -> Result<Vec<usize>, String> {
    let old = Rules::parse(old_text)?;
    let new = Rules::parse(new_text)?;
    if old.rest != new.rest {
        return Err("outside the stages, only `description` may change".into());
    }

    let mut kept_stages = new
        .stages
        .iter()
        .filter(|stage| old.has_stage_named_like(stage));
    for old_stage in &old.stages {
        let kept_stage = kept_stages.next();
        if kept_stage != Some(old_stage) {
            return Err(format!(
                "the stage {} must stay, in its place, and only its `prompt` may change",
                stage_name(old_stage)
            ));
        }
    }

    let mut added = Vec::new();
    for (index, stage) in new.stages.iter().enumerate() {
        if old.has_stage_named_like(stage) {
            continue;
        }
        if !is_only_a_check(stage) {
            return Err(format!(
                "the new stage {} must be a review, a decision, a check or a question, with no \
                 keys but {}",
                stage_name(stage),
                ALLOWED_KEYS.join(", ")
            ));
        }
        added.push(index);
    }
    Ok(added)
}

/// The name as TOML writes it, in quotes.
fn stage_name(stage: &Table) -> String {
    stage.get("name").map(Value::to_string).unwrap_or_default()
}

fn is_only_a_check(stage: &Table) -> bool {
    if !stage.keys().all(|key| ALLOWED_KEYS.contains(&key.as_str())) {
        return false;
    }
    let Some(submission) = stage.get("submit") else {
        return true;
    };
    submission
        .as_str()
        .is_some_and(|kind| ALLOWED_SUBMISSIONS.contains(&kind))
}

/// Whether some outcome of the stage at `index` could take a task round the stage that follows it.
/// That cannot happen if success leads to the next stage, and every failure leads back to a stage
/// from which the task comes straight here again.
fn can_skip_stages(workflow: &Workflow, index: usize) -> bool {
    if !has_next_stage_as_success(workflow, index) {
        return true;
    }

    let stage = &workflow.stages[index];
    let success = stage.kind.outcomes().first();
    let mut failure_targets = stage
        .on
        .iter()
        .filter(|(outcome, _)| Some(*outcome) != success)
        .flat_map(|(_, route)| route.targets());
    failure_targets.any(|target| !is_straight_way_back(workflow, target, index))
}

/// Whether a task that is sent to `target` comes to the stage at `index` again, stage by stage.
fn is_straight_way_back(workflow: &Workflow, target: &Target, index: usize) -> bool {
    let Target::Stage(earlier) = *target else {
        return false;
    };
    earlier <= index && (earlier..index).all(|between| has_next_stage_as_success(workflow, between))
}

/// Whether the stage's first outcome, which is its success, always leads to what follows the stage.
fn has_next_stage_as_success(workflow: &Workflow, index: usize) -> bool {
    let stage = &workflow.stages[index];
    let Some(success) = stage.kind.outcomes().first() else {
        return false;
    };
    stage.on.get(success) == Some(&Route::Always(workflow.target_after(index)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};

    use super::*;
    use crate::config::files::PLAYBOOKS;

    const GATED: &str = "description = 'Gated'\noptions = ['quick']\nstage = [
        { name = 'build', role = 'coder', submit = 'work', writes = ['src/**'], \
          on.objected = ['answer'] },
        { name = 'verify', check = 'verify', on.red = ['build'] },
        { name = 'review', role = 'reviewer', submit = 'review', prompt = 'Look.', \
          on.fail = ['build'] },
        { name = 'confirm', ask = 'Ship it?' },
        { name = 'merge', merge = true },
        { name = 'answer', role = 'lead', submit = 'design' },
        { name = 'objection', role = 'lead', submit = 'decision', on.accept = 'build' },
    ]";

    #[test]
    fn prompts_and_further_checks_pass_and_nothing_else() {
        // Each of these gives a part of the workflow, and what replaces it.
        let insert_before = |stage: &str, keys: &str| {
            let next = format!("{{ name = '{stage}'");
            (next.clone(), format!("{{ name = 'new', {keys} }},\n{next}"))
        };
        let edit = |old: &str, new: &str| (old.to_owned(), new.to_owned());
        // Each change has a part of the expected error, or "" if it is allowed.
        let cases = [
            (edit("Look.", "Look twice."), ""),
            (edit("Gated", "Better"), ""),
            (
                edit("submit = 'work'", "submit = 'work', prompt = 'Test first.'"),
                "",
            ),
            (
                insert_before(
                    "confirm",
                    "role = 'lead', submit = 'review', on.fail = ['build', 'build']",
                ),
                "",
            ),
            (
                insert_before("build", "ask = 'Start?', unless = 'quick'"),
                "",
            ),
            (
                edit("['quick']", "['quick', 'quicker']"),
                "only `description`",
            ),
            (
                edit("{ name = 'confirm', ask = 'Ship it?' },", ""),
                "confirm",
            ),
            (
                edit("ask = 'Ship it?'", "ask = 'Ship it?', unless = 'quick'"),
                "must stay",
            ),
            (edit("src/**", "**"), "must stay"),
            (
                edit("on.fail = ['build']", "on.fail = ['build', 'build']"),
                "must stay",
            ),
            (edit("role = 'reviewer'", "role = 'lead'"), "must stay"),
            (
                insert_before("confirm", "ask = 'Skip?', on.deny = 'merge'"),
                "lead on",
            ),
            (
                insert_before(
                    "confirm",
                    "check = 'verify', on.green = 'merge', on.red = ['confirm']",
                ),
                "lead on",
            ),
            (
                insert_before(
                    "objection",
                    "role = 'reviewer', submit = 'decision', on.rework = ['build']",
                ),
                "lead on",
            ),
            (
                insert_before("verify", "role = 'coder', submit = 'work'"),
                "must be a review",
            ),
            (
                insert_before("build", "role = 'lead', submit = 'order'"),
                "must be a review",
            ),
            (
                insert_before("confirm", "role = 'lead', submit = 'ruling'"),
                "must be a review",
            ),
            (
                insert_before("confirm", "merge = true, on.red = ['confirm']"),
                "must be a review",
            ),
            (
                insert_before(
                    "build",
                    "parallel = [{ request = 'All of it', workflow = 'solo' }]",
                ),
                "must be a review",
            ),
            (
                insert_before(
                    "confirm",
                    "role = 'lead', otherwise = 'nobody', submit = 'review'",
                ),
                "a role that",
            ),
            (
                insert_before("confirm", "role = 'nobody', submit = 'review'"),
                "a role that",
            ),
            (
                insert_before(
                    "confirm",
                    "role = 'lead', submit = 'review', on.fail = 'build'",
                ),
                "no bound",
            ),
        ];
        for ((old, new), expected) in cases {
            let changed = GATED.replacen(&old, &new, 1);
            let result = check("gated.toml", GATED, &changed);
            if expected.is_empty() {
                assert_eq!(result, Ok(()), "{new}");
            } else {
                let error = result.expect_err(&new);
                assert!(error.contains(expected), "{new}: {error}");
            }
        }
    }

    #[test]
    fn an_unknown_key_can_be_neither_dropped_nor_added() {
        let with = "stage = [{ name = 'a', seal = 'G1' }]";
        let without = "stage = [{ name = 'a' }]";
        let on_a_new_stage = "stage = [{ name = 'a' }, { name = 'b', ask = '?', seal = 'G1' }]";
        assert!(find_added_stages(with, with).is_ok());
        assert!(find_added_stages(with, without).is_err());
        assert!(find_added_stages(without, with).is_err());
        assert!(find_added_stages(without, on_a_new_stage).is_err());
    }

    #[derive(Clone, Copy, Debug)]
    enum Mutation {
        RemoveKey,
        ChangeValue,
        RemoveStage,
        SwapStages,
    }

    /// Changes the stage that `first` picks. `second` picks its key, or the stage to swap it with.
    /// Returns whether the workflow's rules are still the same.
    fn mutate(workflow: &mut Table, mutation: Mutation, first: Index, second: Index) -> bool {
        let stages = workflow["stage"].as_array_mut().unwrap();
        let position = first.index(stages.len());
        let other_position = second.index(stages.len());
        let stage = stages[position].as_table_mut().unwrap();
        let key = stage.keys().nth(second.index(stage.len())).unwrap().clone();
        match mutation {
            Mutation::RemoveKey => {
                stage.remove(&key);
                key == "prompt"
            }
            Mutation::ChangeValue => {
                stage.insert(key.clone(), "other".into());
                key == "prompt"
            }
            Mutation::RemoveStage => {
                stages.remove(position);
                false
            }
            Mutation::SwapStages => {
                stages.swap(position, other_position);
                position == other_position
            }
        }
    }

    #[test]
    fn no_built_in_workflow_can_lose_a_key_a_stage_or_its_order() {
        let files = PLAYBOOKS.get_dir("workflows").unwrap().files();
        let texts: Vec<_> = files.map(|file| file.contents_utf8().unwrap()).collect();
        let mutations = vec![
            Mutation::RemoveKey,
            Mutation::ChangeValue,
            Mutation::RemoveStage,
            Mutation::SwapStages,
        ];
        let inputs = (
            prop::sample::select(texts),
            prop::sample::select(mutations),
            any::<Index>(),
            any::<Index>(),
        );

        let settings = ProptestConfig {
            cases: 500,
            failure_persistence: None,
            ..ProptestConfig::default()
        };
        let mut runner =
            TestRunner::new_with_rng(settings, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
        let result = runner.run(&inputs, |(text, mutation, first, second)| {
            let mut workflow: Table = toml::from_str(text).unwrap();
            let is_harmless = mutate(&mut workflow, mutation, first, second);
            let is_allowed = find_added_stages(text, &workflow.to_string()).is_ok();
            prop_assert_eq!(is_allowed, is_harmless);
            Ok(())
        });
        result.unwrap();
    }
}
