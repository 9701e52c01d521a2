//! Loads the templates for layouts and texts. Those that the home overrides are checked on loading,
//! and a built-in one is compiled when it is first used.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde::Serialize;

use super::{Card, Layout, Text, Tone};
use crate::base::text::truncate_end;
use crate::chat::Place;
use crate::config::files::{self, CARDS};
use crate::config::{
    AccountId, BotId, ChatId, Config, Error, Language, Platform, parse_literal, suggest_names,
};

/// Limits the work of one rendering, so that a template with an endless loop fails.
const MAX_FUEL: u64 = 50_000;
/// Short enough that a text always fits one message, next to a header.
const MAX_TEXT_CHARS: usize = 1800;

/// Renders cards and texts with the templates of one configuration.
pub struct CardRenderer {
    pub(super) config: Arc<Config>,
    layouts: Environment<'static>,
    texts: Environment<'static>,
    /// For a console in the other language. `None` if the home's overrides of those are broken.
    other_texts: OnceLock<Option<Environment<'static>>>,
}

impl CardRenderer {
    pub fn load(config: Arc<Config>) -> Result<Self, Error> {
        let renderer = Self {
            layouts: load_layouts(&config)?,
            texts: load_texts(&config, config.language)?,
            other_texts: OnceLock::new(),
            config,
        };
        let has_overrides = renderer.layouts.templates().next().is_some();
        if has_overrides {
            renderer.check_layouts()?;
        }
        Ok(renderer)
    }

    /// `person_name` is the name of [`Text::person`], if it was looked up. If the template is
    /// broken, this returns the text's key and values.
    pub fn render_text(&self, text: &Text, person_name: Option<&str>) -> String {
        render_text(&self.texts, text, person_name)
    }

    pub fn render_text_in(&self, language: Language, text: &Text) -> String {
        if language == self.config.language {
            return self.render_text(text, None);
        }
        let load = || load_texts(&self.config, language).ok();
        let other_texts = self.other_texts.get_or_init(load).as_ref();
        render_text(other_texts.unwrap_or(&self.texts), text, None)
    }

    pub(super) fn render_layout(
        &self,
        template_path: &str,
        values: &impl Serialize,
    ) -> Result<String, minijinja::Error> {
        self.layouts
            .get_template(template_path)?
            .render(Serde(values))
    }

    /// Renders every layout once, so that a broken one is found before an answer needs it.
    fn check_layouts(&self) -> Result<(), Error> {
        let cards = sample_cards();
        for platform in Platform::ALL {
            let has_layouts = match platform {
                Platform::Feishu | Platform::Telegram => true,
                Platform::Console => false,
            };
            if !has_layouts {
                continue;
            }
            let place = Place::new(ChatId::new(platform, 0), AccountId::new(platform, 0));
            for card in &cards {
                if let Err(problem) = self.check_layout(card, &place) {
                    let template = card.layout.template_path(platform);
                    let file = self.config.home.join("cards").join(template);
                    return Err(broken_layout(&file, problem));
                }
            }
        }
        Ok(())
    }
}

fn render_text(texts: &Environment, text: &Text, person_name: Option<&str>) -> String {
    let known_name = text
        .person
        .as_ref()
        .and_then(|person| person.name.as_deref());
    let mut values = text.values.clone();
    values.insert("person".into(), person_name.or(known_name).into());

    let rendered = texts
        .get_template(&text.key)
        .and_then(|template| template.render(Serde(&values)));
    match rendered {
        Ok(words) => truncate_end(words.trim(), MAX_TEXT_CHARS),
        Err(error) => {
            tracing::error!(%error, "a text of cards/texts is broken");
            let raw = format!("{} {}", text.key, serde_json::Value::Object(values));
            truncate_end(&raw, MAX_TEXT_CHARS)
        }
    }
}

