//! Tests that the manual lists exactly the keys that the parsers accept. The end of
//! `docs/reference/configuration.md` says which tables count.

mod homes;
mod keys;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use regex::Regex;

use self::keys::ANY_NAME;
pub use self::keys::Keys;
use super::load::FleetFile;
use super::profile::ProfileFile;
use super::{files, workflow};

// The kinds of file, as the manual names them but without `.toml`. Each is the root of its keys.
const FLEET: &str = "fleet";
const PROFILE: &str = "profile";
const WORKFLOW: &str = "<workflow>";
const FILE_STEMS: [&str; 3] = [FLEET, PROFILE, WORKFLOW];

fn accepted_keys() -> Keys {
    Keys::of::<FleetFile>(FLEET)
        .union(Keys::of::<ProfileFile>(PROFILE))
        .union(workflow::tests::accepted_keys(WORKFLOW))
}

/// Every way in which `pages`, each a name and a text, disagree with `keys`.
fn find_mismatches(keys: Keys, pages: &[(String, String)]) -> Vec<String> {
    let mut checker = ManualChecker {
        keys,
        listed: BTreeSet::new(),
        mismatches: Vec::new(),
    };
    for (page, text) in pages {
        checker.check_page(page, text);
    }
    for key in &checker.keys.0 {
        if !key.ends_with(ANY_NAME) && !checker.is_listed(key) {
            checker.mismatches.push(format!("no table lists {key}"));
        }
    }
    checker.mismatches
}

struct ManualChecker {
    keys: Keys,
    /// The keys that the pages so far have listed.
    listed: BTreeSet<String>,
    mismatches: Vec<String>,
}

impl ManualChecker {
    /// A table counts as listed if one of its keys is.
    fn is_listed(&self, key: &str) -> bool {
        self.listed.contains(key) || self.keys.below(key).any(|key| self.listed.contains(key))
    }

    fn check_page(&mut self, page: &str, markdown: &str) {
        // The plain text and the code spans of the current heading, cell or code block.
        let mut text = String::new();
        let mut spans = Vec::new();
        let mut heading_spans = Vec::new();
        // The TOML tables whose keys the current Markdown table lists.
        let mut tables = Vec::new();
        let mut is_first_cell = false;
        let mut is_header_row = false;
        let mut is_toml = false;

        for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Text(more) => text += &more,
                Event::Code(span) => spans.push(span.to_string()),
                Event::Start(tag @ (Tag::TableHead | Tag::TableRow)) => {
                    is_first_cell = true;
                    is_header_row = tag == Tag::TableHead;
                }
                Event::Start(tag @ (Tag::Heading { .. } | Tag::TableCell | Tag::CodeBlock(_))) => {
                    is_toml = tag == Tag::CodeBlock(CodeBlockKind::Fenced("toml".into()));
                    text.clear();
                    spans.clear();
                }
                Event::End(TagEnd::Heading(_)) => heading_spans = spans.clone(),
                Event::End(TagEnd::CodeBlock) if is_toml => self.check_example(page, &text),
                Event::End(TagEnd::TableCell) if is_first_cell => {
                    is_first_cell = false;
                    if !is_header_row {
                        self.check_row(page, &tables, &spans);
                    } else if text.split(' ').next() == Some("Key") {
                        let title = if spans.is_empty() {
                            &heading_spans
                        } else {
                            &spans
                        };
                        tables = self.tables_in_title(page, title);
                    } else {
                        tables.clear();
                    }
                }
                _ => {}
            }
        }
    }

    /// The TOML tables that a title such as "`[[feishu]]` and `[[telegram]]`" names. A title that
    /// names none stands for the top of `fleet.toml`.
    fn tables_in_title(&mut self, page: &str, title: &[String]) -> Vec<String> {
        let mut tables = Vec::new();
        for name in title {
            let table = if let Some(stem) = name.strip_suffix(".toml") {
                FILE_STEMS.contains(&stem).then(|| stem.to_owned())
            } else if name.starts_with('[') {
                let dotted = name.trim_matches(['[', ']']);
                FILE_STEMS
                    .into_iter()
                    .find_map(|root| self.keys.find(root, dotted))
            } else {
                continue;
            };
            match table {
                Some(table) => tables.push(table),
                None => self.mismatches.push(format!("{page}: there is no {name}")),
            }
        }
        if tables.is_empty() {
            tables.push(FLEET.into());
        }
        tables
    }

    /// Each of `names` must be a key of one of `tables`, unless the row is not about keys at all.
    fn check_row(&mut self, page: &str, tables: &[String], names: &[String]) {
        if tables.is_empty() {
            return;
        }
        for name in names {
            let found: Vec<_> = tables
                .iter()
                .filter_map(|table| self.keys.find(table, name))
                .collect();
            if found.is_empty() {
                let tables = tables.join(" or ");
                self.mismatches
                    .push(format!("{page}: {name} is no key of {tables}"));
            }
            self.listed.extend(found);
        }
    }

    /// An example may be of any of the files. Its commented-out keys count too.
    fn check_example(&mut self, page: &str, text: &str) {
        let commented_key = Regex::new(r"(?m)^(?:# )+([\w.]+ = |\[)").unwrap();
        let uncommented = commented_key.replace_all(text, "$1");
        let Ok(table) = toml::from_str(&uncommented).or_else(|_| toml::from_str(text)) else {
            self.mismatches
                .push(format!("{page}: an example is not TOML"));
            return;
        };

        let example = toml::Value::Table(table);
        let unknown_by_file = FILE_STEMS.map(|root| self.unknown_keys(root, &example));
        let best_fit = unknown_by_file.into_iter().min_by_key(Vec::len).unwrap();
        for key in best_fit {
            self.mismatches
                .push(format!("{page}: an example has {key}"));
        }
    }

    fn unknown_keys(&self, key: &str, value: &toml::Value) -> Vec<String> {
        let mut unknown = Vec::new();
        match value {
            toml::Value::Array(items) => {
                for item in items {
                    unknown.extend(self.unknown_keys(key, item));
                }
            }
            toml::Value::Table(table) if self.keys.below(key).next().is_some() => {
                for (name, value) in table {
                    match self.keys.child(key, name) {
                        Some(child) => unknown.extend(self.unknown_keys(&child, value)),
                        None => unknown.push(format!("{key}.{name}")),
                    }
                }
            }
            _ => {}
        }
        unknown
    }
}

