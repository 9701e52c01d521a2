//! Patterns in which `*` matches anything, and the spellings of a command that they are tried on.

use super::simple_command::SimpleCommand;
use super::word::{self, ShellWord};

pub fn matches(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let Some(mut remaining) = text
        .strip_prefix(first)
        .and_then(|text| text.strip_suffix(last))
    else {
        return false;
    };

    for piece in middle.split('*') {
        let Some((_, after)) = remaining.split_once(piece) else {
            return false;
        };
        remaining = after;
    }
    true
}

/// Like [`matches()`], but `make *` also covers a bare `make`. An `allow` rule must match this way.
pub fn matches_command(pattern: &str, text: &str) -> bool {
    matches(pattern, text)
        || pattern
            .strip_suffix(" *")
            .is_some_and(|bare| matches(bare, text))
}

/// The looser match of an `ask` or `deny` rule: any spelling counts, and `./deploy.sh` is the same
/// program from any folder.
pub fn matches_any_spelling(pattern: &str, spellings: &[String]) -> bool {
    let program = pattern.split(' ').next().unwrap_or_default();
    let has_wildcard_folder = program.starts_with('*') || program.contains("/*");
    let without_folder = match program.rfind('/') {
        Some(slash) if !has_wildcard_folder => &pattern[slash + 1..],
        _ => pattern,
    };
    spellings
        .iter()
        .any(|text| matches_command(pattern, text) || matches_command(without_folder, text))
}

/// The command as typed, and then with its variables, without its program's folder, and with its
/// global options left out or moved to the end.
pub fn spellings(command: &SimpleCommand) -> Vec<String> {
    let typed = word::join(&command.words);
    let mut spellings = vec![typed.clone()];
    if !command.assignments.is_empty() {
        spellings.push(format!("{} {typed}", word::join(&command.assignments)));
    }
    let Some((program, arguments)) = command.words.split_first() else {
        return spellings;
    };

    let spell = |words: &[ShellWord]| {
        format!("{} {}", program.program(), word::join(words))
            .trim_end()
            .to_owned()
    };
    spellings.push(spell(arguments));
    for start in word::subcommand_positions(arguments)
        .into_iter()
        .filter(|start| *start > 0)
    {
        let (options, rest) = arguments.split_at(start);
        spellings.push(spell(rest));
        spellings.push(format!("{} {}", spell(rest), word::join(options)));
    }
    spellings
}
