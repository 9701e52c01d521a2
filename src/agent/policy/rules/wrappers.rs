//! Programs that run another command.

use super::script::Part;
use super::word::{self, Word};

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

pub enum Inner {
    Command(Part),
    /// Text for a shell.
    Source(String),
    /// A shell reads its commands from standard input, or from somewhere computed.
    Input,
}

/// What the command `words` runs in its turn.
pub fn inside(words: &[Word]) -> Vec<Inner> {
    let Some((program, arguments)) = words.split_first() else {
        return Vec::new();
    };
    let first = arguments.first().map(|word| word.text.as_str());
    match program.program() {
        "eval" => vec![Inner::Source(word::join(arguments))],
        "trap" => first
            .map(|source| Inner::Source(source.into()))
            .into_iter()
            .collect(),
        "command" if matches!(first, Some("-v" | "-V")) => Vec::new(),
        "find" => {
            let actions = arguments
                .split(|word| matches!(&*word.text, "-exec" | "-execdir" | "-ok" | "-okdir"));
            let commands = actions
                .skip(1)
                .filter_map(|rest| rest.split(|w| matches!(&*w.text, ";" | "+")).next());
            commands.map(|words| command(words, false)).collect()
        }
        "su" => shell(
            &arguments[arguments
                .iter()
                .position(|word| word.text == "-c")
                .unwrap_or_default()..],
        ),
        name if SHELLS.contains(&name) || matches!(name, "source" | ".") => shell(arguments),
        name => wrapped(name, arguments).into_iter().collect(),
    }
}

fn command(words: &[Word], plain: bool) -> Inner {
    let (assignments, words) = words.split_at(
        words
            .iter()
            .take_while(|word| word.text.contains('='))
            .count(),
    );
    Inner::Command(Part {
        assignments: assignments.into(),
        words: words.into(),
        plain,
    })
}

fn shell(arguments: &[Word]) -> Vec<Inner> {
    let (mut rest, mut letters) = (arguments, String::new());
    while let [option, after @ ..] = rest
        && option.text.starts_with(['-', '+'])
    {
        let short = !option.text.starts_with("--");
        letters += if short { &option.text } else { "" };
        let has_value = if short {
            option.text.ends_with(['o', 'O'])
        } else {
            option.text.ends_with("file")
        };
        rest = after.get(usize::from(has_value)..).unwrap_or_default();
    }
    match rest.first() {
        Some(source) if letters.contains('c') => vec![Inner::Source(source.text.clone())],
        Some(file) if !letters.contains('s') && file.text != "/dev/stdin" => {
            vec![command(rest, true)]
        }
        _ => vec![Inner::Input],
    }
}

fn wrapped(name: &str, arguments: &[Word]) -> Option<Inner> {
    let (mut rest, valued, mut operands) =
        WRAPPERS.iter().find_map(|&(wrapper, valued, operands)| {
            let rest = match wrapper.split_once(' ') {
                Some((program, verb)) if program == name && arguments.first()?.text == verb => {
                    &arguments[1..]
                }
                None if wrapper == name => arguments,
                _ => return None,
            };
            Some((rest, valued, operands))
        })?;
    let mut plain = name != "xargs";
    loop {
        let (word, after) = rest.split_first()?;
        if matches!(
            (name, &*word.text),
            ("env", "-S" | "--split-string") | ("npx" | "npm" | "flock", "-c")
        ) {
            return Some(Inner::Source(word::join(after)));
        } else if word.is_option() {
            // These options change the folder or the variables that the command runs with.
            plain &= name != "env";
            rest = after.get(usize::from(valued.split(' ').any(|option| option == word.text))..)?;
        } else if operands > 0 {
            (rest, operands) = (after, operands - 1);
        } else if matches!(name, "ssh" | "watch") {
            return Some(Inner::Source(word::join(rest)));
        } else {
            return Some(command(rest, plain));
        }
    }
}
