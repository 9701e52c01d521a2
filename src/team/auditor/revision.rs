//! A file before and after a proposal. Pure. Errors are for the model.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use similar::TextDiff;

use super::strictness;
use super::target::Target;
use crate::base::secret::redact;
use crate::config::files::MAX_TEXT_FILE_BYTES;

const MAX_EDITS: usize = 10;
/// Characters that a lead can be asked to read.
const LONGEST_DIFF: usize = 6000;
const MARK: char = '\u{feff}';

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Edit {
    /// Text that the file has exactly once. Empty to add to its end, or to start a new file.
    #[serde(default)]
    pub old: String,
    pub new: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Revision {
    /// The text that was edited: the file's, or else the built-in one.
    pub base: String,
    pub had_a_file: bool,
    pub after: String,
}

fn has_only_crlf(text: &str) -> bool {
    text.contains('\n') && text.matches("\r\n").count() == text.matches('\n').count()
}

/// As the model reads and edits it.
pub fn plain(text: &str) -> String {
    let text = text.strip_prefix(MARK).unwrap_or(text);
    if has_only_crlf(text) {
        text.replace("\r\n", "\n")
    } else {
        text.into()
    }
}

/// A model would read these, and the lead who accepts would not.
fn is_invisible(c: char) -> bool {
    c.is_control() && !"\n\t".contains(c)
        || matches!(c, MARK | '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{e0000}'..='\u{e0fff}')
}

impl Edit {
    fn apply(&self, text: String) -> Result<String, String> {
        let [old, new] = [&self.old, &self.new].map(|text| text.replace("\r\n", "\n"));
        if new.contains(is_invisible) {
            return Err("`new` holds invisible characters".into());
        }
        if old.is_empty() {
            let gap = if text.is_empty() || text.ends_with('\n') {
                ""
            } else {
                "\n"
            };
            return Ok(format!("{text}{gap}{}\n", new.trim_end()));
        }
        match text.matches(&old).count() {
            1 => Ok(text.replacen(&old, &new, 1)),
            times => Err(format!(
                "an `old` is in the file {times} times, and must be there once; read the file"
            )),
        }
    }
}

impl Revision {
    pub fn draft(file: Option<String>, built_in: &str, edits: &[Edit]) -> Result<Self, String> {
        if !(1..=MAX_EDITS).contains(&edits.len()) {
            return Err(format!("give 1 to {MAX_EDITS} edits"));
        }
        let (had_a_file, base) = (file.is_some(), file.unwrap_or_else(|| built_in.into()));
        let mut after = edits
            .iter()
            .try_fold(plain(&base), |text, edit| edit.apply(text))?;
        if has_only_crlf(&base) {
            after = after.replace('\n', "\r\n");
        }
        if base.starts_with(MARK) {
            after.insert(0, MARK);
        }
        Ok(Self {
            base,
            had_a_file,
            after,
        })
    }

    pub fn before(&self) -> Option<&str> {
        self.had_a_file.then_some(&self.base)
    }

    pub fn diff(&self) -> String {
        let (old, new) = (plain(&self.base), plain(&self.after));
        TextDiff::from_lines(old.as_str(), new.as_str())
            .unified_diff()
            .context_radius(2)
            .to_string()
    }

    /// Checked when it is proposed, and again when it is accepted.
    pub fn vet(&self, target: &Target) -> Result<(), String> {
        let (old, new) = (plain(&self.base), plain(&self.after));
        // Both texts are stored, so a secret that the file has already counts too.
        if [&old, &new].into_iter().any(|text| redact(text) != *text) {
            Err("the file or the change holds one of the gateway's secrets".into())
        } else if new.trim().is_empty() || old.trim() == new.trim() {
            Err("it empties the file, or changes nothing".into())
        } else if self.after.len() as u64 > MAX_TEXT_FILE_BYTES
            || self.diff().chars().count() > LONGEST_DIFF
        {
            Err(format!(
                "its diff may have {LONGEST_DIFF} characters, and the file 256 KiB"
            ))
        } else if target.is_workflow() {
            strictness::check(&target.name(), &old, &new)
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_keep_a_file_as_it_was_saved_and_bad_ones_say_why() {
        crate::base::secret::hide("the-auditors-secret");
        let long = "line\n".repeat(1500);
        let cases = [
            (None, "", "new", Ok("built in\nnew\n")),
            (Some("一\n二"), "", "三", Ok("一\n二\n三\n")),
            (
                Some("\u{feff}a\r\nb\r\n"),
                "a\nb",
                "a\nc",
                Ok("\u{feff}a\r\nc\r\n"),
            ),
            (Some("a\r\nb\n"), "b", "c", Ok("a\r\nc\n")),
            (Some("a a"), "a", "b", Err("2 times")),
            (Some("a"), "b", "c", Err("0 times")),
            (Some("a"), "a", " ", Err("empties")),
            (Some("a"), "", "", Err("changes nothing")),
            (Some("a"), "", "b\u{e0041}", Err("invisible")),
            (Some("a"), "", "use the-auditors-secret", Err("secrets")),
            (Some("the-auditors-X"), "X", "secret", Err("secrets")),
            (Some("the-auditors-secret"), "auditors", "x", Err("secrets")),
            (Some("a"), "", &long, Err("6000")),
        ];
        for (file, old, new, expected) in cases {
            let edits = [Edit {
                old: old.into(),
                new: new.into(),
            }];
            let drafted = Revision::draft(file.map(String::from), "built in", &edits)
                .and_then(|it| it.vet(&Target::Home("SOUL.md".into())).map(|()| it));
            match (drafted, expected) {
                (Ok(it), Ok(after)) => assert_eq!((it.before(), it.after.as_str()), (file, after)),
                (Err(problem), Err(part)) => assert!(problem.contains(part), "{problem}"),
                (drafted, _) => panic!("{file:?}, {old:?}: {drafted:?}"),
            }
        }
    }
}
