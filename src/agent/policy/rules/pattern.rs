//! Patterns in which `*` matches anything, and the spellings of a command that they are tried on.

use super::script::Part;
use super::word::{self, Word};

pub fn matches(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text
        .strip_prefix(first)
        .and_then(|text| text.strip_suffix(last));
    between
        .and_then(|text| {
            middle
                .split('*')
                .try_fold(text, |text, piece| Some(text.split_once(piece)?.1))
        })
        .is_some()
}

/// For a rule that allows. `make *` also covers a bare `make`.
pub fn matches_command(pattern: &str, text: &str) -> bool {
    matches(pattern, text)
        || pattern
            .strip_suffix(" *")
            .is_some_and(|bare| matches(bare, text))
}

/// For a rule that guards: `./deploy.sh` is the same program from any folder.
pub fn catches(pattern: &str, spellings: &[String]) -> bool {
    let program = pattern.split(' ').next().unwrap_or_default();
    let slash = program
        .rfind('/')
        .filter(|_| !program.starts_with('*') && !program.contains("/*"));
    let short = slash.map_or(pattern, |slash| &pattern[slash + 1..]);
    spellings
        .iter()
        .any(|text| matches_command(pattern, text) || matches_command(short, text))
}

/// The part as typed, then with its variables, without its program's folder, and without its global
/// options.
pub fn spellings(part: &Part) -> Vec<String> {
    let typed = word::join(&part.words);
    let mut all = vec![typed.clone()];
    if !part.assignments.is_empty() {
        all.push(format!("{} {typed}", word::join(&part.assignments)));
    }
    let Some((program, arguments)) = part.words.split_first() else {
        return all;
    };
    let spell = |words: &[Word]| {
        format!("{} {}", program.program(), word::join(words))
            .trim_end()
            .to_owned()
    };
    all.push(spell(arguments));
    for start in word::subcommands(arguments)
        .into_iter()
        .filter(|start| *start > 0)
    {
        let (options, rest) = arguments.split_at(start);
        all.extend([
            spell(rest),
            format!("{} {}", spell(rest), word::join(options)),
        ]);
    }
    all
}
