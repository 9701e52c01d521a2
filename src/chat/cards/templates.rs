//! Loads `cards/`. The home's layouts and texts are checked at once, and a built-in one is compiled
//! when first used.

use std::collections::BTreeMap;
use std::sync::Arc;

use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde::Serialize;

use super::{Card, Layout, Text, Tone};
use crate::base::text::head;
use crate::chat::Place;
use crate::config::files::{self, CARDS};
use crate::config::{AccountId, BotId, ChatId, Config, Error, Platform, choose, parse_literal};

const FUEL: u64 = 50_000;
/// Short enough that a text always fits one message, next to a header.
const LONGEST_TEXT: usize = 1800;

pub struct Cards {
    pub(super) config: Arc<Config>,
    layouts: Environment<'static>,
    texts: Environment<'static>,
}

impl Cards {
    pub fn load(config: Arc<Config>) -> Result<Self, Error> {
        let cards = Self {
            layouts: load_layouts(&config)?,
            texts: load_texts(&config)?,
            config,
        };
        if cards.layouts.templates().next().is_some() {
            cards.try_out()?;
        }
        Ok(cards)
    }

    /// `person` is the name of [`Text::person`], if it was looked up.
    pub fn text(&self, text: &Text, person: Option<&str>) -> String {
        let mut values = text.values.clone();
        values.insert(
            "person".into(),
            person
                .or(text.person.as_ref().and_then(|it| it.name.as_deref()))
                .into(),
        );
        match self
            .texts
            .get_template(&text.key)
            .and_then(|template| template.render(Serde(&values)))
        {
            Ok(words) => head(words.trim(), LONGEST_TEXT),
            Err(error) => {
                tracing::error!(%error, "a text of cards/texts is broken");
                head(
                    &format!("{} {}", text.key, serde_json::Value::Object(values)),
                    LONGEST_TEXT,
                )
            }
        }
    }

    pub(super) fn fill(
        &self,
        layout: &str,
        values: &impl Serialize,
    ) -> Result<String, minijinja::Error> {
        self.layouts.get_template(layout)?.render(Serde(values))
    }

    /// Finds a broken layout now, and not when an answer needs it.
    fn try_out(&self) -> Result<(), Error> {
        let note = Text::new("stopped_turn");
        let spoken = [
            Layout::Reply,
            Layout::HandOff,
            Layout::Progress,
            Layout::Approval,
            Layout::Step,
            Layout::Review,
            Layout::Debate,
            Layout::Verdict,
            Layout::Task(Tone::Info),
        ]
        .map(|layout| {
            Card::spoken(layout, &BotId::new("hermes"), "text".into())
                .noting(Some(note.clone()))
                .button("stop", "/stop")
        });
        for platform in [Platform::Feishu, Platform::Telegram] {
            let place = Place::new(ChatId::new(platform, 0), AccountId::new(platform, 0));
            for card in spoken.iter().chain([&Card::info(note.clone())]) {
                self.check_layout(card, &place).map_err(|problem| {
                    let file = self
                        .config
                        .home
                        .join("cards")
                        .join(card.layout.file(platform));
                    Error::new(
                        &file,
                        "",
                        format!("{problem}. Mend it, or delete it to use the built-in one"),
                    )
                })?;
            }
        }
        Ok(())
    }
}

/// 950, 12.5k or 50M.
fn tokens(count: u64) -> String {
    let (scale, unit) = [(1e6, "M"), (1e3, "k")]
        .into_iter()
        .find(|(scale, _)| count as f64 >= *scale)
        .unwrap_or((1.0, ""));
    format!("{:.1}", count as f64 / scale)
        .trim_end_matches(".0")
        .to_owned()
        + unit
}

fn environment(escape: fn(&str) -> AutoEscape) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(FUEL));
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
        let added =
            layouts.add_template_owned(built_in.path().to_string_lossy().into_owned(), source);
        added.map_err(|error| {
            Error::new(
                &file,
                "",
                format!("{error}. Mend it, or delete it to use the built-in one"),
            )
        })?;
    }
    Ok(layouts)
}

fn load_texts(config: &Config) -> Result<Environment<'static>, Error> {
    let name = format!("texts/{}.toml", config.language.code());
    let file = config.home.join("cards").join(&name);
    let all: BTreeMap<String, String> =
        parse_literal(&file, files::built_in(&CARDS, &name).unwrap_or_default())?;
    let own: BTreeMap<String, String> =
        parse_literal(&file, &files::read(&file)?.unwrap_or_default())?;
    let mut texts = environment(|_| AutoEscape::None);
    texts.add_filter("tokens", tokens);
    texts.add_filter("money", |millionths: u64| {
        format!("{:.2}", millionths as f64 / 1e6)
    });
    for (key, source) in own {
        let Some(built_in) = all.get(&key) else {
            return Err(Error::new(
                &file,
                &key,
                format!(
                    "unknown text. {}",
                    choose(&key, all.keys().map(String::as_str))
                ),
            ));
        };
        let variables = |source| {
            texts
                .template_from_str(source)
                .map(|template| template.undeclared_variables(false))
        };
        let (used, given) = (variables(&source), variables(built_in).unwrap_or_default());
        if let Some(unknown) = used.unwrap_or_default().difference(&given).next() {
            let fix = choose(unknown, given.iter().map(String::as_str));
            return Err(Error::new(
                &file,
                key,
                format!("this text has no value `{unknown}`. {fix}"),
            ));
        }

        let added = texts.add_template_owned(key.clone(), source);
        added.map_err(|error| {
            Error::new(
                &file,
                key,
                format!("{error}. Mend it, or remove it to use the built-in text"),
            )
        })?;
    }
    texts.set_loader(move |key| Ok(all.get(key).cloned()));
    Ok(texts)
}
