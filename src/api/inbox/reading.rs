//! What a person's message says, and to whom. Pure.

use crate::api::commands::{self, Command, Invocation, Parsed};
use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::chat::Span;
use crate::config::{BotId, Config, Room};
use crate::team::room::Mentions;

/// Characters of one message that are kept.
const LONGEST: usize = 32_000;
/// Stands in a person's own words for whatever is not theirs, so that the rest cannot pass for a
/// whole message.
const OTHER: char = '\u{fffc}';
/// The same for a mention of a person.
const PERSON: char = '\u{fffb}';

pub struct Reading {
    /// As the bots will read it.
    pub text: String,
    pub command: Parsed,
    mentions: Mentions,
    /// It mentions an account that speaks for all bots.
    shared_account: bool,
    /// It mentions someone who, for all that this copy shows, is none of our bots.
    pub others: bool,
    /// It mentions a bot that is not ours, and none that is.
    pub only_foreign_bots: bool,
    /// It types a bot's name, or mentions a person.
    names_someone: bool,
    has_words: bool,
    is_sticker: bool,
}

#[derive(Debug, PartialEq)]
pub enum Address {
    Bots(Vec<BotId>),
    /// It names only bots that are not in the room.
    Absent(BotId),
    /// It opens a discussion, if the room listens to its sender.
    Nobody,
    /// It is only remembered.
    NotForUs,
}

impl Reading {
    pub fn of(spans: &[Span], config: &Config) -> Self {
        let (mut text, mut own) = (String::new(), String::new());
        let (mut mentions, mut shared_account) = (Mentions::default(), false);
        for span in spans {
            match span {
                Span::Account(account) => match config
                    .account(account)
                    .and_then(|account| account.profile.as_ref())
                {
                    Some(bot) => {
                        mentions.add(bot);
                        text.push_str(&format!("@{bot}"));
                    }
                    None => shared_account = true,
                },
                other => text.push_str(&other.to_string()),
            }
            match span {
                Span::Text(_) | Span::Handle(_) => own.push_str(&span.to_string()),
                Span::Account(_) | Span::Bot(_) => own.push(' '),
                Span::Person(_) => own.extend([' ', PERSON, ' ']),
                _ => own.extend([' ', OTHER, ' ']),
            }
        }
        let own = truncate_end(&own, LONGEST);
        let typed = Mentions::in_prose(&own, &config.profiles);
        typed.bots.iter().for_each(|bot| mentions.add(bot));
        mentions.team = typed.team;
        let words = Mentions::take(&own, &config.profiles).1;
        let has = |wanted: fn(&Span) -> bool| spans.iter().any(wanted);
        let foreign_bots = has(|span| matches!(span, Span::Bot(_)));
        let unsure = foreign_bots || has(|span| matches!(span, Span::Person(_)));
        Self {
            text: shortened(&redact(text.trim())),
            command: command(&words, &mentions, unsure),
            only_foreign_bots: foreign_bots && !shared_account && mentions.bots.is_empty(),
            mentions,
            shared_account,
            others: foreign_bots
                || has(|span| matches!(span, Span::Handle(_) | Span::Person(_) | Span::Everyone)),
            names_someone: !typed.bots.is_empty()
                || typed.team
                || has(|span| matches!(span, Span::Person(_) | Span::Handle(_))),
            has_words: has(
                |span| matches!(span, Span::Text(text) | Span::Data(text) if !text.trim().is_empty()),
            ),
            is_sticker: has(|span| *span == Span::Sticker),
        }
    }

    /// Whether, as a reply to a task's card, it adds to that task. A typed name asks a bot instead,
    /// while a native mention may be Feishu's own doing.
    pub fn is_for_a_task(&self) -> bool {
        !self.names_someone && !self.is_sticker && !self.text.is_empty()
    }

    /// Its command, if that is a stop or a halt which is not for another bot.
    pub fn stop(&self) -> Option<&Invocation> {
        match &self.command {
            Parsed::Command(invocation)
                if invocation.command.is_a_stop() && !self.only_foreign_bots =>
            {
                Some(invocation)
            }
            _ => None,
        }
    }

    pub fn mentions_us(&self) -> bool {
        self.shared_account || self.mentions.team || !self.mentions.bots.is_empty()
    }

    /// `replied_to` is the bot whose message it answers. A name outranks that, and that a shared
    /// account.
    pub fn address(&self, room: &Room, direct: bool, replied_to: Option<BotId>) -> Address {
        let present: Vec<_> = self
            .mentions
            .bots
            .iter()
            .filter(|bot| room.bots.contains(bot))
            .cloned()
            .collect();
        let replied_to = replied_to.filter(|bot| room.bots.contains(bot));
        match self.mentions.bots.first() {
            _ if self.mentions.team => Address::Bots(room.bots.clone()),
            _ if !present.is_empty() => Address::Bots(present),
            Some(absent) => Address::Absent(absent.clone()),
            None if self.is_sticker => Address::NotForUs,
            None if self.shared_account || direct => {
                Address::Bots(vec![replied_to.unwrap_or_else(|| room.lead().clone())])
            }
            None if self.others => Address::NotForUs,
            None => match replied_to {
                Some(bot) => Address::Bots(vec![bot]),
                None if self.has_words => Address::Nobody,
                None => Address::NotForUs,
            },
        }
    }
}

