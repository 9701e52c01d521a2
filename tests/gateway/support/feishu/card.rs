//! Checks a 2.0 card as Feishu does, and reads what it shows.

use std::collections::HashSet;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde_json::Value;

use super::{ApiError, refuse};
use crate::support::{
    markup::{at_targets, unescape, without_tags},
    platform_state::{Content, ContentForm},
};

const MAX_ELEMENTS: usize = 200;
const MAX_TABLES: usize = 3;
const COLORS: &str =
    "blue wathet turquoise green yellow orange red carmine violet purple indigo grey default";
const BUTTON_TYPES: &str =
    "default primary danger text primary_text danger_text primary_filled danger_filled laser";
const CONFIG_KEYS: &str = "update_multi summary width_mode enable_forward \
                           enable_forward_interaction streaming_mode streaming_config locales \
                           use_custom_translation style";
const LAYOUT_KEYS: &str =
    "direction padding horizontal_spacing horizontal_align vertical_spacing vertical_align";

/// `known_ids` are the people whom the sending app can mention.
pub fn read(raw: &str, known_ids: &[String]) -> Result<Content, ApiError> {
    let Ok(card) = serde_json::from_str::<Value>(raw) else {
        return refuse_card(200_621, "parse card json err");
    };
    if card["schema"] != "2.0" {
        return refuse_card(200_621, "only schema 2.0 is faked");
    }
    check_keys(&card, "schema config header body card_link")?;
    check_keys(&card["config"], CONFIG_KEYS)?;
    check_keys(
        &card["header"],
        "title subtitle template icon padding text_tag_list",
    )?;
    check_keys(&card["body"], &format!("elements {LAYOUT_KEYS}"))?;
    if card["config"]["update_multi"] == false {
        return refuse_card(200_861, "update_multi cannot be false");
    }
    let color = card["header"]["template"].as_str();
    if card["header"].is_object()
        && (card["header"]["title"].is_null() || !is_listed(COLORS, color.unwrap_or("default")))
    {
        return refuse_card(200_621, "a header needs a title and a known template");
    }

    let mut reader = Reader::default();
    reader.walk(&card["header"])?;
    reader.walk(&card["body"])?;
    if reader.elements > MAX_ELEMENTS {
        return refuse_card(11_310, "element exceeds the limit");
    }
    if reader.tables > MAX_TABLES {
        return refuse_card(11_310, "card table number over limit");
    }
    let is_unknown = |id: &String| id != "all" && !known_ids.contains(id);
    if reader.content.pings.iter().any(is_unknown) {
        return refuse_card(
            100_290,
            "there is an invalid user resource (at/person) in your card",
        );
    }
    Ok(Content {
        form: ContentForm::Rich,
        raw: raw.into(),
        color: color.map(Into::into),
        ..reader.content
    })
}

#[derive(Default)]
struct Reader {
    content: Content,
    elements: usize,
    tables: usize,
    element_ids: HashSet<String>,
}

impl Reader {
    fn walk(&mut self, node: &Value) -> Result<(), ApiError> {
        if let Some(tag) = node["tag"].as_str() {
            self.element(tag, node)?;
        }
        match node {
            Value::Array(items) => {
                for item in items {
                    self.walk(item)?;
                }
            }
            Value::Object(fields) => {
                for (key, field) in fields {
                    if key != "behaviors" {
                        self.walk(field)?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn element(&mut self, tag: &str, node: &Value) -> Result<(), ApiError> {
        self.elements += 1;
        let keys = match tag {
            "plain_text" | "lark_md" => "content text_size text_color text_align lines",
            "markdown" => "content text_size text_align icon",
            "div" => "text icon width",
            "hr" => "",
            "button" => {
                "type size width text icon hover_tips disabled disabled_tips confirm behaviors name"
            }
            "column_set" => {
                "columns flex_mode background_style horizontal_spacing horizontal_align action"
            }
            "column" => &format!("elements width weight background_style action {LAYOUT_KEYS}"),
            "collapsible_panel" => {
                &format!("elements header expanded border background_color {LAYOUT_KEYS}")
            }
            "text_tag" => "text color",
            "standard_icon" => "token color size",
            _ => return refuse_card(200_861, &format!("unsupported tag {tag}")),
        };
        check_keys(node, &format!("tag element_id margin {keys}"))?;
        if let Some(id) = node["element_id"].as_str() {
            let well_formed = id.starts_with(|first: char| first.is_ascii_alphabetic())
                && id
                    .chars()
                    .all(|next| next.is_ascii_alphanumeric() || next == '_');
            if !well_formed || id.len() > 20 || !self.element_ids.insert(id.into()) {
                return refuse_card(200_621, &format!("bad or repeated element_id {id}"));
            }
        }
        match (tag, node["content"].as_str()) {
            ("plain_text", Some(text)) => self.content.text += &format!("{text}\n"),
            ("markdown" | "lark_md", Some(text)) => self.markdown(text)?,
            ("plain_text" | "markdown" | "lark_md", None) => {
                return refuse_card(200_621, "content must be a string");
            }
            ("button", _) => self.button(node)?,
            _ => {}
        }
        Ok(())
    }

    fn button(&mut self, node: &Value) -> Result<(), ApiError> {
        if !is_listed(BUTTON_TYPES, node["type"].as_str().unwrap_or("default")) {
            return refuse_card(200_621, "unknown button type");
        }
        let behaviors = node["behaviors"].as_array().into_iter().flatten();
        for behavior in behaviors.filter(|it| it["type"] == "callback") {
            let (Some(label), Value::Object(_)) =
                (node["text"]["content"].as_str(), &behavior["value"])
            else {
                return refuse_card(
                    200_621,
                    "a button needs a label, and an object as its value",
                );
            };
            self.content
                .buttons
                .push((label.into(), behavior["value"].clone()));
        }
        Ok(())
    }

    fn markdown(&mut self, source: &str) -> Result<(), ApiError> {
        let Content {
            text, code, pings, ..
        } = &mut self.content;
        let mut fenced = false;
        for event in Parser::new_ext(
            source,
            Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH,
        ) {
            match event {
                Event::Start(Tag::Table(_)) => self.tables += 1,
                Event::Start(Tag::Image { dest_url, .. }) if !dest_url.starts_with("img_") => {
                    return refuse_card(200_570, "card contains invalid image keys");
                }
                Event::Start(Tag::CodeBlock(_)) => fenced = true,
                Event::End(TagEnd::CodeBlock) => fenced = false,
                Event::Text(words) if !fenced => *text += &words,
                Event::Text(words) | Event::Code(words) => {
                    *text += &words;
                    *code += &words;
                }
                // A tag is obeyed or swallowed, never shown.
                Event::Html(html) | Event::InlineHtml(html) => {
                    pings.extend(at_targets(&html));
                    *text += &unescape(&without_tags(&html));
                }
                Event::SoftBreak
                | Event::HardBreak
                | Event::End(
                    TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::Item | TagEnd::TableCell,
                ) => text.push('\n'),
                _ => {}
            }
        }
        Ok(())
    }
}

fn check_keys(node: &Value, allowed: &str) -> Result<(), ApiError> {
    match node
        .as_object()
        .and_then(|fields| fields.keys().find(|key| !is_listed(allowed, key)))
    {
        Some(key) => refuse_card(200_621, &format!("unknown property {key}")),
        None => Ok(()),
    }
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

fn refuse_card<T>(inner_code: u32, cause: &str) -> Result<T, ApiError> {
    refuse(
        230_099,
        format!("Failed to create card content, ext=ErrCode: {inner_code}; ErrMsg: {cause}; "),
    )
}
