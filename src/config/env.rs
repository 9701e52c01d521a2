//! Variables: the process's own, over those of a home's `.env`.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::{Error, files};

#[derive(Clone, Default)]
pub struct Env {
    values: HashMap<String, String>,
    /// The names whose values come from a `.env`.
    from_file: HashSet<String>,
}

impl Env {
    pub fn of_process() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect()
    }

    /// Adds the variables of a `.env` file that are not set already.
    pub fn with_file(&self, file: &Path) -> Result<Self, Error> {
        self.with_text(file, &files::read(file)?.unwrap_or_default())
    }

    pub(super) fn with_text(&self, file: &Path, text: &str) -> Result<Self, Error> {
        let mut all = HashMap::new();
        for (index, line) in text.lines().map(str::trim).enumerate() {
            if !line.is_empty() && !line.starts_with('#') {
                let bad = || {
                    Error::new(
                        file,
                        "",
                        format!(
                            "line {}: write it as NAME=value, closing any quote",
                            index + 1
                        ),
                    )
                };
                let (name, value) = assignment(line).ok_or_else(bad)?;
                all.insert(name.to_owned(), value.to_owned());
            }
        }
        let from_file = all
            .keys()
            .filter(|name| self.get(name).is_none())
            .cloned()
            .collect();
        all.extend(
            self.values
                .clone()
                .into_iter()
                .filter(|(_, value)| !value.is_empty()),
        );
        Ok(Self {
            values: all,
            from_file,
        })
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

    /// The address that a key was given with: `X_BASE_URL` for `X_API_KEY`, if both were set in the
    /// same place. A relay's key is often exported under its vendor's name. `siblings` are the
    /// provider's other names for its key, whose addresses count too.
    pub fn address_of_key(&self, variable: &str, siblings: &[impl AsRef<str>]) -> Option<&str> {
        self.get(variable)?;
        let keys = [variable]
            .into_iter()
            .chain(siblings.iter().map(AsRef::as_ref));
        let prefixes = keys.filter_map(|key| key.strip_suffix("_API_KEY"));
        let names: Vec<_> = prefixes
            .flat_map(|prefix| [format!("{prefix}_BASE_URL"), format!("{prefix}_API_BASE")])
            .collect();
        let is_beside =
            |name: &&String| self.from_file.contains(*name) == self.from_file.contains(variable);
        names
            .iter()
            .filter(is_beside)
            .find_map(|name| self.get(name))
    }

    /// The first of `names` that is set.
    pub(super) fn first(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.get(name))
    }

    /// Replaces each `${NAME}`, and each `$${` by `${`. The error is the problem with its fix.
    pub fn expand(&self, mut text: &str) -> Result<String, String> {
        const ESCAPE: &str = "For a literal `${`, write `$${`";
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                expanded.extend([before, "${"]);
                text = after;
                continue;
            }
            let (name, rest) = after
                .split_once('}')
                .ok_or_else(|| format!("a `${{` is never closed; add the `}}`. {ESCAPE}"))?;
            let unset = || {
                format!(
                    "the variable {name} is not set. Export it, or add `{name}=…` to .env in the \
                     home. {ESCAPE}"
                )
            };
            expanded.extend([before, self.get(name.trim()).ok_or_else(unset)?]);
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

/// Values are taken literally, since a secret may well hold `$`, `#` or `\`.
pub fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once('=')?;
    let name = match name.split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["export", name]
            if name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)) =>
        {
            name
        }
        _ => return None,
    };
    let quotes = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];
    if let Some((inside, close)) = quotes
        .iter()
        .find_map(|(open, close)| Some((value.trim().strip_prefix(*open)?, close)))
    {
        let (value, rest) = inside.split_once(*close)?;
        return (rest.is_empty() || rest.trim_start().starts_with('#')).then_some((name, value));
    }
    Some((name, value.split(" #").next()?.split("\t#").next()?.trim()))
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
                assignment(line),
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
            .map(|name| env.address_of_key(&format!("{name}_API_KEY"), &["OTHER_API_KEY"]));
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
