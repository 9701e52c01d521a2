//! Typed mentions such as `@A_Architect`, `@A Bot` and `@架构`. Pure.

use crate::chat::markdown;
use crate::config::{BotId, Profiles, TEAM_MENTIONS};

#[derive(Debug, Default, PartialEq)]
pub struct Mentions {
    /// In the order of their first mention.
    pub bots: Vec<BotId>,
    pub team: bool,
}

impl Mentions {
    /// Those in Markdown. Code, quotes, links and e-mail addresses hold none.
    pub fn in_prose(text: &str, profiles: &Profiles) -> Self {
        if !text.contains(['@', '＠']) {
            return Self::default();
        }
        // In a chat a quote ends with its line, where Markdown would run it on into the next.
        let lines = text
            .trim_start()
            .lines()
            .flat_map(|line| [line, if line.starts_with('>') { "\n\n" } else { "\n" }]);
        Self::take(
            &markdown::mentionable_text(&lines.collect::<String>()),
            profiles,
        )
        .0
    }

    /// Those in plain text, and the text without them.
    pub fn take(text: &str, profiles: &Profiles) -> (Self, String) {
        let (mut mentions, mut left, mut rest) = (Self::default(), String::new(), text);
        // What has been read of the run of ASCII that the next `@` may be part of.
        let mut run = Run::default();
        while let Some((before, after)) = rest.split_once(['@', '＠']) {
            left.push_str(before);
            run.read(before);
            let bots = profiles
                .iter()
                .flat_map(|bot| bot.names.iter().map(|name| (name.as_str(), Some(&bot.id))));
            let named = bots
                .chain(TEAM_MENTIONS.map(|name| (name, None)))
                .filter_map(|(name, bot)| Some((after_name(after, name)?, bot)));
            match named
                .min_by_key(|(after, _)| after.len())
                .filter(|_| !run.is_address(after))
            {
                Some((after, bot)) => {
                    mentions.team |= bot.is_none();
                    bot.into_iter().for_each(|bot| mentions.add(bot));
                    (rest, run) = (after, Run::default());
                }
                None => {
                    left.push('@');
                    rest = after;
                }
            }
        }
        (mentions, left + rest)
    }

    pub fn add(&mut self, bot: &BotId) {
        if !self.bots.contains(bot) {
            self.bots.push(bot.clone());
        }
    }
}

#[derive(Default)]
struct Run {
    is_url: bool,
    ends_in_word: bool,
}

impl Run {
    fn read(&mut self, text: &str) {
        let tail = text
            .rsplit(|c: char| !c.is_ascii_graphic())
            .next()
            .unwrap_or_default();
        self.is_url = self.is_url && tail.len() == text.len()
            || tail.contains("://")
            || tail.starts_with("www.");
        self.ends_in_word = tail.ends_with(is_name_character);
    }

    /// Whether an `@` between this run and `after` belongs to a link or an e-mail address.
    fn is_address(&self, after: &str) -> bool {
        self.is_url || self.ends_in_word && after.starts_with(is_name_character)
    }
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// What follows `name`, if `text` starts with it. `name` is in lower case.
fn after_name<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut typed = text.chars();
    let same =
        |c: char, wanted: char| c.to_lowercase().eq([wanted]) || wanted == ' ' && c == '\u{a0}';
    if !name
        .chars()
        .all(|wanted| typed.next().is_some_and(|c| same(c, wanted)))
    {
        return None;
    }
    let after = typed.as_str();
    // `@hermes2` is another name, and `@hermes.example` a domain.
    let goes_on = after.starts_with(is_name_character)
        || after
            .strip_prefix('.')
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_lowercase()));
    (!goes_on || !name.ends_with(is_name_character)).then_some(after)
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
            ("@hermes2 @teams @ hermes @a bother", ""),
            ("ops@hermes 运维@hermes.example", ""),
            ("https://host/@x/@hermes, [@b_coder](https://host)", ""),
            ("https://host/x，@hermes", "hermes"),
            ("`@hermes`\n```\n@b_coder\n```\n> @team", ""),
        ];
        for (text, expected) in cases {
            let Mentions { bots, team } = Mentions::in_prose(text, &config.profiles);
            let found: Vec<_> = bots
                .iter()
                .map(BotId::as_str)
                .chain(team.then_some("team"))
                .collect();
            assert_eq!(found.join(" "), expected, "{text}");
        }
        assert_eq!(
            Mentions::take("@B Bot /stop a@b", &config.profiles).1,
            " /stop a@b"
        );
    }
}