/// `unsure` if the message mentions someone whom this copy cannot tell from one of our bots.
fn command(words: &str, mentions: &Mentions, unsure: bool) -> Parsed {
    let bots = if mentions.team {
        &[]
    } else {
        &mentions.bots[..]
    };
    let mut parsed = commands::parse(words, bots);
    if parsed == Parsed::Talk {
        // Replying on Feishu puts a mention of the author first, which must not keep a command from
        // being heard.
        let is_mention = |word: &&str| word.starts_with([PERSON, '@']);
        let after: Vec<_> = words.split_whitespace().skip_while(is_mention).collect();
        if let Parsed::Command(found) = commands::parse(&after.join(" "), bots)
            && matches!(
                found.command,
                Command::Stop | Command::Halt | Command::Allow | Command::Revoke
            )
            && (!found.is_bare || !bots.is_empty())
        {
            parsed = Parsed::Command(found);
        }
    }
    if let Parsed::Command(Invocation {
        command: Command::Stop,
        bots,
        ..
    }) = &mut parsed
        && unsure
    {
        bots.clear();
    }
    parsed
}

fn shortened(text: &str) -> String {
    match text.chars().count().checked_sub(LONGEST + 1) {
        None => text.into(),
        Some(over) => {
            format!(
                "{}\n[the last {} characters were cut off; tell the sender]",
                truncate_end(text, LONGEST),
                over + 2
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tests::{BASE, load};
    use crate::config::{AccountId, FLEET_FILE, PersonId, Platform};

    fn config() -> Config {
        let fleet = format!(
            "{BASE}bots = ['hermes', 'b_coder']\n[[feishu]]\napp_id = 'cli_b'\napp_secret = \
             'x'\nprofile = 'b_coder'"
        );
        load(&[(FLEET_FILE, &fleet)], &[]).unwrap()
    }

    /// `|` parts the spans: `<1` and `<b` are the shared and the coder's account, `<x` a foreign
    /// bot, `~` is data.
    fn read(script: &str, config: &Config) -> Reading {
        let span = |piece: &str| match piece.split_at_checked(1) {
            Some(("<", "x")) => Span::Bot("Foreign".into()),
            Some(("<", "li")) => Span::Person(crate::chat::Person::new(PersonId::new(
                Platform::Feishu,
                "on_li",
            ))),
            Some(("<", "all")) => Span::Everyone,
            Some(("<", "sticker")) => Span::Sticker,
            Some(("<", "image")) => Span::Attachment("image".into()),
            Some(("<", app)) => {
                Span::Account(AccountId::new(Platform::Feishu, format!("cli_{app}")))
            }
            Some(("~", data)) => Span::Data(data.into()),
            _ => Span::Text(piece.into()),
        };
        Reading::of(&script.split('|').map(span).collect::<Vec<_>>(), config)
    }

    #[test]
    fn who_is_addressed() {
        let (config, coder) = (config(), BotId::new("b_coder"));
        let bots =
            |names: &[&str]| Address::Bots(names.iter().map(|name| BotId::new(name)).collect());
        let cases = [
            ("<b| and @hermes", false, bots(&["b_coder", "hermes"])),
            ("<1| hello", false, bots(&["hermes"])),
            ("<1| @coder go", false, bots(&["b_coder"])),
            ("<1| and this?", true, bots(&["b_coder"])),
            ("why?", true, bots(&["b_coder"])),
            ("@hermes is that so?", true, bots(&["hermes"])),
            ("<1| |<x| @coder go", false, bots(&["b_coder"])),
            ("@team", false, bots(&["hermes", "b_coder"])),
            (
                "@架构 look",
                false,
                Address::Absent(BotId::new("a_architect")),
            ),
            ("see |~@hermes", false, Address::Nobody),
            ("<x| look at this", true, Address::NotForUs),
            ("<all| lunch", false, Address::NotForUs),
            ("<sticker", true, Address::NotForUs),
            ("<image", false, Address::NotForUs),
        ];
        for (script, is_reply, expected) in cases {
            let room = config.rooms.values().next().unwrap();
            assert_eq!(
                read(script, &config).address(room, false, is_reply.then(|| coder.clone())),
                expected,
                "{script}"
            );
        }
    }

    #[test]
    fn only_a_persons_own_words_command() {
        let config = config();
        let cases = [
            ("<1| 停", Some("")),
            ("<b| stop", Some("b_coder")),
            ("/stop @A Bot", Some("a_architect")),
            ("/stop @team @hermes", Some("")),
            ("<li| /halt", Some("")),
            ("<b|<li| 停", Some("")),
            ("<b|<x| /stop", Some("")),
            ("<li| stop", None),
            ("<b| /status 接口返回 500", None),
            ("~/halt", None),
            ("~quoted|/halt", None),
            ("stop|<image", None),
            ("`stop`", None),
        ];
        for (script, expected) in cases {
            let bots = match read(script, &config).command {
                Parsed::Command(invocation) => Some(
                    invocation
                        .bots
                        .iter()
                        .map(BotId::as_str)
                        .collect::<String>(),
                ),
                _ => None,
            };
            assert_eq!(bots.as_deref(), expected, "{script}");
        }
    }

    #[test]
    fn a_huge_message_is_cut_visibly_and_secrets_are_not_kept() {
        let config = config();
        assert!(
            read(&"长".repeat(LONGEST + 9), &config)
                .text
                .ends_with("长…\n[the last 10 characters were cut off; tell the sender]")
        );
        assert_eq!(
            read("<b| use model-key-value", &config).text,
            "@b_coder use [REDACTED]"
        );
    }
}
