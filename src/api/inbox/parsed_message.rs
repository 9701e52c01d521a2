//! Parses a person's message into its text, its command and its mentions, without any I/O.

use crate::api::commands::{self, Command, Intent, Invocation};
use crate::base::random;
use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::chat::{File, FileKind, Span};
use crate::config::{AccountId, BotId, Config, Room};
use crate::team::room::Mentions;

const MAX_MESSAGE_CHARS: usize = 32_000;
/// Replaces whatever is not the sender's own words, such as a quote or a file. If that were just
/// left out, the rest could look like a whole message, such as a bare "stop".
const CONTENT_PLACEHOLDER: char = '\u{fffc}';
/// Replaces a mention of a person, for the same reason.
const PERSON_PLACEHOLDER: char = '\u{fffb}';

/// What one copy of a message says, and whom it mentions.
pub struct ParsedMessage {
    /// The text as the bots will read it.
    pub text: String,
    /// Only what the sender wrote, without attachments and without mentions of accounts.
    pub remark: String,
    /// Whether it is a command, and which.
    pub intent: Intent,
    /// Our bots that it mentions, natively or by a typed name.
    mentions: Mentions,
    /// It mentions an account that speaks for all bots.
    mentions_shared_account: bool,
    /// It mentions someone who, as far as this copy shows, is none of our bots.
    pub mentions_others: bool,
    /// It mentions a bot that is not ours, and none that is.
    pub mentions_only_foreign_bots: bool,
    /// It has a bot's typed name, or mentions a person.
    names_someone: bool,
    has_words: bool,
    is_sticker: bool,
    is_voice: bool,
    /// It begins with a slash and a word, and is no command all the same.
    pub resembles_command: bool,
}

/// Whom a message in a room is for.
#[derive(Debug, PartialEq)]
pub enum Address {
    Bots(Vec<BotId>),
    /// It names only bots that are not in the room. This is the first of them.
    AbsentBot(BotId),
    /// It was nearly for this name, which is mistyped.
    NearMiss(String),
    /// It opens a discussion, if the room listens to its sender.
    Nobody,
    /// It only goes into the transcript.
    NotForUs,
}

impl ParsedMessage {
    pub fn new(spans: &[Span], config: &Config) -> Self {
        let mut text = String::new();
        let mut mentions = Mentions::default();
        let mut mentions_shared_account = false;
        for span in spans {
            let Span::Account(account) = span else {
                match span {
                    Span::Forwarded(_) => text.push_str(Span::FORWARD_MARK),
                    other => text.push_str(&other.to_string()),
                }
                continue;
            };
            match bot_of_account(account, config) {
                Some(bot) => {
                    mentions.add(bot);
                    text.push_str(&format!("@{bot}"));
                }
                None => mentions_shared_account = true,
            }
        }

        let own_words = own_words(spans);
        let typed_mentions = Mentions::in_markdown(&own_words, &config.profiles);
        for bot in &typed_mentions.bots {
            mentions.add(bot);
        }
        mentions.team = typed_mentions.team;
        mentions.near_miss.clone_from(&typed_mentions.near_miss);
        let has_typed_name = typed_mentions.team || !typed_mentions.bots.is_empty();

        let has_foreign_bot = spans.iter().any(|span| matches!(span, Span::Bot(_)));
        let has_person = spans.iter().any(|span| matches!(span, Span::Person(_)));
        let has_handle = spans.iter().any(|span| matches!(span, Span::Handle(_)));
        let has_everyone = spans.contains(&Span::Everyone);

        let (_, words) = Mentions::extract(&own_words, &config.profiles);
        let mut intent = parse_command(&words, &mentions);
        // This copy cannot tell such a mention from one of our bots, so a stop is for all of them.
        if let Intent::Command(invocation) = &mut intent
            && invocation.command == Command::Stop
            && (has_foreign_bot || has_person)
        {
            invocation.bots.clear();
        }

        let mentions_our_bot = mentions_shared_account || !mentions.bots.is_empty();
        Self {
            text: truncate_with_notice(&redact(text.trim())),
            remark: remark(spans),
            intent,
            mentions,
            mentions_shared_account,
            mentions_others: has_foreign_bot || has_person || has_handle || has_everyone,
            mentions_only_foreign_bots: has_foreign_bot && !mentions_our_bot,
            names_someone: has_typed_name || has_person || has_handle,
            has_words: spans.iter().any(|span| has_words(span, config)),
            is_voice: spans.iter().any(Span::is_voice),
            resembles_command: resembles_command(&words),
            is_sticker: spans.contains(&Span::Sticker),
        }
    }

