//! What is wrong with a home: the file, the key and the fix.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::base::secret::redact;
use crate::base::text::nearest;

#[derive(Debug)]
pub struct Error {
    file: PathBuf,
    key: String,
    problem: String,
}

impl Error {
    /// `key` is empty for a problem with the whole file. `problem` ends with the fix.
    pub fn new(file: &Path, key: impl Into<String>, problem: impl fmt::Display) -> Self {
        Self {
            file: file.into(),
            key: key.into(),
            problem: redact(&problem.to_string()).into_owned(),
        }
    }

    pub(super) fn from_parser(file: &Path, error: config::ConfigError) -> Self {
        use config::ConfigError::{At, FileParse, NotFound, Type};
        match error {
            FileParse { cause, .. } => {
                // The parser quotes the offending line, which may hold a secret.
                let text = cause.to_string();
                let (quoted, said): (Vec<_>, Vec<_>) =
                    text.lines().partition(|line| line.contains('|'));
                Self::new(
                    file,
                    "",
                    format!("{}. {}", said.join(": "), syntax_fix(&quoted.concat())),
                )
            }
            Type {
                key,
                unexpected,
                expected,
                ..
            } => Self::new(
                file,
                key.unwrap_or_default(),
                format!("found {unexpected}; write {expected} instead"),
            ),
            NotFound(key) => Self::new(
                file,
                key.replace("].", "]").replace(']', "]."),
                "this key is missing; add it",
            ),
            At { error, key, .. } => {
                let inner = Self::from_parser(file, *error);
                let path: Vec<_> = key
                    .into_iter()
                    .chain([inner.key])
                    .filter(|part| !part.is_empty())
                    .collect();
                Self {
                    key: path.join("."),
                    ..inner
                }
            }
            other => {
                let message = other.to_string();
                let mut quoted = message.split('`').skip(1).step_by(2);
                match quoted.next() {
                    Some(typed) if message.starts_with("unknown field") => Self::new(
                        file,
                        typed,
                        format!("unknown key. {}", choose(typed, quoted)),
                    ),
                    _ if message.ends_with("map, expected a sequence") => Self::new(
                        file,
                        "",
                        "this is a list of tables; write its header in [[double brackets]]",
                    ),
                    _ if message.ends_with("expected a sequence") => {
                        Self::new(file, "", "write a list, like [\"a\", \"b\"]")
                    }
                    _ => Self::new(file, "", &message),
                }
            }
        }
    }
}

/// What pasting or an input method leaves in a line is hard to see, so it is named.
fn syntax_fix(line: &str) -> &'static str {
    if line.contains("```") {
        "Remove the ``` lines that came with the pasted text"
    } else if line.contains(['\u{a0}', '\u{3000}', '\u{200b}']) {
        "The line has a no-break, full-width or invisible space; type its spaces again"
    } else if line.contains(['＝', '，', '：', '【', '［']) {
        "Outside quotes, punctuation must not be full-width. Text needs straight double quotes \
         around it"
    } else {
        "Text needs straight double quotes around it"
    }
}

/// The fix for a name that is not one of `known`.
pub fn choose<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    match nearest(typed, known.iter().copied()) {
        Some(name) => format!("Did you mean `{name}`?"),
        None if known.is_empty() => "None is defined".into(),
        None => format!("Use one of: {}", known.join(", ")),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.key.as_str() {
            "" => write!(formatter, "{}: {}", self.file.display(), self.problem),
            key => write!(
                formatter,
                "{}: `{key}`: {}",
                self.file.display(),
                self.problem
            ),
        }
    }
}

impl std::error::Error for Error {}
