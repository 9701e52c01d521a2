//! Turns a card into messages that a platform accepts, one part at a time.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::button_value::button_value;
use super::masking::mask_contact_details;
use super::{Button, Card, CardRenderer, Layout, Text};
use crate::chat::{Contact, Place, markdown};
use crate::config::{Appearance, Platform};

/// On any platform, longer Markdown is split without first trying it as one message.
const MAX_UNSPLIT_MARKDOWN_BYTES: usize = 24_000;
/// The size of the Markdown in one message on the console.
const MAX_CONSOLE_BYTES: usize = 24_000;
/// The size of a request. Feishu allows 30 KB, measured after it has expanded the markup.
const MAX_FEISHU_BYTES: usize = 24_000;
const MAX_FEISHU_TABLES: usize = 3;
/// The length of the visible text.
const MAX_TELEGRAM_UTF16_UNITS: usize = 4096;
/// The size of the text with its markup.
const MAX_TELEGRAM_BYTES: usize = 32_000;
/// A piece this short counts as fitting whatever the layout adds, so that a large layout cannot
/// split a text into tiny pieces.
const MIN_PIECE_BYTES: usize = 64;

/// How much to simplify a message, after the platform has refused a richer or longer one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RenderOptions {
    /// Use plain text, without the layout.
    pub plain: bool,
    /// How often to halve the size limit.
    pub halvings: u8,
    /// Mask e-mail addresses and phone numbers.
    #[serde(default)]
    pub masked: bool,
}

/// One message in a platform's own format.
#[derive(Debug)]
pub struct RenderedMessage {
    /// A Feishu card's JSON, Telegram's HTML, or plain text.
    pub body: String,
    pub plain: bool,
    pub buttons: Vec<RenderedButton>,
    /// The Markdown that it shows.
    pub source: String,
    /// Whether it is within the platform's size limits.
    fits: bool,
}

/// A button, with its label in the configured language.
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
pub struct PeopleInfo {
    /// The name of the person whom the card's note is about.
    pub name: Option<String>,
    pub pings: Vec<Contact>,
}

/// What a layout shows around the model's words.
#[derive(Serialize)]
struct Frame {
    author: Option<Appearance>,
    tone: Value,
    note: Option<String>,
    buttons: Vec<RenderedButton>,
    pings: Vec<Contact>,
}

/// All the values that a layout's template can use.
#[derive(Serialize)]
struct LayoutValues<'a> {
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

    /// The path of its template within `cards/`.
    pub(super) fn template_path(self, platform: Platform) -> String {
        // `load_layouts` escapes values as JSON in a `.json` file, and as HTML in any other.
        let extension = match platform {
            Platform::Feishu => "json",
            Platform::Telegram | Platform::Console => "html",
        };
        format!("{}/{}.{extension}", platform.name(), self.name())
    }
}

impl CardRenderer {
    /// Renders as much of `card` as one message holds. Also returns the Markdown that is left.
    pub fn render_first_part(
        &self,
        card: &Card,
        place: &Place,
        people: &PeopleInfo,
        options: RenderOptions,
    ) -> (RenderedMessage, String) {
        let mut frame = self.frame(card, place, people);
        let mut text = Cow::from(&card.markdown);
        if options.masked {
            text = mask_contact_details(&text).into();
            let note = mask_contact_details(frame.note.as_deref().unwrap_or_default());
            let remark = self.render_text(&Text::new("contact_details_masked"), None);
            frame.note = Some(format!("{note}\n{remark}").trim_start().into());
        }
        let render = |frame: &Frame, piece: &str| {
            self.render_piece(card.layout, frame, place.chat.platform(), piece, options)
        };
        if text.len() <= MAX_UNSPLIT_MARKDOWN_BYTES {
            let whole = render(&frame, &text);
            if whole.fits {
                return (whole, String::new());
            }
        }

        let fits = |piece: &str| piece.len() <= MIN_PIECE_BYTES || render(&frame, piece).fits;
        let (piece, rest) = markdown::split_first(&text, fits);
        // Nobody is asked to approve something before all of it has been shown.
        if card.layout == Layout::Approval && !rest.trim().is_empty() {
            frame.buttons.clear();
            frame.pings.clear();
        }
        (render(&frame, &piece), rest)
    }

    /// Renders a card that mentions nobody. Whatever does not fit in one message is left out.
    pub fn render_simple(&self, card: &Card, place: &Place) -> RenderedMessage {
        let (content, _rest) = self.render_first_part(
            card,
            place,
            &PeopleInfo::default(),
            RenderOptions::default(),
        );
        content
    }

    /// Checks that the card's layout renders, with no fallback to plain text.
    pub(super) fn check_layout(&self, card: &Card, place: &Place) -> anyhow::Result<()> {
        let frame = self.frame(card, place, &PeopleInfo::default());
        self.render_rich(
            card.layout,
            &frame,
            place.chat.platform(),
            &card.markdown,
            0,
        )?;
        Ok(())
    }

