//! The commands that may run unasked where there is no sandbox.

use super::paths;
use super::script::Part;
use super::word::Word;

/// Programs that only read, and how the options start that make them write, run something, or take
/// names from a file. `git` is absent because a repository's own configuration can make it run
/// anything.
const READERS: &[(&str, &str)] = &[
    (
        "ls cat head tail nl cut tr cmp stat grep pwd echo true false basename dirname",
        "",
    ),
    ("wc du", "--f"),
    ("rg", "--pre --hostname-bin"),
    ("find", "-exec -ok -delete -fprint -fls -files0"),
];

pub fn is_read_only(part: &Part) -> bool {
    let Some((program, arguments)) = part.words.split_first() else {
        return false;
    };
    let is_reader = |&(programs, unsafe_options): &(&str, &str)| {
        let is_unsafe = |word: &Word| {
            unsafe_options
                .split_whitespace()
                .any(|start| word.text.starts_with(start))
        };
        programs.split(' ').any(|name| name == program.text) && !arguments.iter().any(is_unsafe)
    };
    // A bare `cd` goes home, and `cd -` goes anywhere.
    let descends = program.text == "cd"
        && matches!(arguments, [folder] if !folder.is_option() && !folder.text.is_empty());
    part.plain && (descends || READERS.iter().any(is_reader)) && arguments.iter().all(stays_inside)
}

/// A glob can expand to `..`, or to a file named like an option.
fn stays_inside(word: &Word) -> bool {
    let holds_path =
        word.is_option() && (word.text.contains(['/', '~']) || word.text.contains(".."));
    !word.glob && !holds_path && paths::is_relative(&word.text)
}
