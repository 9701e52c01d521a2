//! What is wrong with a home: the file, the key and the fix.

use std::fmt;
use std::path::{Path, PathBuf};

use config::ConfigError as ParserError;

use crate::base::secret::redact;
use crate::base::text::closest_match;

/// A mistake in one of a home's files, in words for the person who must correct it.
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

    /// A problem with a whole file or folder.
    pub(super) fn of_file(file: &Path, problem: impl fmt::Display) -> Self {
        Self::new(file, "", problem)
    }

    /// Rewords an error of the `config` crate, so that it names the fix and quotes no secret.
    pub(super) fn from_parser(file: &Path, error: ParserError) -> Self {
        match error {
            ParserError::FileParse { cause, .. } => {
                // The parser quotes the offending line, which may hold a secret.
                let text = cause.to_string();
                let (quoted, explanation): (Vec<_>, Vec<_>) =
                    text.lines().partition(|line| line.contains('|'));
                let fix = syntax_fix(&quoted.concat());
                Self::of_file(file, format!("{}. {fix}", explanation.join(": ")))
            }
            ParserError::Type {
                key,
                unexpected,
                expected,
                ..
            } => {
                let problem = format!("found {unexpected}; write {expected} instead");
                Self::new(file, key.unwrap_or_default(), problem)
            }
            ParserError::NotFound(key) => {
                // The parser may leave out the dot after an index, as in `feishu[0]app_id`.
                let key = key.replace("].", "]").replace(']', "].");
                Self::new(file, key, "this key is missing; add it")
            }
            ParserError::At { error, key, .. } => {
                let inner = Self::from_parser(file, *error);
                let mut path = vec![key.unwrap_or_default(), inner.key];
                path.retain(|part| !part.is_empty());
                Self {
                    key: path.join("."),
                    ..inner
                }
            }
            other => Self::from_serde_message(file, &other.to_string()),
        }
    }

    fn from_serde_message(file: &Path, message: &str) -> Self {
        // The message puts the unknown field in backticks, and then each of the known ones.
        let mut names = message.split('`').skip(1).step_by(2);
        if message.starts_with("unknown field")
            && let Some(unknown) = names.next()
        {
            let fix = suggest_names(unknown, names);
            return Self::new(file, unknown, format!("unknown key. {fix}"));
        }

        let problem = if message.ends_with("map, expected a sequence") {
            "this is a list of tables; write its header in [[double brackets]]"
        } else if message.ends_with("expected a sequence") {
            "write a list, like [\"a\", \"b\"]"
        } else {
            message
        };
        Self::of_file(file, problem)
    }
}

/// The fix for a line that is not TOML. It names what pasting or an input method left in the line,
/// since that is hard to see.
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

/// The fix for a name that is not one of `known`: the nearest one, or else the list.
pub fn suggest_names<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    match closest_match(typed, known.iter().copied()) {
        Some(name) => format!("Did you mean `{name}`?"),
        None if known.is_empty() => "None is defined".into(),
        None => format!("Use one of: {}", known.join(", ")),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: ", self.file.display())?;
        if !self.key.is_empty() {
            write!(formatter, "`{}`: ", self.key)?;
        }
        formatter.write_str(&self.problem)
    }
}

impl std::error::Error for Error {}
