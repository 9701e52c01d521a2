//! A proposal may make a workflow stricter or better explained, and never looser. Pure. Errors are
//! for the model.
//!
//! Keys are compared as they are written, so one that this file has never heard of can be neither
//! changed nor added.

use std::path::Path;

use toml::{Table, Value};

use crate::config::Language;
use crate::config::workflow::{self, Route, Target, Workflow};

/// An added stage can only hold a task back. Any other kind makes work, facts or tasks that no gate
/// was written for.
const KEYS_OF_A_CHECK: [&str; 13] = [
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
const FORMS_OF_A_CHECK: [&str; 2] = ["review", "decision"];

pub fn check(file: &str, old: &str, new: &str) -> Result<(), String> {
    let parse = |text| {
        workflow::parse(Path::new(file), "", text, Language::English)
            .map_err(|error| error.to_string())
    };
    let (before, after) = (parse(old)?, parse(new)?);
    for index in added_stages(old, new)? {
        let stage = &after.stages[index];
        if stage.bot_stage().is_some_and(|turn| {
            before.bot_stages().all(|known| {
                (&known.role, &known.fallback_role) != (&turn.role, &turn.fallback_role)
            })
        }) {
            return Err(format!(
                "give `{}` to a role that the workflow has already, with the same `otherwise`",
                stage.name
            ));
        }
        if !only_sends_back(&after, index) {
            return Err(format!(
                "`{}` must lead on to the next stage, and may send a task back only to one that \
                 leads straight to it",
                stage.name
            ));
        }
    }
    Ok(())
}

/// The stages without their prompts, and the rest without its description.
fn rules(text: &str) -> Result<(Vec<Table>, Table), String> {
    let mut rest: Table = toml::from_str(text).map_err(|error| error.message().to_owned())?;
    rest.remove("description");
    let stages = rest
        .remove("stage")
        .map(Value::try_into::<Vec<Table>>)
        .and_then(Result::ok);
    let mut stages = stages.ok_or("write the stages as [[stage]] tables")?;
    for stage in &mut stages {
        stage.remove("prompt");
    }
    Ok((stages, rest))
}

/// Where the new stages are, provided that all else is as it was.
fn added_stages(old: &str, new: &str) -> Result<Vec<usize>, String> {
    let ((old_stages, old_rest), (new_stages, new_rest)) = (rules(old)?, rules(new)?);
    if old_rest != new_rest {
        return Err("outside the stages, only `description` may change".into());
    }
    let name = |stage: &Table| stage.get("name").map(Value::to_string).unwrap_or_default();
    let is_new = |stage: &Table| old_stages.iter().all(|old| name(old) != name(stage));
    let mut kept = new_stages.iter().filter(|stage| !is_new(stage));
    if let Some(altered) = old_stages.iter().find(|old| kept.next() != Some(old)) {
        return Err(format!(
            "the stage {} must stay, in its place, and only its `prompt` may change",
            name(altered)
        ));
    }
    let only_checks = |stage: &Table| {
        stage
            .keys()
            .all(|key| KEYS_OF_A_CHECK.contains(&key.as_str()))
            && stage.get("submit").is_none_or(|form| {
                form.as_str()
                    .is_some_and(|it| FORMS_OF_A_CHECK.contains(&it))
            })
    };
    let added = new_stages
        .iter()
        .enumerate()
        .filter(|(_, stage)| is_new(stage));
    added
        .map(|(index, stage)| match only_checks(stage) {
            true => Ok(index),
            false => Err(format!(
                "the new stage {} must be a review, a decision, a check or a question, with no \
                 keys but {}",
                name(stage),
                KEYS_OF_A_CHECK.join(", ")
            )),
        })
        .collect()
}

/// Whatever its outcome, the way on passes the stage that would have come next without it.
fn only_sends_back(workflow: &Workflow, index: usize) -> bool {
    let leads_on = |index: usize| {
        let stage = &workflow.stages[index];
        let success = stage
            .kind
            .outcomes()
            .first()
            .and_then(|outcome| stage.on.get(outcome));
        success == Some(&Route::Always(workflow.target_after(index)))
    };
    let stage = &workflow.stages[index];
    let failures = stage
        .on
        .iter()
        .filter(|(outcome, _)| Some(*outcome) != stage.kind.outcomes().first());
    let comes_back = |target: &Target| matches!(*target, Target::Stage(earlier) if earlier <= index && (earlier..index).all(leads_on));
    leads_on(index)
        && failures
            .flat_map(|(_, route)| route.targets())
            .all(comes_back)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};

    use super::*;
    use crate::config::files::PLAYBOOKS;

    const GATED: &str = "description = 'Gated'\noptions = ['quick']\nstage = [
        { name = 'build', role = 'coder', submit = 'work', writes = ['src/**'], on.objected = \
                         ['answer'] },
        { name = 'verify', check = 'verify', on.red = ['build'] },
        { name = 'review', role = 'reviewer', submit = 'review', prompt = 'Look.', on.fail = \
                         ['build'] },
        { name = 'confirm', ask = 'Ship it?' },
        { name = 'merge', merge = true },
        { name = 'answer', role = 'lead', submit = 'design' },
        { name = 'objection', role = 'lead', submit = 'decision', on.accept = 'build' },
    ]";

    #[test]
    fn prompts_and_further_checks_pass_and_nothing_else() {
        let before = |stage: &str, keys: &str| {
            let next = format!("{{ name = '{stage}'");
            (next.clone(), format!("{{ name = 'new', {keys} }},\n{next}"))
        };
        let edit = |old: &str, new: &str| (old.to_owned(), new.to_owned());
        let cases = [
            (edit("Look.", "Look twice."), ""),
            (edit("Gated", "Better"), ""),
            (
                edit("submit = 'work'", "submit = 'work', prompt = 'Test first.'"),
                "",
            ),
            (
                before(
                    "confirm",
                    "role = 'lead', submit = 'review', on.fail = ['build', 'build']",
                ),
                "",
            ),
            (before("build", "ask = 'Start?', unless = 'quick'"), ""),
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
                before("confirm", "ask = 'Skip?', on.deny = 'merge'"),
                "lead on",
            ),
            (
                before(
                    "confirm",
                    "check = 'verify', on.green = 'merge', on.red = ['confirm']",
                ),
                "lead on",
            ),
            (
                before(
                    "objection",
                    "role = 'reviewer', submit = 'decision', on.rework = ['build']",
                ),
                "lead on",
            ),
            (
                before("verify", "role = 'coder', submit = 'work'"),
                "must be a review",
            ),
            (
                before("build", "role = 'lead', submit = 'order'"),
                "must be a review",
            ),
            (
                before("confirm", "role = 'lead', submit = 'ruling'"),
                "must be a review",
            ),
            (
                before("confirm", "merge = true, on.red = ['confirm']"),
                "must be a review",
            ),
            (
                before(
                    "build",
                    "parallel = [{ request = 'All of it', workflow = 'solo' }]",
                ),
                "must be a review",
            ),
            (
                before(
                    "confirm",
                    "role = 'lead', otherwise = 'nobody', submit = 'review'",
                ),
                "a role that",
            ),
            (
                before("confirm", "role = 'nobody', submit = 'review'"),
                "a role that",
            ),
            (
                before(
                    "confirm",
                    "role = 'lead', submit = 'review', on.fail = 'build'",
                ),
                "no bound",
            ),
        ];
        for ((old, new), expected) in cases {
            let problem = check("gated.toml", GATED, &GATED.replacen(&old, &new, 1))
                .err()
                .unwrap_or_default();
            assert!(
                problem.contains(expected) && problem.is_empty() == expected.is_empty(),
                "{new}: {problem}"
            );
        }
    }

    #[test]
    fn a_key_of_the_future_can_be_neither_dropped_nor_added() {
        let (with, without) = (
            "stage = [{ name = 'a', seal = 'G1' }]",
            "stage = [{ name = 'a' }]",
        );
        let on_a_new_stage = "stage = [{ name = 'a' }, { name = 'b', ask = '?', seal = 'G1' }]";
        let cases = [
            (with, with),
            (with, without),
            (without, with),
            (without, on_a_new_stage),
        ];
        assert_eq!(
            cases.map(|(old, new)| added_stages(old, new).is_ok()),
            [true, false, false, false]
        );
    }

    #[test]
    fn no_built_in_workflow_can_lose_a_key_a_stage_or_its_order() {
        let files = PLAYBOOKS.get_dir("workflows").unwrap().files();
        let texts: Vec<_> = files.map(|file| file.contents_utf8().unwrap()).collect();
        let spoil = |(text, way, first, second): (&str, u8, Index, Index)| {
            let mut whole: Table = toml::from_str(text).unwrap();
            let stages = whole["stage"].as_array_mut().unwrap();
            let (at, other) = (first.index(stages.len()), second.index(stages.len()));
            let stage = stages[at].as_table_mut().unwrap();
            let key = stage.keys().nth(second.index(stage.len())).unwrap().clone();
            match way {
                0 => drop(stage.remove(&key)),
                1 => drop(stage.insert(key.clone(), "other".into())),
                2 => drop(stages.remove(at)),
                _ => stages.swap(at, other),
            }
            let is_harmless = way < 2 && key == "prompt" || way > 2 && at == other;
            prop_assert_eq!(added_stages(text, &whole.to_string()).is_ok(), is_harmless);
            Ok(())
        };
        let settings = ProptestConfig {
            cases: 500,
            failure_persistence: None,
            ..ProptestConfig::default()
        };
        let mut runner =
            TestRunner::new_with_rng(settings, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
        runner
            .run(
                &(
                    prop::sample::select(texts),
                    0..4u8,
                    any::<Index>(),
                    any::<Index>(),
                ),
                spoil,
            )
            .unwrap();
    }
}
