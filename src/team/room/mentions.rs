//! Finds the mentions that are typed as text, such as `@A_Architect`, `@A Bot` and `@架构`.

use crate::chat::markdown;
use crate::config::{BotId, Profiles, TEAM_MENTIONS};

/// The second is the full-width form, which Chinese input methods give.
const AT_SIGNS: [char; 2] = ['@', '＠'];
/// A shorter name is too easily like another word. In Chinese, three characters are enough.
const MIN_MISTYPED_BYTES: usize = 4;
const MIN_MISTYPED_CHARS: usize = 3;
const NO_BREAK_SPACE: char = '\u{a0}';

/// Whom a text mentions.
#[derive(Debug, Default, PartialEq)]
pub struct Mentions {
    /// In the order of their first mention.
    pub bots: Vec<BotId>,
    /// Whether the text has `@team`.
    pub team: bool,
    /// The name that the first mistyped mention is nearly.
    pub near_miss: Option<String>,
}

impl Mentions {
    /// Finds the mentions in Markdown. Code, quotes, links and e-mail addresses hold none.
    pub fn in_markdown(text: &str, profiles: &Profiles) -> Self {
        if !text.contains(AT_SIGNS) {
            return Self::default();
        }
        // In a chat a quote ends with its line, where Markdown would run it on into the next.
        let mut source = String::new();
        for line in text.trim_start().lines() {
            source.push_str(line);
            source.push_str(if line.starts_with('>') { "\n\n" } else { "\n" });
        }
        let (mentions, _) = Self::extract(&markdown::mentionable_text(&source), profiles);
        mentions
    }

    /// Finds the mentions in plain text, and also returns the text without them.
    pub fn extract(text: &str, profiles: &Profiles) -> (Self, String) {
        let mut mentions = Self::default();
        let mut other_text = String::new();
        let mut rest = text;
        let mut word = PrecedingWord::default();
        while let Some((before, after)) = rest.split_once(AT_SIGNS) {
            other_text.push_str(before);
            word.read(before);
            let is_address = word.continues_as_address(after);
            if !is_address && let Some((target, after_name)) = longest_name_at(after, profiles) {
                match target {
                    Target::Bot(bot) => mentions.add(bot),
                    Target::Team => mentions.team = true,
                }
                rest = after_name;
                word = PrecedingWord {
                    follows_mention: true,
                    ..PrecedingWord::default()
                };
            } else {
                if !is_address && mentions.near_miss.is_none() {
                    mentions.near_miss = nearly_a_name_at(after, profiles);
                }
                other_text.push('@');
                rest = after;
            }
        }
        other_text.push_str(rest);
        (mentions, other_text)
    }

    pub fn add(&mut self, bot: &BotId) {
        if !self.bots.contains(bot) {
            self.bots.push(bot.clone());
        }
    }
}

#[derive(Clone, Copy)]
enum Target<'a> {
    Bot(&'a BotId),
    Team,
}

/// What is known of the visible ASCII characters just before an `@`. They may have earlier `@`s
/// among them, so they are read in pieces.
#[derive(Default)]
struct PrecedingWord {
    is_url: bool,
    is_path: bool,
    follows_mention: bool,
    ends_in_name_character: bool,
}

impl PrecedingWord {
    /// Reads the text from one `@` to the next.
    fn read(&mut self, text: &str) {
        let tail = text
            .rsplit(|c: char| !c.is_ascii_graphic())
            .next()
            .unwrap_or_default();
        let continues_url = self.is_url && tail.len() == text.len();
        self.is_url = continues_url || tail.contains("://") || tail.starts_with("www.");
        self.ends_in_name_character = tail.ends_with(is_name_character);
        // In "@A/@B", the slash only separates two names.
        let is_separator = self.follows_mention && text.trim_matches(['*', '_', ' ']) == "/";
        self.is_path = tail.ends_with(['/', '\\']) && !is_separator;
        self.follows_mention = false;
    }

    /// Whether an `@` between this word and `after` belongs to a link, a path or an address.
    fn continues_as_address(&self, after: &str) -> bool {
        self.is_url
            || self.is_path
            || (self.ends_in_name_character && after.starts_with(is_name_character))
    }
}

/// Whose name `text` starts with, and what follows that name.
fn longest_name_at<'p, 't>(text: &'t str, profiles: &'p Profiles) -> Option<(Target<'p>, &'t str)> {
    let bot_names = profiles.iter().flat_map(|profile| {
        let target = Target::Bot(&profile.id);
        profile
            .names
            .iter()
            .map(move |name| (name.as_str(), target))
    });
    let team_names = TEAM_MENTIONS.map(|name| (name, Target::Team));
    bot_names
        .chain(team_names)
        .filter_map(|(name, target)| Some((target, strip_name(text, name)?)))
        .min_by_key(|(_, rest)| rest.len())
}

