//! A file's text before and after a proposal, and the edits that lead from one to the other. Every
//! error is a text that tells the model what to fix.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use similar::TextDiff;

use super::plain_file::TextChange;
use super::strictness;
use super::target::Target;
use crate::base::secret::redact;
use crate::config::files::MAX_TEXT_FILE_BYTES;

const MAX_EDITS: usize = 10;
/// As much as a lead can be asked to read.
const MAX_DIFF_CHARS: usize = 6000;
const DIFF_CONTEXT_LINES: usize = 2;
const BYTE_ORDER_MARK: char = '\u{feff}';

// One replacement in a file. A doc comment here would become part of the tool's schema.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Edit {
    /// Text that the file has exactly once. Empty to add to its end, or to start a new file.
    #[serde(default)]
    pub old: String,
    pub new: String,
}

/// A file's whole text before and after a proposal.
#[derive(Debug, Serialize, Deserialize)]
pub struct Revision {
    /// The text that was edited: the file's if there was one, and otherwise the built-in text.
    pub base: String,
    pub had_a_file: bool,
    pub after: String,
}

fn has_only_crlf(text: &str) -> bool {
    text.contains('\n') && text.matches("\r\n").count() == text.matches('\n').count()
}

/// The text as the model reads and edits it: without a byte-order mark, and with LF if all its
/// lines end in CRLF.
pub fn normalize(text: &str) -> String {
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    if has_only_crlf(text) {
        text.replace("\r\n", "\n")
    } else {
        text.into()
    }
}

/// Whether a model would read the character, while the lead who accepts the proposal would not see
/// it.
fn is_invisible(c: char) -> bool {
    match c {
        '\n' | '\t' => false,
        // Spaces of no width.
        BYTE_ORDER_MARK | '\u{200b}' => true,
        // Changes of direction, and invisible operators.
        '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' => true,
        // Tags and variation selectors.
        '\u{e0000}'..='\u{e0fff}' => true,
        _ => c.is_control(),
    }
}

impl Edit {
    fn apply(&self, mut text: String) -> Result<String, String> {
        let old = self.old.replace("\r\n", "\n");
        let new = self.new.replace("\r\n", "\n");
        if new.contains(is_invisible) {
            return Err("`new` holds invisible characters".into());
        }

        if old.is_empty() {
            if !text.is_empty() && !text.ends_with('\n') {
                text.push('\n');
            }
            return Ok(format!("{text}{}\n", new.trim_end()));
        }
        let times = text.matches(&old).count();
        if times != 1 {
            return Err(format!(
                "an `old` is in the file {times} times, and must be there once; read the file"
            ));
        }
        Ok(text.replacen(&old, &new, 1))
    }
}

impl Revision {
    /// Applies `edits` to the file's text, or to the built-in text if there is no file. The line
    /// endings and a byte-order mark stay as they were.
    pub fn from_edits(
        file_text: Option<String>,
        built_in_text: &str,
        edits: &[Edit],
    ) -> Result<Self, String> {
        if !(1..=MAX_EDITS).contains(&edits.len()) {
            return Err(format!("give 1 to {MAX_EDITS} edits"));
        }
        let had_a_file = file_text.is_some();
        let base = file_text.unwrap_or_else(|| built_in_text.into());

        let mut after = normalize(&base);
        for edit in edits {
            after = edit.apply(after)?;
        }
        if has_only_crlf(&base) {
            after = after.replace('\n', "\r\n");
        }
        if base.starts_with(BYTE_ORDER_MARK) {
            after.insert(0, BYTE_ORDER_MARK);
        }
        Ok(Self {
            base,
            had_a_file,
            after,
        })
    }

    /// What accepting the proposal does to the file.
    pub fn text_change(&self) -> TextChange<'_> {
        TextChange {
            from: self.had_a_file.then_some(self.base.as_str()),
            to: Some(&self.after),
        }
    }

    pub fn diff(&self) -> String {
        let old = normalize(&self.base);
        let new = normalize(&self.after);
        TextDiff::from_lines(old.as_str(), new.as_str())
            .unified_diff()
            .context_radius(DIFF_CONTEXT_LINES)
            .to_string()
    }

    /// This is checked when the change is proposed, and again when it is accepted.
    pub fn validate(&self, target: &Target) -> Result<(), String> {
        let old = normalize(&self.base);
        let new = normalize(&self.after);
        // Both texts are stored, so a secret that the file has already counts too.
        if has_secret(&old) || has_secret(&new) {
            return Err("the file or the change holds one of the gateway's secrets".into());
        }
        if new.trim().is_empty() || old.trim() == new.trim() {
            return Err("it empties the file, or changes nothing".into());
        }
        let is_file_too_large = self.after.len() as u64 > MAX_TEXT_FILE_BYTES;
        if is_file_too_large || self.diff().chars().count() > MAX_DIFF_CHARS {
            return Err(format!(
                "its diff may have {MAX_DIFF_CHARS} characters, and the file 256 KiB"
            ));
        }
        if target.is_workflow() {
            strictness::check(&target.name(), &old, &new)?;
        }
        Ok(())
    }
}

fn has_secret(text: &str) -> bool {
    redact(text) != text
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes one edit to a SOUL, and validates the result.
    fn revise(file_text: Option<&str>, old: &str, new: &str) -> Result<Revision, String> {
        let edit = Edit {
            old: old.into(),
            new: new.into(),
        };
        let revision = Revision::from_edits(file_text.map(String::from), "built in", &[edit])?;
        revision.validate(&Target::HomeFile("SOUL.md".into()))?;
        Ok(revision)
    }

    #[test]
    fn edits_keep_line_endings_and_byte_order_mark_and_bad_edits_say_why() {
        crate::base::secret::hide("the-auditors-secret");
        let long = "line\n".repeat(1500);
        // The file's text, the edit's `old` and `new`, and the new text or a part of the error.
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
            let result = revise(file, old, new);
            match (result, expected) {
                (Ok(revision), Ok(after)) => {
                    assert_eq!(revision.text_change().from, file);
                    assert_eq!(revision.after, after);
                }
                (Err(error), Err(part)) => assert!(error.contains(part), "{error}"),
                (result, _) => panic!("{file:?}, {old:?}: {result:?}"),
            }
        }
    }
}
