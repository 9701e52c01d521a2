//! Recognises a command in a person's own words, without any I/O.

use super::command::{Command, NAMES};
use crate::base::text::closest_match;
use crate::config::{BotId, Room};

/// What a command starts with. A Chinese keyboard makes the other two from the slash key.
pub(super) const SLASHES: [char; 3] = ['/', '／', '、'];

/// Words that are a command even without a slash, if they are the whole message.
const BARE_WORDS: [(&str, Command); 6] = [
    ("stop", Command::Stop),
    ("停", Command::Stop),
    ("停止", Command::Stop),
    ("halt", Command::Halt),
    ("叫停", Command::Halt),
    ("全部停止", Command::Halt),
];

/// Further names that are understood after a slash.
const EXTRA_NAMES: [(&str, Command); 6] = [
    // Telegram sends `/start` when a person first opens the chat.
    ("start", Command::Help),
    ("compact", Command::Compress),
    ("proposals", Command::Proposal),
    ("routines", Command::Routine),
    ("cron", Command::Routine),
    ("定时任务", Command::Routine),
];

/// A command with its arguments.
#[derive(Debug, PartialEq)]
pub struct Invocation {
    pub command: Command,
    pub arguments: Vec<String>,
    /// The bots that the message mentions.
    pub bots: Vec<BotId>,
    /// It was a stop word with no slash.
    pub is_bare: bool,
}

impl Invocation {
    /// The bots that the message mentions, or else all of the room's.
    pub(super) fn bots_or_all<'a>(&'a self, room: &'a Room) -> &'a [BotId] {
        if self.bots.is_empty() {
            &room.bots
        } else {
            &self.bots
        }
    }

    /// The bot that is mentioned before the command in `text`, as in "@coder /remember …".
    pub(super) fn leading_bot(&self, text: &str) -> Option<BotId> {
        if text.starts_with('@') {
            self.bots.first().cloned()
        } else {
            None
        }
    }

    /// The first `@name` that is no bot's. The names of bots are not among the arguments.
    pub(super) fn unknown_mention(&self) -> Option<&String> {
        self.arguments.iter().find(|word| word.starts_with('@'))
    }
}

/// What a message is meant as: a command, or talk.
#[derive(Debug, PartialEq)]
pub enum Intent {
    Command(Invocation),
    /// It looks like a command, but none has its name. With the closest name, if one is close.
    UnknownCommand(Option<&'static str>),
    Talk,
}

impl Intent {
    pub fn invocation(&self) -> Option<&Invocation> {
        match self {
            Self::Command(invocation) => Some(invocation),
            Self::UnknownCommand(_) | Self::Talk => None,
        }
    }
}

/// `words` is the message without its mentions of `bots`.
pub fn parse(words: &str, bots: &[BotId]) -> Intent {
    let words = words.trim_start_matches(|c: char| c.is_whitespace() || ",，:：".contains(c));
    let Some(line) = words.strip_prefix(SLASHES) else {
        return parse_bare_word(words, bots);
    };
    let (name, rest) = split_first_word(line);
    let name = trim_closing_punctuation(name).to_lowercase();
    let has_arguments = !rest.trim().is_empty();

    let Some(command) = find_command(&name) else {
        if !words.starts_with('/') {
            return Intent::Talk;
        }
        return parse_unknown_name(&name, has_arguments);
    };
    if has_arguments && is_start_of_a_sentence(command, bots) {
        return Intent::Talk;
    }
    Intent::Command(Invocation {
        command,
        arguments: rest.split_whitespace().map(String::from).collect(),
        bots: bots.to_vec(),
        is_bare: false,
    })
}

fn parse_bare_word(words: &str, bots: &[BotId]) -> Intent {
    let word = trim_closing_punctuation(words);
    for (bare_word, command) in BARE_WORDS {
        if bare_word.eq_ignore_ascii_case(word) {
            return Intent::Command(Invocation {
                command,
                arguments: Vec::new(),
                bots: bots.to_vec(),
                is_bare: true,
            });
        }
    }
    Intent::Talk
}

fn find_command(typed: &str) -> Option<Command> {
    for (command, name, alias) in NAMES {
        if typed == name || typed == alias {
            return Some(command);
        }
    }
    let mut other_names = BARE_WORDS.into_iter().chain(EXTRA_NAMES);
    let (_, command) = other_names.find(|(name, _)| *name == typed)?;
    Some(command)
}

/// Whether further words after this command's name make the message a sentence.
fn is_start_of_a_sentence(command: Command, bots: &[BotId]) -> bool {
    match command {
        // "@coder /status returns 500" is about a path.
        Command::Status
        | Command::Bots
        | Command::Help
        | Command::Reload
        | Command::Usage
        | Command::Board => !bots.is_empty(),
        Command::New => true,
        _ => false,
    }
}

fn parse_unknown_name(name: &str, has_arguments: bool) -> Intent {
    let is_a_word = !name.is_empty() && name.chars().all(|c| c.is_alphabetic() || c == '_');
    if !is_a_word {
        return Intent::Talk;
    }
    let suggestion = closest_match(name, NAMES.map(|(_, name, _)| name));
    // "/tmp is full" is a sentence.
    if suggestion.is_none() && has_arguments {
        return Intent::Talk;
    }
    Intent::UnknownCommand(suggestion)
}

/// Whether the character ends a command's name or a leading argument.
pub(super) fn is_separator(c: char) -> bool {
    c.is_whitespace() || ":：".contains(c)
}

/// Splits at the first separator. Neither part is trimmed.
pub(super) fn split_first_word(line: &str) -> (&str, &str) {
    line.split_once(is_separator).unwrap_or((line, ""))
}

/// Reads the number of a task, a debate or the like as people type it: `7`, `#7` or `7,`.
pub(super) fn parse_number(word: &str) -> Option<u64> {
    word.trim_start_matches(['#', '＃'])
        .trim_end_matches([',', '，', '.', '。'])
        .parse()
        .ok()
}

fn trim_closing_punctuation(text: &str) -> &str {
    text.trim_end_matches(|c: char| c.is_whitespace() || ".!?,;~。！？，；～…".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_told_from_talk() {
        let cases = [
            ("/stop", "stop"),
            (" ／HALT！", "halt"),
            ("、旁听 所有人", "listen 所有人"),
            ("/全部停止", "halt"),
            ("/记住：回复要简短", "remember 回复要简短"),
            (", Stop!!", "bare stop"),
            ("停止。", "bare stop"),
            ("全部停止！", "bare halt"),
            ("stop the build", "talk"),
            ("don't /stop", "talk"),
            ("继续", "talk"),
            ("、然后呢", "talk"),
            ("/etc/hosts", "talk"),
            ("/tmp is full", "talk"),
            ("/hlat now", "unknown halt"),
            ("/deploy", "unknown "),
        ];
        for (words, expected) in cases {
            let description = match parse(words, &[]) {
                Intent::Command(invocation) => {
                    let mut parts = Vec::new();
                    if invocation.is_bare {
                        parts.push("bare");
                    }
                    parts.push(invocation.command.name());
                    parts.extend(invocation.arguments.iter().map(String::as_str));
                    parts.join(" ")
                }
                Intent::UnknownCommand(suggestion) => {
                    format!("unknown {}", suggestion.unwrap_or_default())
                }
                Intent::Talk => "talk".into(),
            };
            assert_eq!(description, expected, "{words}");
        }
    }
}