/// The name that `text` starts with but for one slip of the fingers.
fn nearly_a_name_at(text: &str, profiles: &Profiles) -> Option<String> {
    let word = text.split(|c| !is_name_character(c)).next()?;
    if continues_as_path(text.strip_prefix(word)?) {
        return None;
    }
    let bot_names = profiles.iter().flat_map(|profile| &profile.names);
    let mut names = bot_names.map(String::as_str).chain(TEAM_MENTIONS);
    let meant = names.find(|name| {
        let length = name.chars().count();
        // Chinese has no space that would show where the name ends.
        let typed: String = if name.is_ascii() {
            word.to_lowercase()
        } else {
            text.chars().take(length).collect()
        };
        let is_long_enough = name.len() >= MIN_MISTYPED_BYTES && length >= MIN_MISTYPED_CHARS;
        let is_cut_short = typed.len() >= MIN_MISTYPED_BYTES && name.starts_with(&typed);
        let is_one_slip_away = || strsim::damerau_levenshtein(&typed, name) <= 1 + length / 8;
        is_long_enough && typed.len() <= 2 * name.len() && (is_cut_short || is_one_slip_away())
    });
    meant.map(String::from)
}

/// Whether a name that `rest` follows is part of a domain, a path or a package's name.
fn continues_as_path(rest: &str) -> bool {
    let mut following = rest.chars();
    match (following.next(), following.next()) {
        (Some('.' | '-'), Some(next)) => next.is_ascii_lowercase(),
        (Some('/' | '\\'), Some(next)) => is_name_character(next),
        _ => false,
    }
}

/// What follows `name`, if `text` starts with it as a whole name. `name` is in lower case.
fn strip_name<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut typed = text.chars();
    for wanted in name.chars() {
        let c = typed.next()?;
        let is_same = c.to_lowercase().eq([wanted]) || (wanted == ' ' && c == NO_BREAK_SPACE);
        if !is_same {
            return None;
        }
    }
    let rest = typed.as_str();

    // `@hermes2` is another name.
    let is_longer_name = rest.starts_with(is_name_character);
    if name.ends_with(is_name_character) && (is_longer_name || continues_as_path(rest)) {
        return None;
    }
    Some(rest)
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_is_a_whole_name_in_prose() {
        let config = crate::config::tests::load(&[], &[]).unwrap();
        let cases = [
            ("@A_Architect看一下", "a_architect"),
            ("请＠架构师和@B bot,再@架构ok", "a_architect b_coder"),
            ("**@b_coder**/@hermes@arch.", "b_coder hermes a_architect"),
            ("看下这个bug@架构", "a_architect"),
            ("> 报错\n@程序员 看看", "b_coder"),
            ("@team: go", "team"),
            ("@A/@b 看一下，@B看", "a_architect b_coder"),
            ("@hermes2 @teams @ hermes @about", ""),
            ("node_modules/@team @team/ui @team-ui C:\\x\\@team ./@b", ""),
            ("ops@hermes 运维@hermes.example", ""),
            ("https://host/@x/@hermes, [@b_coder](https://host)", ""),
            ("https://host/x，@hermes", "hermes"),
            ("`@hermes`\n```\n@b_coder\n```\n> @team", ""),
        ];
        for (text, expected) in cases {
            let Mentions { bots, team, .. } = Mentions::in_markdown(text, &config.profiles);
            let mut found: Vec<_> = bots.iter().map(BotId::as_str).collect();
            if team {
                found.push("team");
            }
            assert_eq!(found.join(" "), expected, "{text}");
        }

        let (_, other_text) = Mentions::extract("@B Bot /stop a@b", &config.profiles);
        assert_eq!(other_text, " /stop a@b");
    }

    #[test]
    fn a_slip_in_a_name_is_noticed() {
        let config = crate::config::tests::load(&[], &[]).unwrap();
        let cases = [
            ("@hemres hello", Some("hermes")),
            ("@Herme", Some("hermes")),
            ("@bcoder看下", Some("b_coder")),
            ("@architecht", Some("architect")),
            ("@taem", Some("team")),
            ("@程序猿看下", Some("程序员")),
            ("@c @li @Override @小王", None),
            ("`@hemres` me@hemres.example @teams/ui @team/ui", None),
        ];
        for (text, expected) in cases {
            let mentions = Mentions::in_markdown(text, &config.profiles);
            assert_eq!(mentions.near_miss.as_deref(), expected, "{text}");
        }
    }
}
