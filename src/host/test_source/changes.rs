//! Decides whether a new version of a file touches the inline tests of the old one.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::item::{Form, Item};
use super::language::Language;
use super::normalize::normalize;
use super::outline::Outline;
use super::tokens::Source;

/// Names that a runner calls or reads, so that adding one affects the tests beside it.
const HOOKS: [&str; 10] = [
    "pytestmark",
    "__test__",
    "run",
    "setUp",
    "setUpClass",
    "setup_method",
    "setup_class",
    "beforeEach",
    "beforeAll",
    "vi",
];

/// Whether `new` changes, removes, disables or shadows any inline test or test helper of `old`.
/// Adding tests and imports, or reformatting, is no change.
pub fn changes_inline_tests(path: &str, old: &str, new: &str) -> bool {
    let language = Language::of(path, old);
    let (Some(old), Some(new)) = (Outline::read(language, old), Outline::read(language, new))
    else {
        return false;
    };
    let before = Inventory::of(&old);
    let after = Inventory::of(&new);
    let is_kept = |(fact, count)| after.facts.get(fact).is_some_and(|kept| kept >= count);
    if !before.facts.iter().all(is_kept) {
        return true;
    }
    after.definitions.iter().any(|(definition, count)| {
        let old_count = before.definitions.get(definition).unwrap_or(&0);
        count > old_count && before.is_shadowed_by(definition)
    })
}

/// A hash of the keys and conditions of the scopes around an item.
type Scope = u64;

fn hash(value: impl Hash) -> Scope {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A name that is bound where tests can see it.
#[derive(PartialEq, Eq, Hash)]
struct Definition<'a> {
    scope: Scope,
    name: &'a str,
    form: Form,
    /// For an import, where the name comes from.
    origin: &'a str,
}

#[derive(Default)]
struct Inventory<'a> {
    /// Each test, helper and doctest in its normal form, and how often it occurs.
    facts: HashMap<(Scope, String), usize>,
    definitions: HashMap<Definition<'a>, usize>,
    /// The names that tests in or beneath each scope use.
    uses: HashSet<(Scope, &'a str)>,
    imports: HashSet<&'a str>,
}

impl<'a> Inventory<'a> {
    fn of(outline: &'a Outline) -> Self {
        let mut inventory = Self::default();
        inventory.add(&outline.source, &outline.file, &mut Vec::new());
        inventory
    }

    fn is_shadowed_by(&self, definition: &Definition) -> bool {
        // These name what the tests already meant.
        let from_parent = definition.origin == format!("use super::{};", definition.name);
        let is_known = from_parent || self.imports.contains(definition.origin);
        !is_known && self.uses.contains(&(definition.scope, definition.name))
    }

    fn add(&mut self, source: &Source<'a>, item: &'a Item, scopes: &mut Vec<Scope>) {
        let scope = scopes.last().copied().unwrap_or_default();
        // A doctest stays the same test when its `impl` gains a bound, so scopes do not count.
        let owner = hash(&item.name);
        for example in &item.examples {
            *self.facts.entry((owner, example.clone())).or_default() += 1;
        }
        for import in &item.imports {
            self.imports.insert(&import.statement);
            if item.is_for_tests {
                self.define(scope, &import.name, item.form, &import.statement);
            }
        }
        // A second Python test of the same name replaces the first. In Rust it would not compile.
        let is_rust_test = item.form == Form::Test && source.language == Language::Rust;
        if item.is_for_tests && !is_rust_test || item.form == Form::MacroDefinition {
            let is_call = item.name.is_empty() && source.language == Language::JavaScript;
            let name = if is_call {
                source.at(item.head)
            } else {
                &item.name
            };
            if !is_call || item.form == Form::Other {
                self.define(scope, name, item.form, "");
            }
        }

        let is_scope = matches!(item.form, Form::Scope | Form::MacroCall);
        if item.is_for_tests && !matches!(item.form, Form::Import | Form::FileModule) {
            let end = if is_scope {
                item.body.start.max(item.head)
            } else {
                item.tokens.end
            };
            let fact = normalize(source, item.tokens.start..end);
            *self.facts.entry((scope, fact)).or_default() += 1;
            if !is_scope {
                self.add_uses(source, item, scopes);
            }
        }
        if is_scope {
            scopes.push(hash((scope, &item.key, &item.conditions)));
            for child in &item.children {
                self.add(source, child, scopes);
            }
            scopes.pop();
        }
    }

    fn define(&mut self, scope: Scope, name: &'a str, form: Form, origin: &'a str) {
        if !name.is_empty() {
            *self
                .definitions
                .entry(Definition {
                    scope,
                    name,
                    form,
                    origin,
                })
                .or_default() += 1;
        }
    }

    fn add_uses(&mut self, source: &Source<'a>, item: &'a Item, scopes: &[Scope]) {
        let mut names = HashSet::new();
        if source.language != Language::Rust {
            names.extend(HOOKS);
        }
        for index in item.tokens.clone() {
            let name = source.at(index);
            let is_member = source.before(index) == "." && source.before(index - 1) != "self";
            let is_qualified = is_member || source.reads(index.saturating_sub(2), &[":", ":"]);
            // A lower-case name that is not called is a local variable, which nothing can shadow.
            let is_called =
                matches!(source.at(index + 1), "(" | "!") || source.reads(index + 1, &[":", ":"]);
            if !is_qualified && (is_called || name.starts_with(char::is_uppercase)) {
                names.insert(name);
            }
        }
        for &scope in scopes {
            self.uses.extend(names.iter().map(|&name| (scope, name)));
        }
    }
}
