//! Judges a command line. Its verdict is the strictest of those on its simple commands.

use super::script::{ParsedScript, ScriptStep};
use super::simple_command::SimpleCommand;
use super::word::{self, ShellWord};
use super::{AllowRules, Evaluation, VerdictReason, outward, paths, pattern, read_only};
use crate::base::text;
use crate::config::{HarnessRule, RuleSubject, RuleVerdict};

pub const MAX_COMMAND_BYTES: usize = 64 * 1024;
/// How much of a command a reason quotes.
const MAX_QUOTE_CHARS: usize = 200;
const MAX_FOLDER_CHARS: usize = 512;
/// How many words of unparsed text are tried as one command.
const MAX_CANDIDATE_WORDS: usize = 16;

pub fn judge(evaluation: &mut Evaluation, line: &str) {
    if line.len() > MAX_COMMAND_BYTES {
        let reason = VerdictReason::LongCommand {
            bytes: line.len(),
            limit: MAX_COMMAND_BYTES,
        };
        evaluation.record(RuleVerdict::Deny, reason);
        return;
    }
    // A line without any command is still a use of the tool.
    evaluation.apply_tool_rules(AllowRules::Ignore);

    let script = ParsedScript::parse(line);
    let mut may_hide_commands = script.may_hide_commands || script.is_incomplete;
    let mut needs_sandbox = may_hide_commands || script.has_complex_syntax;
    let mut folder = String::new();
    for step in &script.steps {
        match step {
            ScriptStep::Write(target) => judge_write(evaluation, &folder, &target.text),
            ScriptStep::Run(command) => {
                let is_decided = judge_simple_command(evaluation, command);
                needs_sandbox |= !is_decided && !read_only::is_read_only(command);
                may_hide_commands |=
                    !command.is_literal && outward::has_dynamic_subcommand(&command.words);
                for path in paths::changed_by(&command.words) {
                    judge_write(evaluation, &folder, &path);
                }
                if let [program, .., target] = command.words.as_slice()
                    && matches!(&*program.text, "cd" | "pushd")
                {
                    folder = text::truncate_end(
                        &paths::resolve(&folder, &target.text),
                        MAX_FOLDER_CHARS,
                    );
                }
            }
        }
    }

    if may_hide_commands {
        judge_raw_text(evaluation, line);
    }
    if script.is_incomplete {
        evaluation.record(RuleVerdict::Ask, VerdictReason::Unclear);
    }
    if needs_sandbox && evaluation.policy.unconfined {
        evaluation.record(RuleVerdict::Ask, VerdictReason::NoSandbox);
    }
}

/// Returns whether one of the home's rules decided.
fn judge_simple_command(evaluation: &mut Evaluation, command: &SimpleCommand) -> bool {
    let spellings = pattern::spellings(command);
    let quote = || {
        let words = [&command.assignments[..], &command.words].concat();
        text::truncate_end(&word::join(&words), MAX_QUOTE_CHARS)
    };
    if is_production(evaluation, &spellings) {
        evaluation.record(RuleVerdict::Deny, VerdictReason::Production(quote()));
    }

    let allow_rules = AllowRules::apply_if(command.is_literal);
    let is_decided = evaluation.apply_home_rules(allow_rules, |rule| match &rule.subject {
        RuleSubject::Command(allowed) if rule.verdict == RuleVerdict::Allow => {
            pattern::matches_command(allowed, &spellings[0])
        }
        _ => is_guarded_by(&spellings, rule),
    });

    let is_outward = outward::is_outward(&command.words);
    evaluation.decision.is_outward |= is_outward;
    if is_outward && !is_decided {
        evaluation.record(RuleVerdict::Ask, VerdictReason::Outward(quote()));
    }
    is_decided
}

/// Whether a `cd` is still in force is not known, so the path is judged both ways.
fn judge_write(evaluation: &mut Evaluation, folder: &str, path: &str) {
    for path in [paths::resolve(folder, path), paths::resolve("", path)] {
        if path.starts_with("/dev/") {
            continue;
        }
        let is_literal = paths::is_relative(&path) && !path.contains(['$', '`']);
        evaluation.judge_write(&path, 0, AllowRules::apply_if(is_literal));
    }
}

/// Looks for guarded commands anywhere in a line that its syntax tree does not fully explain.
fn judge_raw_text(evaluation: &mut Evaluation, line: &str) {
    let unquoted = line
        .replace("\\\n", "")
        .replace("\\n", "\n")
        .replace(['\'', '"', '\\'], "");
    for phrase in unquoted.split(['\n', ';', '&', '|', '(', ')', '`']) {
        let words: Vec<_> = phrase.split_whitespace().map(ShellWord::literal).collect();
        for start in 0..words.len() {
            let end = words.len().min(start + MAX_CANDIDATE_WORDS);
            judge_candidate(evaluation, words[start..end].to_vec());
        }
    }

    let words = unquoted.split(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '_' | '.'));
    if outward::can_be_made_of(&words.map(str::to_lowercase).collect()) {
        evaluation.record(RuleVerdict::Ask, VerdictReason::Unclear);
    }
}

/// Judges some words of unparsed text as if they were a command. Since that is only a guess, no
/// rule lends credentials for it.
fn judge_candidate(evaluation: &mut Evaluation, mut words: Vec<ShellWord>) {
    let program = words[0].text.rsplit(['=', '<']).next().unwrap_or_default();
    words[0] = ShellWord::literal(program);
    let spellings = pattern::spellings(&SimpleCommand {
        words,
        ..SimpleCommand::default()
    });

    if is_production(evaluation, &spellings) {
        let quote = text::truncate_end(&spellings[0], MAX_QUOTE_CHARS);
        evaluation.record(RuleVerdict::Deny, VerdictReason::Production(quote));
    }
    for rule in &evaluation.policy.harness.rules {
        if !is_guarded_by(&spellings, rule) {
            continue;
        }
        let reason = if rule.verdict == RuleVerdict::Deny {
            VerdictReason::Home(rule.reason.clone())
        } else {
            VerdictReason::Unclear
        };
        evaluation.record(rule.verdict, reason);
    }
}

/// Whether `rule` asks about or denies a command with one of these spellings.
fn is_guarded_by(spellings: &[String], rule: &HarnessRule) -> bool {
    let RuleSubject::Command(guarded) = &rule.subject else {
        return false;
    };
    rule.verdict != RuleVerdict::Allow && pattern::matches_any_spelling(guarded, spellings)
}

fn is_production(evaluation: &Evaluation, spellings: &[String]) -> bool {
    let mut patterns = evaluation
        .policy
        .projects
        .iter()
        .flat_map(|project| &project.production);
    patterns.any(|production| pattern::matches_any_spelling(production, spellings))
}
