//! Turns a card into messages that a platform accepts, one part at a time.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Card, Cards, Layout};
use crate::chat::{Contact, Place, feishu, markdown};
use crate::config::{Look, Platform};

/// Bytes of a request. Feishu's limit is 30 KB, after its own markup has grown.
const FEISHU_BYTES: usize = 24_000;
const FEISHU_TABLES: usize = 3;
/// UTF-16 units of visible text, and bytes with the markup.
const TELEGRAM_LENGTH: usize = 4096;
const TELEGRAM_BYTES: usize = 32_000;
/// A piece this short goes out whatever the layout adds, so that splitting never ends in crumbs.
const ALWAYS_FITS: usize = 64;

/// How plain a message has to be, after the platform refused a richer form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Form {
    pub plain: bool,
    /// How often the size limit has been halved.
    pub halvings: u8,
}

#[derive(Debug)]
pub struct Rendered {
    /// A Feishu card's JSON, Telegram's HTML, or plain text.
    pub body: String,
    pub plain: bool,
    pub buttons: Vec<RenderedButton>,
    /// The Markdown that it shows.
    pub source: String,
    within_limits: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct RenderedButton {
    pub label: String,
    pub command: String,
    /// What Feishu sends back on a press.
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Value>,
}

/// What had to be looked up about the people whom a card names.
#[derive(Default)]
pub struct People {
    /// The name for its note.
    pub name: Option<String>,
    pub pings: Vec<Contact>,
}

/// What a layout can show, apart from the model's words.
#[derive(Serialize)]
struct Frame {
    author: Option<Look>,
    tone: Value,
    note: Option<String>,
    buttons: Vec<RenderedButton>,
    pings: Vec<Contact>,
}

#[derive(Serialize)]
struct Values<'a> {
    #[serde(flatten)]
    frame: &'a Frame,
    /// Already in the platform's markup.
    body: &'a str,
}

impl Layout {
    fn name(self) -> &'static str {
        match self {
            Self::Reply => "reply",
            Self::HandOff => "hand-off",
            Self::Progress => "progress",
            Self::Approval => "approval",
            Self::Step => "step",
            Self::Review => "review",
            Self::Debate => "debate",
            Self::Verdict => "verdict",
            Self::Task(_) => "task",
            Self::Notice(_) => "notice",
        }
    }

    pub(super) fn file(self, platform: Platform) -> String {
        format!(
            "{}/{}.{}",
            platform.name(),
            self.name(),
            if platform == Platform::Feishu {
                "json"
            } else {
                "html"
            }
        )
    }
}

impl Cards {
    /// As much of `card` as one message holds, and the Markdown that is left.
    pub fn first_part(
        &self,
        card: &Card,
        place: &Place,
        people: &People,
        form: Form,
    ) -> (Rendered, String) {
        let mut frame = self.frame(card, place, people);
        let render = |frame: &Frame, piece: &str| {
            let rich = (!form.plain)
                .then(|| self.rich(card.layout, frame, place.chat.0, piece, form.halvings));
            let rich = rich.and_then(|rich| {
                rich.inspect_err(|error| tracing::error!(%error, "a layout is broken"))
                    .ok()
            });
            rich.unwrap_or_else(|| plain(frame, place.chat.0, piece, form.halvings))
        };
        if card.markdown.len() <= FEISHU_BYTES {
            let whole = render(&frame, &card.markdown);
            if whole.within_limits {
                return (whole, String::new());
            }
        }
        let fits = |piece: &str| piece.len() <= ALWAYS_FITS || render(&frame, piece).within_limits;
        let (piece, rest) = markdown::take(&card.markdown, fits);
        // Nobody is asked to decide before all of it has shown.
        if card.layout == Layout::Approval && !rest.trim().is_empty() {
            (frame.buttons, frame.pings) = (Vec::new(), Vec::new());
        }
        (render(&frame, &piece), rest)
    }