/// One card for each layout.
fn sample_cards() -> Vec<Card> {
    let note = Text::new("stopped_turn");
    let mut cards = Vec::new();
    for layout in [
        Layout::Reply,
        Layout::HandOff,
        Layout::Progress,
        Layout::Approval,
        Layout::Step,
        Layout::Review,
        Layout::Debate,
        Layout::Verdict,
        Layout::Task(Tone::Info),
    ] {
        let card = Card::from_bot(layout, &BotId::new("hermes"), "text".into())
            .with_note(Some(note.clone()))
            .with_button("stop", "/stop");
        cards.push(card);
    }
    cards.push(Card::info(note));
    cards
}

fn broken_layout(file: &Path, problem: impl std::fmt::Display) -> Error {
    let problem = format!("{problem}. Mend it, or delete it to use the built-in one");
    Error::new(file, "", problem)
}

/// Formats a count as 950, 12.5k or 50M.
fn format_tokens(count: u64) -> String {
    let (scale, unit) = match count {
        1_000_000.. => (1e6, "M"),
        1000.. => (1e3, "k"),
        _ => (1.0, ""),
    };
    let number = format!("{:.1}", count as f64 / scale);
    format!("{}{unit}", number.trim_end_matches(".0"))
}

fn format_money(millionths: u64) -> String {
    format!("{:.2}", millionths as f64 / 1e6)
}

fn environment(escape: fn(&str) -> AutoEscape) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(MAX_FUEL));
    environment.set_debug(false);
    environment.set_auto_escape_callback(escape);
    environment
}

fn load_layouts(config: &Config) -> Result<Environment<'static>, Error> {
    let mut layouts = environment(|name| {
        if name.ends_with(".json") {
            AutoEscape::Json
        } else {
            AutoEscape::Html
        }
    });
    layouts.set_loader(|name| Ok(files::built_in(&CARDS, name).map(String::from)));
    let folders = CARDS
        .dirs()
        .filter(|folder| !folder.path().ends_with("texts"));
    for built_in in folders.flat_map(|folder| folder.files()) {
        let file = config.home.join("cards").join(built_in.path());
        let Some(source) = files::read(&file)? else {
            continue;
        };
        let name = built_in.path().to_string_lossy().into_owned();
        layouts
            .add_template_owned(name, source)
            .map_err(|error| broken_layout(&file, error))?;
    }
    Ok(layouts)
}

fn load_texts(config: &Config, language: Language) -> Result<Environment<'static>, Error> {
    let name = format!("texts/{}.toml", language.code());
    let file = config.home.join("cards").join(&name);
    let built_in: BTreeMap<String, String> =
        parse_literal(&file, files::built_in(&CARDS, &name).unwrap_or_default())?;
    let overrides: BTreeMap<String, String> =
        parse_literal(&file, &files::read(&file)?.unwrap_or_default())?;

    let mut texts = environment(|_| AutoEscape::None);
    texts.add_filter("tokens", format_tokens);
    texts.add_filter("money", format_money);
    texts.add_filter("translated", move |text: &str| {
        language.translate_error(text)
    });
    for (key, source) in overrides {
        let Some(original) = built_in.get(&key) else {
            let fix = suggest_names(&key, built_in.keys().map(String::as_str));
            return Err(Error::new(&file, &key, format!("unknown text. {fix}")));
        };
        check_variables(&texts, &source, original)
            .map_err(|problem| Error::new(&file, &key, problem))?;
        if let Err(error) = texts.add_template_owned(key.clone(), source) {
            let problem = format!("{error}. Mend it, or remove it to use the built-in text");
            return Err(Error::new(&file, key, problem));
        }
    }
    texts.set_loader(move |key| Ok(built_in.get(key).cloned()));
    Ok(texts)
}

/// An override may use only the values that the `original` text uses, since it is given no others.
fn check_variables(texts: &Environment, source: &str, original: &str) -> Result<(), String> {
    let variables = |source| {
        texts
            .template_from_str(source)
            .map(|template| template.undeclared_variables(false))
            .unwrap_or_default()
    };
    let used = variables(source);
    let given = variables(original);
    if let Some(unknown) = used.difference(&given).next() {
        let fix = suggest_names(unknown, given.iter().map(String::as_str));
        return Err(format!("this text has no value `{unknown}`. {fix}"));
    }
    Ok(())
}