    fn frame(&self, card: &Card, place: &Place, people: &PeopleInfo) -> Frame {
        let author = card
            .author
            .as_ref()
            .map(|bot| match self.config.profiles.get(bot) {
                Some(profile) => profile.appearance.clone(),
                None => Appearance::fallback(bot.as_str()),
            });
        let tone = match card.layout {
            Layout::Notice(tone) | Layout::Task(tone) => Some(tone),
            _ => None,
        };
        let name = people.name.as_deref();
        Frame {
            author,
            tone: json!(tone),
            note: card.note.as_ref().map(|note| self.render_text(note, name)),
            buttons: card
                .buttons
                .iter()
                .map(|button| self.render_button(button, place))
                .collect(),
            pings: people.pings.clone(),
        }
    }

    fn render_button(&self, button: &Button, place: &Place) -> RenderedButton {
        let value = match place.chat.platform() {
            Platform::Feishu => Some(button_value(&button.command, place)),
            Platform::Telegram | Platform::Console => None,
        };
        RenderedButton {
            label: self.render_text(&button.label, None),
            command: button.command.clone(),
            value,
        }
    }

    /// Renders one piece of Markdown in its frame. A broken layout falls back to plain text.
    fn render_piece(
        &self,
        layout: Layout,
        frame: &Frame,
        platform: Platform,
        piece: &str,
        options: RenderOptions,
    ) -> RenderedMessage {
        if !options.plain {
            match self.render_rich(layout, frame, platform, piece, options.halvings) {
                Ok(message) => return message,
                Err(error) => tracing::error!(%error, "a layout is broken"),
            }
        }
        render_plain(frame, platform, piece, options.halvings)
    }

    fn render_rich(
        &self,
        layout: Layout,
        frame: &Frame,
        platform: Platform,
        piece: &str,
        halvings: u8,
    ) -> anyhow::Result<RenderedMessage> {
        let template = layout.template_path(platform);
        let fill = |body: &str| self.render_layout(&template, &LayoutValues { frame, body });
        let (body, fits) = match platform {
            Platform::Feishu => {
                let markdown = markdown::to_feishu(piece);
                // Parsing checks the layout's JSON, and writing it again makes it compact.
                let card: Value = serde_json::from_str(&fill(&markdown.content)?)?;
                let card = card.to_string();
                let fits = markdown.tables <= MAX_FEISHU_TABLES
                    && quoted_length(&card) <= MAX_FEISHU_BYTES >> halvings;
                (card, fits)
            }
            Platform::Console => {
                let body = markdown::to_tree(piece);
                let card = json!({"layout": layout.name(), "frame": frame, "body": body});
                (card.to_string(), piece.len() <= MAX_CONSOLE_BYTES)
            }
            Platform::Telegram => {
                let markdown = markdown::to_telegram(piece);
                let html = fill(&markdown.html)?.trim().to_owned();
                // The layout's own tags are counted as if they showed, which errs on the safe side.
                let layout_length =
                    utf16_length(&html).saturating_sub(utf16_length(&markdown.html));
                let fits = layout_length + markdown.length <= MAX_TELEGRAM_UTF16_UNITS >> halvings
                    && html.len() <= MAX_TELEGRAM_BYTES;
                (html, fits)
            }
        };
        Ok(RenderedMessage {
            body,
            plain: false,
            buttons: frame.buttons.clone(),
            source: piece.into(),
            fits,
        })
    }
}

/// Uses no template and no markup, so that the platform has little left to refuse.
fn render_plain(frame: &Frame, platform: Platform, piece: &str, halvings: u8) -> RenderedMessage {
    let mut lines = Vec::new();
    if let Some(author) = &frame.author {
        lines.push(format!("{} {} {}", author.dot, author.emoji, author.title));
    }
    lines.push(piece.to_owned());
    if let Some(note) = &frame.note {
        lines.push(note.clone());
    }
    for button in &frame.buttons {
        lines.push(format!("{}: {}", button.label, button.command));
    }
    lines.retain(|line| !line.is_empty());

    let mut body = lines.join("\n");
    let fits = match platform {
        Platform::Feishu => {
            body = markdown::defuse_tags(&body);
            quoted_length(&json!(body).to_string()) <= MAX_FEISHU_BYTES >> halvings
        }
        Platform::Telegram | Platform::Console => {
            utf16_length(&body) <= MAX_TELEGRAM_UTF16_UNITS >> halvings
        }
    };
    RenderedMessage {
        body,
        plain: true,
        buttons: frame.buttons.clone(),
        source: piece.into(),
        fits,
    }
}

/// Feishu takes JSON inside a JSON string, where each quote and backslash is escaped again.
fn quoted_length(json: &str) -> usize {
    json.len() + json.bytes().filter(|byte| b"\"\\".contains(byte)).count()
}

fn utf16_length(text: &str) -> usize {
    text.encode_utf16().count()
}