/// The name and the text of each page. The starter `fleet.toml` counts as a page with one example.
fn manual_pages() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut pages = Vec::new();
    for folder in
        ["docs/guide", "docs/reference", "docs/internals", ""].map(|folder| root.join(folder))
    {
        for entry in fs::read_dir(folder).unwrap() {
            let file = entry.unwrap().path();
            if file.extension().unwrap_or_default() == "md" {
                pages.push((files::name_of(&file), fs::read_to_string(&file).unwrap()));
            }
        }
    }
    let starter = fs::read_to_string(root.join("deploy/fleet.toml")).unwrap();
    pages.push(("deploy/fleet.toml".into(), format!("```toml\n{starter}```")));
    pages
}

#[test]
fn the_manual_lists_every_key_and_no_other() {
    let mismatches = find_mismatches(accepted_keys(), &manual_pages());
    assert!(
        mismatches.is_empty(),
        "{mismatches:#?}\nThe end of docs/reference/configuration.md says which tables count."
    );
}

#[test]
fn each_kind_of_drift_is_caught() {
    let page = "## `[rooms.<name>]`\n\n| Key | Meaning |\n|---|---|\n| `chat`, `gone` | \
                |\n\n```toml\n[[harness.rules]]\nverdict = 'ask'\n# why = 'x'\n```\n";
    let mut pages = manual_pages();
    pages.push(("new.md".into(), page.into()));
    // `timeout` is listed for other tables, which must not count for this one.
    let keys = accepted_keys().union(Keys(["fleet.rooms.*.timeout".into()].into()));
    let mismatches = find_mismatches(keys, &pages);
    for expected in [
        "new.md: gone is no key of fleet.rooms.*",
        "new.md: an example has fleet.harness.rules.why",
        "no table lists fleet.rooms.*.timeout",
    ] {
        assert!(
            mismatches.iter().any(|found| found == expected),
            "{expected}: {mismatches:#?}"
        );
    }
    for key in [
        "fleet.models.*.prices.cached",
        "profile.aliases",
        "<workflow>.stage.parallel.after",
    ] {
        assert!(accepted_keys().0.contains(key), "{key}");
    }
}