    /// A fingerprint of the text, which tells an edit from an update that changes no word.
    pub fn wording(&self) -> String {
        random::fingerprint(&self.text)
    }

    pub fn command(&self) -> Option<Command> {
        Some(self.intent.invocation()?.command)
    }

    /// Its command, if that is a stop or a halt and is not meant for a foreign bot.
    pub fn stop_invocation(&self) -> Option<&Invocation> {
        let invocation = self.intent.invocation()?;
        if invocation.command.is_stop() && !self.mentions_only_foreign_bots {
            Some(invocation)
        } else {
            None
        }
    }

    /// Whether it is a word such as "stop", with no slash and no mention of one of our bots.
    pub fn is_unaddressed_stop_word(&self) -> bool {
        let invocation = self.intent.invocation();
        invocation.is_some_and(|invocation| invocation.is_bare) && !self.mentions_us()
    }

    /// Whether it is a comment on the task, if it replies to a task's card. A typed name asks that
    /// bot instead. A native mention does not, because Feishu adds one to a reply by itself.
    /// Speech may be misheard, so it never lets a task go on.
    pub fn can_be_task_comment(&self) -> bool {
        !self.names_someone && !self.is_sticker && !self.is_voice && !self.text.is_empty()
    }

    /// The text without the mention that Feishu puts before a reply.
    pub fn words(&self) -> &str {
        let mut mentions = self.mentions.bots.iter().map(|bot| format!("@{bot} "));
        let rest = mentions.find_map(|mention| self.text.strip_prefix(&mention));
        rest.unwrap_or(&self.text).trim_start()
    }

    pub fn mentions_us(&self) -> bool {
        self.mentions_shared_account || self.mentions.team || !self.mentions.bots.is_empty()
    }

    /// `replied_to` is the bot whose message it replies to. A named bot comes before that one, and
    /// the room's coordinator after it.
    pub fn address(&self, room: &Room, is_direct: bool, replied_to: Option<BotId>) -> Address {
        if self.mentions.team {
            return Address::Bots(room.bots.clone());
        }
        let mut present = self.mentions.bots.clone();
        present.retain(|bot| room.bots.contains(bot));
        if !present.is_empty() {
            return Address::Bots(present);
        }
        if let Some(absent) = self.mentions.bots.first() {
            return Address::AbsentBot(absent.clone());
        }
        if self.is_sticker {
            return Address::NotForUs;
        }

        let replied_to = replied_to.filter(|bot| room.bots.contains(bot));
        if self.mentions_shared_account || is_direct {
            let bot = replied_to.unwrap_or_else(|| room.coordinator().clone());
            return Address::Bots(vec![bot]);
        }
        if let Some(meant) = &self.mentions.near_miss {
            return Address::NearMiss(meant.clone());
        }
        if self.mentions_others {
            return Address::NotForUs;
        }
        match replied_to {
            Some(bot) => Address::Bots(vec![bot]),
            None if self.has_words => Address::Nobody,
            None => Address::NotForUs,
        }
    }
}

/// `None` for an account that speaks for all bots.
fn bot_of_account<'a>(account: &AccountId, config: &'a Config) -> Option<&'a BotId> {
    config.account(account)?.profile.as_ref()
}

fn has_words(span: &Span, config: &Config) -> bool {
    match span {
        Span::Text(text) | Span::Data(text) | Span::Forwarded(text) => !text.trim().is_empty(),
        Span::File(File {
            kind: FileKind::Voice { transcript },
            ..
        }) => transcript.is_some() || config.models.speech().is_some(),
        _ => false,
    }
}

fn remark(spans: &[Span]) -> String {
    let is_written = |span: &&Span| matches!(span, Span::Text(_) | Span::Data(_));
    let written: String = spans
        .iter()
        .filter(is_written)
        .map(Span::to_string)
        .collect();
    truncate_end(written.trim(), MAX_MESSAGE_CHARS)
}

fn resembles_command(words: &str) -> bool {
    let first_word = words.split_whitespace().next().unwrap_or_default();
    let name = first_word.strip_prefix(['/', '／']).unwrap_or_default();
    !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "_-".contains(c))
}

/// What the sender typed themselves. Only that can hold a command or a bot's typed name.
fn own_words(spans: &[Span]) -> String {
    let mut words = String::new();
    for span in spans {
        match span {
            Span::Text(_) | Span::Handle(_) => words.push_str(&span.to_string()),
            Span::Account(_) | Span::Bot(_) => words.push(' '),
            Span::File(file) if file.kind == FileKind::Document => {}
            Span::Person(_) => words.extend([' ', PERSON_PLACEHOLDER, ' ']),
            _ => words.extend([' ', CONTENT_PLACEHOLDER, ' ']),
        }
    }
    truncate_end(&words, MAX_MESSAGE_CHARS)
}

