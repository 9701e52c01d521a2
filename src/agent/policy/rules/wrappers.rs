//! Finds the commands that run inside another, as in `env`, `xargs` or `sh -c`.

use super::simple_command::SimpleCommand;
use super::word::{self, ShellWord};

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "ksh", "ash", "fish"];

/// A wrapper's words, its options that take a value, and how many operands come before the command.
const WRAPPERS: &[(&str, &str, usize)] = &[
    ("env", "-u -C --unset --chdir", 0),
    ("command", "", 0),
    ("builtin", "", 0),
    ("exec", "-a", 0),
    ("nohup", "", 0),
    ("setsid", "", 0),
    ("busybox", "", 0),
    ("coproc", "", 0),
    ("time", "-f -o --format --output", 0),
    ("timeout", "-s -k --signal --kill-after", 1),
    ("nice", "-n --adjustment", 0),
    ("ionice", "-c -n", 0),
    ("stdbuf", "-i -o -e", 0),
    ("flock", "-w -E --timeout", 1),
    (
        "xargs",
        "-I -n -P -L -d -E -s -a --max-args --max-procs --delimiter --arg-file",
        0,
    ),
    ("watch", "-n --interval", 0),
    ("sudo", "-u -g -h -p -C -D -R -T -U --user --group", 0),
    ("doas", "-u -C", 0),
    ("sshpass", "-p -f -d", 0),
    (
        "ssh",
        "-b -c -D -E -e -F -i -J -L -l -m -O -o -p -R -S -W -w",
        1,
    ),
    ("npx", "-p --package", 0),
    ("bunx", "-p --package", 0),
    ("uvx", "-p --python --from --with", 0),
    ("npm exec", "-p -w --package --workspace", 0),
    ("pnpm exec", "", 0),
    ("pnpm dlx", "--package", 0),
    ("yarn exec", "", 0),
    ("yarn dlx", "-p --package", 0),
    (
        "uv run",
        "-p --python --with --project --directory --group --extra",
        0,
    ),
    ("poetry run", "", 0),
    ("pipx run", "--spec", 0),
    ("bundle exec", "", 0),
    ("python -m", "", 0),
    ("python3 -m", "", 0),
];

/// What a wrapper or a shell is told to run.
pub enum NestedCommand {
    Command(SimpleCommand),
    /// Text for a shell.
    Source(String),
    /// A shell reads its commands from standard input, or from somewhere computed.
    Input,
}

/// What the command `words` runs in turn.
pub fn nested_commands(words: &[ShellWord]) -> Vec<NestedCommand> {
    let Some((program, arguments)) = words.split_first() else {
        return Vec::new();
    };
    let first = arguments.first().map(|word| word.text.as_str());
    match program.program() {
        "eval" => vec![NestedCommand::Source(word::join(arguments))],
        "trap" => match first {
            Some(source) => vec![NestedCommand::Source(source.into())],
            None => Vec::new(),
        },
        "command" if matches!(first, Some("-v" | "-V")) => Vec::new(),
        "find" => find_actions(arguments),
        "su" => {
            let start = arguments.iter().position(|word| word.text == "-c");
            parse_shell_arguments(&arguments[start.unwrap_or(0)..])
        }
        name if SHELLS.contains(&name) || matches!(name, "source" | ".") => {
            parse_shell_arguments(arguments)
        }
        name => parse_wrapper(name, arguments).into_iter().collect(),
    }
}

/// The commands of `find -exec` and its relatives.
fn find_actions(arguments: &[ShellWord]) -> Vec<NestedCommand> {
    let starts_action =
        |word: &ShellWord| matches!(&*word.text, "-exec" | "-execdir" | "-ok" | "-okdir");
    let ends_action = |word: &ShellWord| matches!(&*word.text, ";" | "+");
    arguments
        .split(starts_action)
        .skip(1)
        .filter_map(|action| action.split(ends_action).next())
        .map(|words| parse_command(words, false))
        .collect()
}

fn parse_command(words: &[ShellWord], is_literal: bool) -> NestedCommand {
    let assignment_count = words
        .iter()
        .take_while(|word| word.text.contains('='))
        .count();
    let (assignments, words) = words.split_at(assignment_count);
    NestedCommand::Command(SimpleCommand {
        assignments: assignments.into(),
        words: words.into(),
        is_literal,
    })
}

/// What a shell with these arguments runs: a `-c` string, a script file, or its input.
fn parse_shell_arguments(arguments: &[ShellWord]) -> Vec<NestedCommand> {
    let mut rest = arguments;
    let mut short_options = String::new();
    while let [option, after @ ..] = rest
        && option.text.starts_with(['-', '+'])
    {
        let is_short = !option.text.starts_with("--");
        if is_short {
            short_options += &option.text;
        }
        let has_value = if is_short {
            option.text.ends_with(['o', 'O'])
        } else {
            option.text.ends_with("file")
        };
        rest = after.get(usize::from(has_value)..).unwrap_or_default();
    }

    match rest.first() {
        Some(source) if short_options.contains('c') => {
            vec![NestedCommand::Source(source.text.clone())]
        }
        Some(file) if !short_options.contains('s') && file.text != "/dev/stdin" => {
            vec![parse_command(rest, true)]
        }
        _ => vec![NestedCommand::Input],
    }
}

/// What the program `name` runs, if it is one of [`WRAPPERS`].
fn parse_wrapper(name: &str, arguments: &[ShellWord]) -> Option<NestedCommand> {
    let WrapperCall {
        arguments: mut rest,
        options_with_value,
        mut operands_to_skip,
    } = find_wrapper(name, arguments)?;
    let mut is_literal = name != "xargs";
    loop {
        let (word, after) = rest.split_first()?;
        let precedes_source = matches!(
            (name, &*word.text),
            ("env", "-S" | "--split-string") | ("npx" | "npm" | "flock", "-c")
        );
        if precedes_source {
            return Some(NestedCommand::Source(word::join(after)));
        }

        if word.is_option() {
            // The options of `env` change the folder or the variables that the command runs with.
            is_literal &= name != "env";
            let has_value = options_with_value
                .split(' ')
                .any(|option| option == word.text);
            rest = after.get(usize::from(has_value)..)?;
        } else if operands_to_skip > 0 {
            rest = after;
            operands_to_skip -= 1;
        } else if matches!(name, "ssh" | "watch") {
            return Some(NestedCommand::Source(word::join(rest)));
        } else {
            return Some(parse_command(rest, is_literal));
        }
    }
}

/// A use of one of [`WRAPPERS`].
struct WrapperCall<'a> {
    /// What follows the wrapper's own words.
    arguments: &'a [ShellWord],
    options_with_value: &'static str,
    operands_to_skip: usize,
}

fn find_wrapper<'a>(name: &str, arguments: &'a [ShellWord]) -> Option<WrapperCall<'a>> {
    let first_argument = arguments.first().map(|word| word.text.as_str());
    for &(wrapper, options_with_value, operands_to_skip) in WRAPPERS {
        let arguments = match wrapper.split_once(' ') {
            Some((program, verb)) if program == name && first_argument == Some(verb) => {
                &arguments[1..]
            }
            None if wrapper == name => arguments,
            _ => continue,
        };
        return Some(WrapperCall {
            arguments,
            options_with_value,
            operands_to_skip,
        });
    }
    None
}
