//! The commands that may run without approval where there is no sandbox.

use super::paths;
use super::simple_command::SimpleCommand;
use super::word::ShellWord;

/// Programs that only read, each with the prefixes of the options that make it write, run
/// something, or take file names from a file. `git` is absent because a repository's own
/// configuration can make it run anything.
const READ_ONLY_PROGRAMS: &[(&str, &str)] = &[
    (
        "ls cat head tail nl cut tr cmp stat grep pwd echo true false basename dirname",
        "",
    ),
    ("wc du", "--f"),
    ("rg", "--pre --hostname-bin"),
    ("find", "-exec -ok -delete -fprint -fls -files0"),
];

pub fn is_read_only(command: &SimpleCommand) -> bool {
    let Some((program, arguments)) = command.words.split_first() else {
        return false;
    };
    // A bare `cd` goes home, and `cd -` goes anywhere.
    let enters_subfolder = program.text == "cd"
        && matches!(arguments, [folder] if !folder.is_option() && !folder.text.is_empty());
    command.is_literal
        && (enters_subfolder || only_reads(program, arguments))
        && arguments.iter().all(stays_inside)
}

/// Whether an argument can only name something below the current folder. A glob does not qualify:
/// it can expand to `..`, or to a file named like an option.
fn stays_inside(word: &ShellWord) -> bool {
    let is_option_with_path =
        word.is_option() && (word.text.contains(['/', '~']) || word.text.contains(".."));
    !word.has_glob && !is_option_with_path && paths::is_relative(&word.text)
}

fn only_reads(program: &ShellWord, arguments: &[ShellWord]) -> bool {
    READ_ONLY_PROGRAMS.iter().any(|(programs, unsafe_options)| {
        let is_unsafe = |word: &ShellWord| {
            unsafe_options
                .split_whitespace()
                .any(|prefix| word.text.starts_with(prefix))
        };
        programs.split(' ').any(|name| name == program.text) && !arguments.iter().any(is_unsafe)
    })
}