fn parse_command(words: &str, mentions: &Mentions) -> Intent {
    let bots = if mentions.team {
        &[]
    } else {
        &mentions.bots[..]
    };
    let intent = commands::parse(words, bots);
    if intent != Intent::Talk {
        return intent;
    }

    // Replying on Feishu puts a mention of the author first, which must not hide these commands.
    let after_mentions: Vec<_> = words
        .split_whitespace()
        .skip_while(|word| word.starts_with([PERSON_PLACEHOLDER, '@']))
        .collect();
    let Intent::Command(invocation) = commands::parse(&after_mentions.join(" "), bots) else {
        return Intent::Talk;
    };
    let may_follow_a_mention = matches!(
        invocation.command,
        Command::Stop | Command::Halt | Command::Allow | Command::Revoke
    );
    // "@Li stop" is said to Li.
    let is_said_to_a_person = invocation.is_bare && bots.is_empty();
    if may_follow_a_mention && !is_said_to_a_person {
        Intent::Command(invocation)
    } else {
        Intent::Talk
    }
}

fn truncate_with_notice(text: &str) -> String {
    let length = text.chars().count();
    if length <= MAX_MESSAGE_CHARS {
        return text.into();
    }
    // The ellipsis takes the place of one more character.
    let cut_chars = length - MAX_MESSAGE_CHARS + 1;
    format!(
        "{}\n[the last {} characters were cut off; tell the sender]",
        truncate_end(text, MAX_MESSAGE_CHARS),
        cut_chars
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::Person;
    use crate::config::tests::{BASE, load};
    use crate::config::{AccountId, FLEET_FILE, PersonId, Platform};

    fn config() -> Config {
        let fleet = format!(
            "{BASE}bots = ['hermes', 'b_coder']\n[[feishu]]\napp_id = 'cli_b'\napp_secret = \
             'x'\nprofile = 'b_coder'"
        );
        load(&[(FLEET_FILE, &fleet)], &[]).unwrap()
    }

    /// In a script, `|` separates the spans. `<1` mentions the shared account, `<b` the coder's,
    /// `<x` a foreign bot and `<li` a person. `~` starts data.
    fn parse(script: &str, config: &Config) -> ParsedMessage {
        let span = |piece: &str| match piece.split_at_checked(1) {
            Some(("<", "x")) => Span::Bot("Foreign".into()),
            Some(("<", "li")) => {
                Span::Person(Person::new(PersonId::new(Platform::Feishu, "on_li")))
            }
            Some(("<", "all")) => Span::Everyone,
            Some(("<", "sticker")) => Span::Sticker,
            Some(("<", "image")) => Span::Attachment("image".into()),
            Some(("<", app)) => {
                Span::Account(AccountId::new(Platform::Feishu, format!("cli_{app}")))
            }
            Some(("~", data)) => Span::Data(data.into()),
            _ => Span::Text(piece.into()),
        };
        let spans: Vec<_> = script.split('|').map(span).collect();
        ParsedMessage::new(&spans, config)
    }

    #[test]
    fn mentions_and_replies_decide_who_is_addressed() {
        let config = config();
        let room = config.rooms.values().next().unwrap();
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
                Address::AbsentBot(BotId::new("a_architect")),
            ),
            ("see |~@hermes", false, Address::Nobody),
            ("<x| look at this", true, Address::NotForUs),
            ("<all| lunch", false, Address::NotForUs),
            ("<sticker", true, Address::NotForUs),
            ("<image", false, Address::NotForUs),
        ];
        for (script, is_reply, expected) in cases {
            let replied_to = is_reply.then(|| BotId::new("b_coder"));
            let address = parse(script, &config).address(room, false, replied_to);
            assert_eq!(address, expected, "{script}");
        }
    }

    #[test]
    fn only_a_persons_own_words_can_be_a_command() {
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
            let message = parse(script, &config);
            let bots: Option<String> = message
                .intent
                .invocation()
                .map(|invocation| invocation.bots.iter().map(BotId::as_str).collect());
            assert_eq!(bots.as_deref(), expected, "{script}");
        }
    }

    #[test]
    fn a_huge_message_is_cut_visibly_and_secrets_are_not_kept() {
        let config = config();
        assert!(
            parse(&"长".repeat(MAX_MESSAGE_CHARS + 9), &config)
                .text
                .ends_with("长…\n[the last 10 characters were cut off; tell the sender]")
        );
        assert_eq!(
            parse("<b| use model-key-value", &config).text,
            "@b_coder use [REDACTED]"
        );
    }
}