    pub(super) fn check_layout(&self, card: &Card, place: &Place) -> Result<(), String> {
        let rendered = self.rich(
            card.layout,
            &self.frame(card, place, &People::default()),
            place.chat.0,
            &card.markdown,
            0,
        );
        rendered.map(drop).map_err(|error| error.to_string())
    }

    fn frame(&self, card: &Card, place: &Place, people: &People) -> Frame {
        let look = |bot| {
            self.config
                .profiles
                .get(bot)
                .map_or_else(|| Look::plain(bot.as_str()), |bot| bot.look.clone())
        };
        let buttons = card.buttons.iter().map(|button| RenderedButton {
            label: self.text(&button.label, None),
            command: button.command.clone(),
            value: (place.chat.0 == Platform::Feishu)
                .then(|| feishu::button_value(&button.command, place)),
        });
        Frame {
            author: card.author.as_ref().map(look),
            tone: if let Layout::Notice(tone) | Layout::Task(tone) = card.layout {
                json!(tone)
            } else {
                Value::Null
            },
            note: card
                .note
                .as_ref()
                .map(|note| self.text(note, people.name.as_deref())),
            pings: people.pings.clone(),
            buttons: buttons.collect(),
        }
    }

    fn rich(
        &self,
        layout: Layout,
        frame: &Frame,
        platform: Platform,
        piece: &str,
        halvings: u8,
    ) -> anyhow::Result<Rendered> {
        let fill = |body: &str| self.fill(&layout.file(platform), &Values { frame, body });
        let (body, within_limits) = match platform {
            Platform::Feishu => {
                let markdown = markdown::to_feishu(piece);
                let card = serde_json::from_str::<Value>(&fill(&markdown.content)?)?.to_string();
                let fits = markdown.tables <= FEISHU_TABLES
                    && quoted_length(&card) <= FEISHU_BYTES >> halvings;
                (card, fits)
            }
            Platform::Web => {
                let card = json!({"layout": layout.name(), "frame": frame, "body": markdown::to_tree(piece)});
                (card.to_string(), piece.len() <= FEISHU_BYTES)
            }
            Platform::Telegram => {
                let markdown = markdown::to_telegram(piece);
                let html = fill(&markdown.html)?.trim().to_owned();
                // The layout's own tags are counted as if they showed, which errs on the safe side.
                let length = utf16_length(&html).saturating_sub(utf16_length(&markdown.html))
                    + markdown.length;
                let fits = length <= TELEGRAM_LENGTH >> halvings && html.len() <= TELEGRAM_BYTES;
                (html, fits)
            }
        };
        Ok(Rendered {
            body,
            plain: false,
            buttons: frame.buttons.clone(),
            source: piece.into(),
            within_limits,
        })
    }
}

/// Needs no template and no markup, so there is little left to refuse.
fn plain(frame: &Frame, platform: Platform, piece: &str, halvings: u8) -> Rendered {
    let header = frame
        .author
        .iter()
        .map(|author| format!("{} {} {}", author.dot, author.emoji, author.title));
    let commands = frame
        .buttons
        .iter()
        .map(|button| format!("{}: {}", button.label, button.command));
    let lines = header
        .chain([piece.to_owned()])
        .chain(frame.note.clone())
        .chain(commands);
    let text = lines
        .filter(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join("\n");
    let (within_limits, body) = match platform {
        Platform::Feishu => {
            let text = markdown::defuse_tags(&text);
            (
                quoted_length(&json!(text).to_string()) <= FEISHU_BYTES >> halvings,
                text,
            )
        }
        Platform::Telegram | Platform::Web => {
            (utf16_length(&text) <= TELEGRAM_LENGTH >> halvings, text)
        }
    };
    Rendered {
        body,
        plain: true,
        buttons: frame.buttons.clone(),
        source: piece.into(),
        within_limits,
    }
}

/// Feishu takes JSON inside a JSON string, where each quote and backslash is escaped again.
fn quoted_length(json: &str) -> usize {
    json.len() + json.bytes().filter(|byte| b"\"\\".contains(byte)).count()
}

fn utf16_length(text: &str) -> usize {
    text.encode_utf16().count()
}
