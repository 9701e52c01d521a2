//! Holds the manual to the keys that the parsers accept. The end of `docs/configuration.md` says
//! which tables count.

mod homes;
mod keys;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use regex::Regex;

use self::keys::ANY;
pub use self::keys::Keys;
use super::{File, profile, workflow};

/// Each with `.toml`, as the manual names them.
const FILES: [&str; 3] = ["fleet", "profile", "<workflow>"];

fn accepted() -> Keys {
    Keys::of::<File>(FILES[0])
        .and(Keys::of::<profile::File>(FILES[1]))
        .and(workflow::tests::accepted_keys(FILES[2]))
}

struct Audit {
    keys: Keys,
    listed: BTreeSet<String>,
    faults: Vec<String>,
}

impl Audit {
    fn faults(keys: Keys, pages: &[(String, String)]) -> Vec<String> {
        let mut audit = Self {
            keys,
            listed: BTreeSet::new(),
            faults: Vec::new(),
        };
        for (page, text) in pages {
            audit.page(page, text);
        }
        let Self {
            keys,
            listed,
            mut faults,
        } = audit;
        let is_listed = |key: &String| {
            [key]
                .into_iter()
                .chain(keys.below(key))
                .any(|key| listed.contains(key))
        };
        let missing = keys
            .0
            .iter()
            .filter(|key| !key.ends_with(ANY) && !is_listed(key));
        faults.extend(missing.map(|key| format!("no table lists {key}")));
        faults
    }

    fn page(&mut self, page: &str, text: &str) {
        let (mut words, mut spans, mut heading) = (String::new(), Vec::new(), Vec::new());
        let (mut column, mut in_head, mut tables, mut is_toml) = (0, false, Vec::new(), false);
        for event in Parser::new_ext(text, Options::ENABLE_TABLES) {
            match event {
                Event::Text(text) => words += &text,
                Event::Code(span) => spans.push(span.to_string()),
                Event::Start(Tag::TableHead) => (column, in_head) = (0, true),
                Event::Start(Tag::TableRow) => (column, in_head) = (0, false),
                Event::Start(tag @ (Tag::Heading { .. } | Tag::TableCell | Tag::CodeBlock(_))) => {
                    is_toml = matches!(tag, Tag::CodeBlock(CodeBlockKind::Fenced(language)) if &*language == "toml");
                    (words, spans) = Default::default();
                }
                Event::End(TagEnd::Heading(_)) => heading = spans.clone(),
                Event::End(TagEnd::CodeBlock) if is_toml => self.example(page, &words),
                Event::End(TagEnd::TableCell) => {
                    match (column, in_head) {
                        (0, true) if words.split(' ').next() != Some("Key") => tables.clear(),
                        (0, true) => {
                            tables =
                                self.tables(page, if spans.is_empty() { &heading } else { &spans })
                        }
                        (0, false) if !tables.is_empty() => {
                            spans.iter().for_each(|name| self.row(page, &tables, name))
                        }
                        _ => {}
                    }
                    column += 1;
                }
                _ => {}
            }
        }
    }

    /// What the rows under a title such as "`[[feishu]]` and `[[telegram]]`" are keys of.
    fn tables(&mut self, page: &str, title: &[String]) -> Vec<String> {
        let mut tables = Vec::new();
        for name in title
            .iter()
            .filter(|name| name.starts_with('[') || name.ends_with(".toml"))
        {
            let found = FILES
                .into_iter()
                .find_map(|file| match name.strip_suffix(".toml") {
                    Some(stem) => (stem == file).then(|| file.into()),
                    None => self.keys.find(file, name.trim_matches(['[', ']'])),
                });
            match found {
                Some(table) => tables.push(table),
                None => self.faults.push(format!("{page}: there is no {name}")),
            }
        }
        if tables.is_empty() {
            vec![FILES[0].into()]
        } else {
            tables
        }
    }

    fn row(&mut self, page: &str, tables: &[String], name: &str) {
        let found: Vec<_> = tables
            .iter()
            .filter_map(|table| self.keys.find(table, name))
            .collect();
        if found.is_empty() {
            self.faults.push(format!(
                "{page}: {name} is no key of {}",
                tables.join(" or ")
            ));
        }
        self.listed.extend(found);
    }

    /// An example may be of any of the files. Its commented-out keys count too.
    fn example(&mut self, page: &str, text: &str) {
        let whole = Regex::new(r"(?m)^(?:# )+([\w.]+ = |\[)")
            .unwrap()
            .replace_all(text, "$1");
        let Ok(table) = toml::from_str(&whole).or_else(|_| toml::from_str(text)) else {
            return self.faults.push(format!("{page}: an example is not TOML"));
        };
        let example = toml::Value::Table(table);
        let strays = FILES
            .map(|file| self.strays(file, &example))
            .into_iter()
            .min_by_key(Vec::len)
            .unwrap();
        self.faults.extend(
            strays
                .iter()
                .map(|key| format!("{page}: an example has {key}")),
        );
    }

    fn strays(&self, at: &str, value: &toml::Value) -> Vec<String> {
        match value {
            toml::Value::Array(items) => items
                .iter()
                .flat_map(|item| self.strays(at, item))
                .collect(),
            toml::Value::Table(table) if self.keys.below(at).next().is_some() => {
                let within = |(name, value): (&String, _)| match self.keys.step(at, name) {
                    Some(key) => self.strays(&key, value),
                    None => vec![format!("{at}.{name}")],
                };
                table.iter().flat_map(within).collect()
            }
            _ => Vec::new(),
        }
    }
}

fn manual() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = [root.join("docs"), root.into()]
        .into_iter()
        .flat_map(|folder| fs::read_dir(folder).unwrap());
    let pages = files
        .map(|entry| entry.unwrap().path())
        .filter(|file| file.extension().is_some_and(|it| it == "md"));
    let read = |file: &Path| fs::read_to_string(file).unwrap();
    let starter = (
        "deploy/fleet.toml".into(),
        format!("```toml\n{}```", read(&root.join("deploy/fleet.toml"))),
    );
    pages
        .map(|file| (file.file_name().unwrap().display().to_string(), read(&file)))
        .chain([starter])
        .collect()
}

#[test]
fn the_manual_lists_every_key_and_no_other() {
    let faults = Audit::faults(accepted(), &manual());
    assert!(
        faults.is_empty(),
        "{faults:#?}\nThe end of docs/configuration.md says which tables count."
    );
}

#[test]
fn each_kind_of_drift_is_caught() {
    let page = "## `[rooms.<name>]`\n\n| Key | Meaning |\n|---|---|\n| `chat`, `gone` | \
                |\n\n```toml\n[[harness.rules]]\nverdict = 'ask'\n# why = 'x'\n```\n";
    let mut pages = manual();
    pages.push(("new.md".into(), page.into()));
    // `timeout` is listed for other tables, which must not count for this one.
    let keys = accepted().and(Keys(["fleet.rooms.*.timeout".into()].into()));
    let faults = Audit::faults(keys, &pages);
    for fault in [
        "new.md: gone is no key of fleet.rooms.*",
        "new.md: an example has fleet.harness.rules.why",
        "no table lists fleet.rooms.*.timeout",
    ] {
        assert!(
            faults.iter().any(|found| found == fault),
            "{fault}: {faults:#?}"
        );
    }
    for key in [
        "fleet.models.*.prices.cached",
        "profile.aliases",
        "<workflow>.stage.parallel.after",
    ] {
        assert!(accepted().0.contains(key), "{key}");
    }
}
