//! Translates the sentences that the gateway stores in English, since models, logs and scripts read
//! them too. What git, a test or a provider has said is left as it is.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::Language;

/// A value may be a sentence too, as in `the forge answered 405 (no reason given)`.
const MAX_NESTING: usize = 3;

static CHINESE: LazyLock<Catalogue> =
    LazyLock::new(|| toml::from_str(include_str!("zh.toml")).expect("the tests parse it"));

/// Translations by their English patterns.
type Sentences = BTreeMap<String, String>;

#[derive(Deserialize)]
struct Catalogue {
    causes: Sentences,
    phrases: Sentences,
    notes: Sentences,
}

impl Language {
    /// Translates those lines of `text` in which the gateway says why something has failed.
    pub fn translate_causes(self, text: &str) -> String {
        if self == Self::English {
            return text.into();
        }
        let lines: Vec<_> = text
            .split('\n')
            .map(|line| translate(&[&CHINESE.causes], line, MAX_NESTING))
            .collect();
        lines.join("\n")
    }

    /// Translates an error of the gateway's, which may quote others after its first line.
    pub fn translate_error(self, error: &str) -> String {
        if self == Self::English {
            return error.into();
        }
        let (first_line, rest) = error.split_at(error.find('\n').unwrap_or(error.len()));
        // An error in a file begins with that file and a key.
        let problem_start = first_line
            .find("`: ")
            .map_or(0, |index| index + "`: ".len());
        let (place, problem) = first_line.split_at(problem_start);
        let problem = translate_phrase(problem, MAX_NESTING);
        format!("{place}{problem}{}", self.translate_causes(rest))
    }

    /// Translates one of the gateway's notes in a task's log.
    pub fn translate_note(self, note: &str) -> String {
        match self {
            Self::English => note.into(),
            Self::Chinese => translate(&[&CHINESE.notes], note, MAX_NESTING),
        }
    }
}

fn translate_phrase(phrase: &str, nesting: usize) -> String {
    translate(&[&CHINESE.causes, &CHINESE.phrases], phrase, nesting)
}

fn translate(tables: &[&Sentences], line: &str, nesting: usize) -> String {
    if nesting == 0 {
        return line.into();
    }
    for (pattern, translation) in tables.iter().copied().flatten() {
        let Some(values) = values_in(line, pattern) else {
            continue;
        };
        let values: Vec<_> = values
            .into_iter()
            .map(|value| translate_phrase(value, nesting - 1))
            .collect();
        return fill_in(translation, &values);
    }
    line.into()
}

/// What `line` has in the place of each `{}`, if it fits `pattern`.
fn values_in<'a>(line: &'a str, pattern: &str) -> Option<Vec<&'a str>> {
    let literals: Vec<_> = pattern.split("{}").collect();
    let [first, between @ .., last] = &literals[..] else {
        return (line == pattern).then(Vec::new);
    };
    let mut rest = line.strip_prefix(first)?.strip_suffix(last)?;

    let mut values = Vec::new();
    for literal in between {
        let (value, after) = rest.split_once(literal)?;
        values.push(value);
        rest = after;
    }
    values.push(rest);
    Some(values)
}

/// In one pass, so that a value which holds `{2}` stays as it is.
fn fill_in(translation: &str, values: &[String]) -> String {
    let mut text = String::new();
    for piece in translation.split(['{', '}']) {
        let number = piece.parse::<usize>().ok();
        let value = number.and_then(|number| values.get(number.checked_sub(1)?));
        text += value.map_or(piece, String::as_str);
    }
    text
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use regex::Regex;

    use super::*;

    #[test]
    fn only_the_gateways_own_lines_are_translated() {
        let cases = [
            (
                "[forges.home]: the forge answered 405 (no reason given)\nfatal: no",
                "[forges.home]：平台返回 405（没有说明原因）\nfatal: no",
            ),
            (
                "the forge answered 422 (a (b) {1})",
                "平台返回 422（a (b) {1}）",
            ),
            (
                "/p/a is a folder that the repository /p does not track",
                "仓库 /p 没有跟踪目录 /p/a",
            ),
            (
                "ok\n[… 9 characters left out …]\n",
                "ok\n[… 省略 9 个字符 …]\n",
            ),
            ("[models.a]: timed out", "[models.a]：超时"),
        ];
        for (english, chinese) in cases {
            assert_eq!(Language::Chinese.translate_causes(english), chinese);
            assert_eq!(Language::English.translate_causes(english), english);
        }
        let printed_by_others = "Created.\ntimed out\nmodels.py:12: error: no\n\
                                 Error: a.json cannot be read: EACCES\nlog: no branch is checked out";
        assert_eq!(
            Language::Chinese.translate_causes(printed_by_others),
            printed_by_others
        );

        let error = Language::Chinese.translate_error("timed out\ntimed out");
        assert_eq!(error, "超时\ntimed out");
        let error = Language::Chinese.translate_error("fleet.toml: `a.b`: timed out");
        assert_eq!(error, "fleet.toml: `a.b`: 超时");
        let note = Language::Chinese.translate_note("Cancelled by the command line.");
        assert_eq!(note, "已被命令行取消。");
    }

    /// All the code but this module, with each string on one line and `{}` for each value.
    fn source_code() -> String {
        let mut code = String::new();
        for entry in ignore::Walk::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")) {
            let path = entry.unwrap().into_path();
            let is_rust = path.extension().is_some_and(|extension| extension == "rs");
            if is_rust && !path.ends_with("translation/mod.rs") {
                code += &std::fs::read_to_string(path).unwrap();
            }
        }
        let code = Regex::new(r"\\\n *").unwrap().replace_all(&code, "");
        let value = Regex::new(r"\{[\w:.]*\}").unwrap();
        value.replace_all(&code, "{}").replace("\\\"", "\"")
    }

    #[test]
    fn each_sentence_is_still_in_the_code_and_keeps_its_values() {
        let code = source_code();
        let tables = [&CHINESE.causes, &CHINESE.phrases, &CHINESE.notes];
        for (english, chinese) in tables.into_iter().flatten() {
            assert!(code.contains(english), "reworded or gone: {english}");
            for number in 1..=english.matches("{}").count() {
                assert!(chinese.contains(&format!("{{{number}}}")), "{chinese}");
            }
        }
    }
}
