//! Environment variables: those of the process, and those of a home's `.env` that it does not set.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::{Error, files};

const ESCAPE_HINT: &str = "For a literal `${`, write `$${`";
/// The opening and closing quotes of a value. Input methods and word processors write curly ones.
const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];

/// A set of environment variables.
#[derive(Clone, Default)]
pub struct Env {
    values: HashMap<String, String>,
    /// The names whose values come from a `.env`.
    from_file: HashSet<String>,
}

impl Env {
    /// Leaves out the variables that are not Unicode.
    pub fn from_process() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect()
    }

    /// Adds the variables of a `.env` file that are not set already.
    pub fn with_file(&self, file: &Path) -> Result<Self, Error> {
        self.with_text(file, &files::read(file)?.unwrap_or_default())
    }

    pub(super) fn with_text(&self, file: &Path, text: &str) -> Result<Self, Error> {
        let mut env = Self::default();
        for (index, line) in text.lines().map(str::trim).enumerate() {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let Some((name, value)) = parse_env_line(line) else {
                let number = index + 1;
                let problem = format!("line {number}: write it as NAME=value, closing any quote");
                return Err(Error::of_file(file, problem));
            };
            env.values.insert(name.to_owned(), value.to_owned());
            if self.get(name).is_none() {
                env.from_file.insert(name.to_owned());
            }
        }

        for (name, value) in &self.values {
            if !value.is_empty() {
                env.values.insert(name.clone(), value.clone());
            }
        }
        Ok(env)
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.values
            .get(name)
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
    }

    /// Every variable that is set.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values
            .keys()
            .filter_map(|name| Some((name.as_str(), self.get(name)?)))
    }

    /// The base URL that goes with an API key: `X_BASE_URL` for `X_API_KEY`, if both come from the
    /// process or both from `.env`. This matters because a relay's key is often exported under the
    /// vendor's name. `siblings` are the provider's other key variables, whose URLs count too.
    pub fn base_url_for_key(&self, variable: &str, siblings: &[impl AsRef<str>]) -> Option<&str> {
        self.get(variable)?;
        let is_key_from_file = self.from_file.contains(variable);
        for key in std::iter::once(variable).chain(siblings.iter().map(AsRef::as_ref)) {
            let Some(prefix) = key.strip_suffix("_API_KEY") else {
                continue;
            };
            for name in [format!("{prefix}_BASE_URL"), format!("{prefix}_API_BASE")] {
                if self.from_file.contains(&name) == is_key_from_file
                    && let Some(url) = self.get(&name)
                {
                    return Some(url);
                }
            }
        }
        None
    }

    /// The value of the first of `names` that is set.
    pub(super) fn first_set(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.get(name))
    }

    /// Replaces each `${NAME}` by its value, and each `$${` by `${`. The error includes the fix.
    pub fn expand(&self, mut text: &str) -> Result<String, String> {
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                expanded.push_str(before);
                expanded.push_str("${");
                text = after;
                continue;
            }
            let Some((name, rest)) = after.split_once('}') else {
                return Err(format!(
                    "a `${{` is never closed; add the `}}`. {ESCAPE_HINT}"
                ));
            };
            let Some(value) = self.get(name.trim()) else {
                return Err(format!(
                    "the variable {name} is not set. Export it, or add `{name}=…` to .env in the \
                     home. {ESCAPE_HINT}"
                ));
            };
            expanded.push_str(before);
            expanded.push_str(value);
            text = rest;
        }
        Ok(expanded + text)
    }
}

impl<Text: Into<String>> FromIterator<(Text, Text)> for Env {
    fn from_iter<I: IntoIterator<Item = (Text, Text)>>(pairs: I) -> Self {
        let values = pairs
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        Self {
            values,
            from_file: HashSet::new(),
        }
    }
}

/// Reads a line of `.env` as a name and a value. Values are taken literally, since a secret may
/// well hold `$`, `#` or `\`.
pub fn parse_env_line(line: &str) -> Option<(&str, &str)> {
    let (left, value) = line.split_once('=')?;
    let words: Vec<_> = left.split_whitespace().collect();
    let ([name] | ["export", name]) = words[..] else {
        return None;
    };
    if !name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
    {
        return None;
    }
    Some((name, parse_value(value)?))
}

/// Removes the quotes around a value, and a comment after it.
fn parse_value(text: &str) -> Option<&str> {
    for (open, close) in QUOTES {
        if let Some(inside) = text.trim().strip_prefix(open) {
            let (value, rest) = inside.split_once(close)?;
            let is_complete = rest.is_empty() || rest.trim_start().starts_with('#');
            return is_complete.then_some(value);
        }
    }
    let before_comment = text.split(" #").next()?.split("\t#").next()?;
    Some(before_comment.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn assignments_are_read_as_people_write_them() {
        let cases = [
            ("KEY=value", Some("value")),
            ("export\tKEY = value  # why", Some("value")),
            ("KEY=\"two # words\" # why", Some("two # words")),
            ("KEY='a\"b'", Some("a\"b")),
            ("KEY=“curly”", Some("curly")),
            ("KEY=a$b#c=\\d", Some("a$b#c=\\d")),
            ("KEY= # to do", Some("")),
            ("KEY=\"open", None),
            ("KEY=\"a\"b", None),
            ("KEY: value", None),
        ];
        for (line, value) in cases {
            assert_eq!(
                parse_env_line(line),
                value.map(|value| ("KEY", value)),
                "{line}"
            );
        }
    }

    #[test]
    fn a_key_goes_only_with_an_address_from_the_same_place() {
        let process: Env = [
            ("A_API_KEY", "k"),
            ("A_BASE_URL", "a"),
            ("B_BASE_URL", "b"),
            ("D_API_KEY", "k"),
        ]
        .into_iter()
        .collect();
        let env = process
            .with_text(
                Path::new(".env"),
                "B_API_KEY=k\nC_API_KEY=k\nC_API_BASE=c\nD_BASE_URL=d",
            )
            .unwrap();
        let addresses = ["A", "B", "C", "D"]
            .map(|name| env.base_url_for_key(&format!("{name}_API_KEY"), &["OTHER_API_KEY"]));
        assert_eq!(addresses, [Some("a"), None, Some("c"), None]);
    }

    #[test]
    fn a_value_is_expanded_once() {
        let env: Env = [("A", "${B}"), ("EMPTY", "")].into_iter().collect();
        assert_eq!(env.expand("x${A}y$A").as_deref(), Ok("x${B}y$A"));
        assert!(
            env.expand("${EMPTY}")
                .unwrap_err()
                .contains("EMPTY is not set")
        );
        assert_eq!(
            env.expand("echo $${f} ${A} $${").as_deref(),
            Ok("echo ${f} ${B} ${")
        );
        assert!(env.expand("${f}").unwrap_err().contains("write `$${`"));
        assert!(env.expand("${A").unwrap_err().contains("never closed"));
    }
}
