//! The probe that shows that the checks can still fail, whatever runs them.
//!
//! It finds files whose sabotage the base's checks notice, at most one for each command of
//! `verify`, and remembers them for the project. The commit's checks must notice the same.

use serde::{Deserialize, Serialize};

use super::command::cannot_verify;
use super::sabotage_candidates::extension;
use super::shared_checkout::Edits;
use super::suite::{RESULT_LIFETIME, SuiteRun};
use super::trial::{Expect, Trial};
use crate::base::random;
use crate::host::test_report::TestOutcome;
use crate::host::test_source;
use crate::team::board::step::outcome::StepResult;
use crate::team::workflow::{Check, Sabotage};

const SUBJECT: &str = "sabotage";
const MAX_CHANGED_FILES_SPOILED: usize = 50;

/// A sabotage that the base's checks notice.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Target {
    file: String,
    method: Method,
    /// The command that fails because of it.
    command: String,
    /// False if only a compiler or a linter may have noticed it.
    is_run: bool,
}

/// How a file is spoiled.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Method {
    FailingTest,
    /// For a red base, on which the file may fail before any test of it is reached.
    BrokenSyntax,
}

/// A file to spoil.
struct Victim {
    path: String,
    text: String,
    method: Method,
}

/// A run of the checks with spoiled files.
struct SpoiledRun {
    run: SuiteRun,
    files: Vec<String>,
    /// Each sabotage prints `{marker}x{index}x`, with the index of its file in `files`.
    marker: String,
}

