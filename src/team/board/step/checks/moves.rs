//! Lets an old test follow the files that a commit has moved, and nothing else that it has changed.

use std::collections::{BTreeSet, HashMap, HashSet};

/// The words in the paths of moved files, such as `src`, `calc` and `py`.
pub struct MovedNames(BTreeSet<String>);

impl MovedNames {
    /// `moves` has each file's old and new path.
    pub fn new<'a>(moves: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut names = BTreeSet::new();
        for (old, new) in moves {
            let words = words(old).chain(words(new));
            names.extend(words.filter(|word| is_name(word)).map(String::from));
        }
        Self(names)
    }

    /// `old`, with those lines of `new` that differ from its own only in where they find a file.
    pub fn follow(&self, old: &str, new: &str) -> String {
        if self.0.is_empty() {
            return old.into();
        }
        let old_lines: HashSet<_> = old.split_inclusive('\n').collect();
        let new_lines: HashSet<_> = new.split_inclusive('\n').collect();
        let mut replacements = HashMap::new();
        for line in new.split_inclusive('\n') {
            if !old_lines.contains(line) && self.names_a_file(line) {
                replacements.entry(self.without_paths(line)).or_insert(line);
            }
        }

        let mut text = String::new();
        for line in old.split_inclusive('\n') {
            let may_follow = !new_lines.contains(line) && self.names_a_file(line);
            match replacements.get(&self.without_paths(line)) {
                Some(replacement) if may_follow => text += replacement,
                _ => text += line,
            }
        }
        text
    }

    fn names_a_file(&self, line: &str) -> bool {
        line.contains("./") || line.contains("from .") || words(line).any(|word| self.has(word))
    }

    fn without_paths<'a>(&self, line: &'a str) -> Vec<&'a str> {
        let is_kept = |word: &&str| !self.has(word) && !matches!(word.trim(), "" | "." | "/" | ":");
        words(line).filter(is_kept).collect()
    }

    fn has(&self, word: &str) -> bool {
        self.0.contains(word)
    }
}

/// A number in a path is left out, since it could be an expected value.
fn is_name(word: &str) -> bool {
    word.starts_with(|c: char| c.is_alphabetic() || c == '_')
}

/// Each name or number, and each other character by itself.
fn words(mut text: &str) -> impl Iterator<Item = &str> {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    std::iter::from_fn(move || {
        let first = text.chars().next()?;
        let length = if is_in_word(first) {
            text.find(|c| !is_in_word(c)).unwrap_or(text.len())
        } else {
            first.len_utf8()
        };
        let (word, rest) = text.split_at(length);
        text = rest;
        Some(word)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_follows_a_move_and_no_other_change() {
        let names = MovedNames::new([("calc.py", "pkg/arith.py"), ("5.js", "6.js")]);
        let cases = [
            ("from calc import add", "from pkg.arith import add", true),
            (
                "assert calc.add(2, 3) == 5",
                "assert arith.add(2, 3) == 5",
                true,
            ),
            ("require('../lib')", "require('../../lib')", true),
            (
                "assert calc.add(2, 3) == 5",
                "assert arith.add(2, 3) == 6",
                false,
            ),
            ("from calc import add", "from operator import add", false),
            ("assert f(4 / 2) == 1.5", "assert f(4 / 2) == 1 / 5", false),
        ];
        for (old, new, is_followed) in cases {
            let expected = if is_followed { new } else { old };
            assert_eq!(names.follow(old, new), expected);
        }
    }
}
