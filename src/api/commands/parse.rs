//! Recognises a command in a person's own words. Pure.

use super::{Command, NAMES};
use crate::base::text::closest_match;
use crate::config::BotId;

const BARE_WORDS: [(&str, Command); 6] = [
    ("stop", Command::Stop),
    ("停", Command::Stop),
    ("停止", Command::Stop),
    ("halt", Command::Halt),
    ("叫停", Command::Halt),
    ("全部停止", Command::Halt),
];

#[derive(Debug, PartialEq)]
pub struct Invocation {
    pub command: Command,
    pub arguments: Vec<String>,
    /// The bots that the message mentions.
    pub bots: Vec<BotId>,
    /// It was a stop word with no slash.
    pub is_bare: bool,
}

#[derive(Debug, PartialEq)]
pub enum Parsed {
    Command(Invocation),
    /// It was meant as a command, perhaps this one.
    Unknown(Option<&'static str>),
    Talk,
}

/// `words` is the message without its mentions of `bots`.
pub fn parse(words: &str, bots: &[BotId]) -> Parsed {
    let found = |command, rest: &str, is_bare| {
        let arguments = rest.split_whitespace().map(String::from).collect();
        Parsed::Command(Invocation {
            command,
            arguments,
            bots: bots.to_vec(),
            is_bare,
        })
    };
    let words = words.trim_start_matches(|c: char| c.is_whitespace() || ",，:：".contains(c));
    let Some(line) = words.strip_prefix(['/', '／', '、']) else {
        let word = without_closing_punctuation(words);
        let bare = BARE_WORDS
            .iter()
            .find(|(bare, _)| bare.eq_ignore_ascii_case(word));
        return bare.map_or(Parsed::Talk, |(_, command)| found(*command, "", true));
    };
    let (name, rest) = split_name(line);
    let name = without_closing_punctuation(name).to_lowercase();
    let has_more = !rest.trim().is_empty();
    let named = NAMES
        .iter()
        .flat_map(|(command, name, alias)| [(*name, *command), (*alias, *command)]);
    // Telegram sends `/start` when a person first opens the chat.
    match named
        .chain(BARE_WORDS)
        .chain([
            ("start", Command::Help),
            ("compact", Command::Compress),
            ("proposals", Command::Proposal),
        ])
        .chain(["routines", "cron", "定时任务"].map(|name| (name, Command::Routine)))
        .find(|(known, _)| *known == name)
    {
        // "@coder /status returns 500" is about a path.
        Some((
            _,
            Command::Status
            | Command::Bots
            | Command::Help
            | Command::Reload
            | Command::Usage
            | Command::Board,
        )) if has_more && !bots.is_empty() => Parsed::Talk,
        Some((_, Command::New)) if has_more => Parsed::Talk,
        Some((_, command)) => found(command, rest, false),
        None if !words.starts_with('/')
            || name.is_empty()
            || !name.chars().all(|c| c.is_alphabetic() || c == '_') =>
        {
            Parsed::Talk
        }
        // "/tmp is full" is a sentence.
        None => match closest_match(&name, NAMES.map(|(_, name, _)| name)) {
            None if has_more => Parsed::Talk,
            meant => Parsed::Unknown(meant),
        },
    }
}

/// A command's name, and what follows it.
pub(super) fn split_name(line: &str) -> (&str, &str) {
    line.split_once(|c: char| c.is_whitespace() || ":：".contains(c))
        .unwrap_or((line, ""))
}

fn without_closing_punctuation(text: &str) -> &str {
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
            let parsed = match parse(words, &[]) {
                Parsed::Command(Invocation {
                    command,
                    arguments,
                    is_bare,
                    ..
                }) => {
                    let words = is_bare
                        .then_some("bare")
                        .into_iter()
                        .chain([command.name()]);
                    words
                        .chain(arguments.iter().map(String::as_str))
                        .collect::<Vec<_>>()
                        .join(" ")
                }
                Parsed::Unknown(meant) => format!("unknown {}", meant.unwrap_or_default()),
                Parsed::Talk => "talk".into(),
            };
            assert_eq!(parsed, expected, "{words}");
        }
    }
}