impl Trial<'_> {
    /// `None` if the base's checks notice no sabotage either.
    pub async fn run_sabotage(&self) -> StepResult<Option<Sabotage>> {
        let subject = self.subject(SUBJECT);
        if let Some(sabotage) = self.project.recall(&subject).await? {
            return Ok(Some(sabotage));
        }
        let mut sabotage = self.try_known_targets().await?;
        if sabotage.is_none() {
            let targets = self.find_targets().await?;
            self.project
                .remember(SUBJECT, &targets, RESULT_LIFETIME)
                .await?;
            sabotage = self.try_on_commit(&targets).await?;
        }
        if let Some(sabotage) = &sabotage {
            self.project
                .remember(&subject, sabotage, RESULT_LIFETIME)
                .await?;
        }
        Ok(sabotage)
    }

    /// Tries the remembered targets. They may be from an older base, so if the commit does not
    /// notice them, they are first confirmed on this one.
    async fn try_known_targets(&self) -> StepResult<Option<Sabotage>> {
        let known: Vec<Target> = self.project.recall(SUBJECT).await?.unwrap_or_default();
        let Some(sabotage) = self.try_on_commit(&known).await? else {
            return Ok(None);
        };
        if !sabotage.is_noticed {
            for target in &known {
                let confirmed = self.try_on_base(&target.file, target.method).await?;
                if confirmed.as_ref() != Some(target) {
                    return Ok(None);
                }
            }
        }
        Ok(Some(sabotage))
    }

    async fn find_targets(&self) -> StepResult<Vec<Target>> {
        let command_count = self.project.settings.verify.len();
        let mut targets: Vec<Target> = Vec::new();
        for file in self.sabotage_candidates().await? {
            let good: Vec<_> = targets.iter().filter(|target| target.is_run).collect();
            let has_same_language = good
                .iter()
                .any(|good| extension(&good.file) == extension(&file));
            let subject = format!("{SUBJECT} unnoticed {} {file}", self.base);
            if good.len() >= command_count
                || has_same_language
                || self.project.recall::<()>(&subject).await?.is_some()
            {
                continue;
            }

            let mut target = self.try_on_base(&file, Method::FailingTest).await?;
            if target.is_none() && self.facts.base_run.red().is_some() {
                target = self.try_on_base(&file, Method::BrokenSyntax).await?;
            }
            let Some(target) = target else {
                self.project
                    .remember(&subject, &(), RESULT_LIFETIME)
                    .await?;
                continue;
            };
            add_target(&mut targets, target);
        }
        Ok(targets)
    }

    async fn try_on_base(&self, file: &str, method: Method) -> StepResult<Option<Target>> {
        let Some(text) = self.project.repository.read_text(self.base, file).await? else {
            return Ok(None);
        };
        let victim = Victim {
            path: file.into(),
            text,
            method,
        };
        let spoiled = self.run_spoiled(self.base, vec![victim]).await?;
        if self.unrelated_failure(&spoiled).is_some() {
            return Ok(None);
        }

        let base_run = &self.facts.base_run;
        let mut changed: Vec<_> = spoiled.run.checks.iter().collect();
        changed.retain(|check| spoiled.has_changed(check, base_run));
        let failing = &spoiled.run.commands_with_failures;
        let with_failure = changed
            .iter()
            .find(|check| failing.contains(&check.command));
        // A linter usually comes before the tests.
        let Some(check) = with_failure.or(changed.last()) else {
            return Ok(None);
        };
        Ok(Some(Target {
            file: file.into(),
            method,
            command: check.command.clone(),
            is_run: method == Method::FailingTest
                && (with_failure.is_some() || !base_run.is_counted()),
        }))
    }

    /// Spoils all `targets` in one run. Returns the first that goes unnoticed, or else the first.
    /// `None` if there is none, or the commit lacks one of the files.
    async fn try_on_commit(&self, targets: &[Target]) -> StepResult<Option<Sabotage>> {
        let mut files = Vec::new();
        for target in targets {
            let Some(file) = self.read_on_commit(target).await? else {
                return Ok(None);
            };
            files.push(file);
        }
        if files.is_empty() {
            return Ok(None);
        }
        self.add_changed_inline_tests(&mut files);
        let spoiled = self.run_spoiled(self.commit, files).await?;
        if let Some(red) = self.unrelated_failure(&spoiled) {
            return Err(cannot_verify(red));
        }

        let run = &spoiled.run;
        let disarmed_file = spoiled.file_of_passing_sabotage();
        let mut results = Vec::new();
        for (target, file) in targets.iter().zip(&spoiled.files) {
            let own_check = run
                .checks
                .iter()
                .find(|check| check.command == target.command);
            // If the command has not run, `setup` has failed, or it failed only on the base.
            if let Some(check) = own_check.or(run.red()).or(run.checks.last()) {
                results.push(Sabotage {
                    file: disarmed_file.unwrap_or(file).clone(),
                    check: check.clone(),
                    is_noticed: !check.is_green() && disarmed_file.is_none(),
                });
            }
        }
        Ok(results.into_iter().min_by_key(|result| result.is_noticed))
    }

    /// A macro can disarm the assertions of one Rust file alone. A failing test that is reported as
    /// passed shows that, with no run on the base.
    fn add_changed_inline_tests(&self, victims: &mut Vec<Victim>) {
        if self.facts.commit_run.report.tests.is_empty() {
            return;
        }
        for file in &self.facts.files {
            let has_inline_tests = file.path.ends_with(".rs") && file.new_text.contains("#[test]");
            let is_listed = victims.iter().any(|victim| victim.path == file.path);
            if has_inline_tests
                && !file.is_test
                && !is_listed
                && victims.len() < MAX_CHANGED_FILES_SPOILED
            {
                victims.push(Victim {
                    path: file.path.clone(),
                    text: file.new_text.clone(),
                    method: Method::FailingTest,
                });
            }
        }
    }

    /// The target's file as the commit has it.
    async fn read_on_commit(&self, target: &Target) -> StepResult<Option<Victim>> {
        let old_path = target.file.as_str();
        let repository = &self.project.repository;
        let mut files = self.facts.files.iter();
        let path = match files.find(|file| file.old_path == old_path) {
            Some(file) if file.is_deleted => return Ok(None),
            Some(file) => &file.path,
            None => old_path,
        };
        let mut text = repository.read_text(self.commit, path).await?;
        if text.is_none() {
            // A commit must not escape by making the file unreadable as text.
            text = repository.read_text(self.base, old_path).await?;
        }
        Ok(text.map(|text| Victim {
            path: path.into(),
            text,
            method: target.method,
        }))
    }

    async fn run_spoiled(&self, commit: &str, victims: Vec<Victim>) -> StepResult<SpoiledRun> {
        // It is new each time, so that no commit can look for it.
        let marker = format!("z{:.7}", random::id());
        let mut edits = Edits::default();
        for (index, Victim { path, text, method }) in victims.into_iter().enumerate() {
            let marker = format!("{marker}x{index}x");
            let spoiled = match method {
                Method::FailingTest => test_source::sabotage(&path, &text, &marker),
                Method::BrokenSyntax => test_source::break_syntax(&text, &marker),
            };
            edits.written.push((path, spoiled));
        }
        Ok(SpoiledRun {
            run: self.run_edited(commit, &edits, Expect::Red).await?,
            files: edits.paths(),
            marker,
        })
    }

    /// A failure of `setup` that shows no sign of the sabotage, such as a download that broke off.
    fn unrelated_failure<'r>(&self, spoiled: &'r SpoiledRun) -> Option<&'r Check> {
        let red = spoiled.run.red()?;
        let mut names = spoiled
            .files
            .iter()
            .filter_map(|file| file.rsplit('/').next());
        let is_related = self.project.settings.verify.contains(&red.command)
            || red.output.contains(&spoiled.marker)
            || names.any(|name| red.output.contains(name));
        if is_related { None } else { Some(red) }
    }
}

/// Keeps at most one target for each command.
fn add_target(targets: &mut Vec<Target>, target: Target) {
    if target.is_run {
        // It replaces those of its command or language that perhaps only a linter has noticed.
        targets.retain(|old| {
            let is_same_language = extension(&old.file) == extension(&target.file);
            let is_rival = old.command == target.command || is_same_language;
            old.is_run || !is_rival
        });
    }
    if targets.iter().all(|old| old.command != target.command) {
        targets.push(target);
    }
}

impl SpoiledRun {
    /// The file whose added test is reported as passed, although it asserts what is false.
    fn file_of_passing_sabotage(&self) -> Option<&String> {
        for test in &self.run.report.tests {
            if test.outcome == TestOutcome::Passed
                && let Some((_, number)) = test.name.split_once(&self.marker)
                && let Ok(index) = number.trim_matches('x').parse::<usize>()
            {
                return self.files.get(index);
            }
        }
        None
    }

    /// Whether `check` of this run fails, and not just as it does without the sabotage.
    fn has_changed(&self, check: &Check, usual_run: &SuiteRun) -> bool {
        if check.is_green() {
            return false;
        }
        if usual_run.red().is_none() || check.output.contains(&self.marker) {
            return true;
        }
        let mut usual_checks = usual_run.checks.iter();
        let usual = usual_checks.find(|usual| usual.command == check.command);
        usual.is_some_and(|usual| usual.exit != check.exit)
    }
}
