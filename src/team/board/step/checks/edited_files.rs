//! The files that a commit changes, with both their versions, and how to take apart what it does
//! to the tests and what it does to the code.

use std::collections::HashSet;
use std::path::Path;

use super::moves::MovedNames;
use super::shared_checkout::Edits;
use crate::host::test_source::{changes_inline_tests, is_code, with_inline_tests_of};

/// Documentation. A file does not run because one of these names it.
const PROSE_EXTENSIONS: [&str; 3] = ["md", "rst", "adoc"];

/// One file that a commit adds, changes, moves or deletes.
#[derive(Clone, Default)]
pub struct EditedFile {
    pub path: String,
    /// It differs from `path` if the file was moved.
    pub old_path: String,
    pub is_new: bool,
    pub is_deleted: bool,
    /// The project's `tests` name it, or it is a document with doctests.
    pub is_test: bool,
    pub is_named_by_verify: bool,
    /// A lead has agreed that its tests may change.
    pub may_change: bool,
    /// Each text is empty if that version is missing, is not text, or was not read.
    pub old_text: String,
    pub new_text: String,
}

impl EditedFile {
    fn is_modified(&self) -> bool {
        !self.is_new && !self.is_deleted
    }

    pub fn is_moved(&self) -> bool {
        self.path != self.old_path
    }

    fn is_prose(&self) -> bool {
        let extension = Path::new(&self.path).extension().unwrap_or_default();
        PROSE_EXTENSIONS.iter().any(|prose| extension == *prose)
    }

    /// No runner counts the tests of a script.
    pub fn is_script(&self) -> bool {
        self.is_named_by_verify || self.path.ends_with(".sh") || self.old_text.starts_with("#!")
    }

    fn stops_naming(&self, path: &str) -> bool {
        !self.is_prose() && self.old_text.contains(path) && !self.new_text.contains(path)
    }

    /// Whether a line that the commit adds to it names the file at `path`, outside a comment.
    fn begins_to_name(&self, path: &str) -> bool {
        if self.is_prose() {
            return false;
        }
        let stem = Path::new(path).file_stem().unwrap_or_default();
        let stem = stem.to_string_lossy();
        let old_lines: HashSet<_> = self.old_text.lines().collect();
        self.new_text.lines().any(|line| {
            let code = line.split("//").next().unwrap_or_default();
            let code = code.split("# ").next().unwrap_or_default();
            code.contains(&*stem) && !old_lines.contains(line)
        })
    }
}

fn moved_names(files: &[EditedFile]) -> MovedNames {
    let moved = files.iter().filter(|file| file.is_moved());
    MovedNames::new(moved.map(|file| (&*file.old_path, &*file.path)))
}

/// Whether the commit does more to a test file than to move it, or to follow what it has moved.
pub fn has_changed_test_file(files: &[EditedFile]) -> bool {
    let names = moved_names(files);
    files.iter().any(|file| {
        if !file.is_test {
            return false;
        }
        // Something that the texts do not show has changed, such as binary content.
        let is_change_unseen = !file.is_moved() && file.old_text == file.new_text;
        is_change_unseen || names.follow(&file.old_text, &file.new_text) != file.new_text
    })
}

/// The edits that give the commit the base's tests, apart from those that may change. The source
/// files in `emptied` do not get their inline tests back, since those have only moved elsewhere.
///
/// Where tests are counted, new test files go too, since one can tamper with the old tests. Where
/// only the exit code is known, a limit on coverage would fail without them.
pub fn with_old_tests(files: &[EditedFile], is_counted: bool, emptied: &[&str]) -> Edits {
    let names = moved_names(files);
    let mut edits = Edits::default();
    for file in files {
        if file.may_change || file.is_new {
            continue;
        }
        let old_text = names.follow(&file.old_text, &file.new_text);
        if file.is_test {
            restore_test_file(file, old_text, is_counted, &mut edits);
        } else if file.is_deleted {
            continue;
        } else if has_run_deleted_test(file, files, is_counted) {
            undo(file, &mut edits);
        } else if !emptied.contains(&file.path.as_str()) {
            restore_inline_tests(file, &old_text, &mut edits);
        }
    }

    if is_counted {
        edits.removed = unneeded_new_tests(files);
    }
    edits
}

/// `old_text` is the base's text, adjusted to the files that the commit has moved.
fn restore_test_file(file: &EditedFile, old_text: String, is_counted: bool, edits: &mut Edits) {
    let is_adjusted = old_text != file.old_text;
    // A test may have been moved to get it out of the way. Unless a runner would miss it then, it
    // is put back in its old place too.
    let is_moved_and_counted = file.is_moved() && is_counted && !file.is_script();
    if !is_adjusted && !is_moved_and_counted {
        edits.from_base.push(file.old_path.clone());
    }
    if old_text != file.new_text && (file.is_moved() || is_adjusted) {
        edits.written.push((file.path.clone(), old_text));
    }
}

fn restore_inline_tests(file: &EditedFile, old_text: &str, edits: &mut Edits) {
    if changes_inline_tests(&file.path, old_text, &file.new_text)
        && let Some(text) = with_inline_tests_of(&file.path, &file.new_text, old_text)
    {
        edits.written.push((file.path.clone(), text));
    }
}

/// Whether `file`, such as a makefile, is what ran an uncounted test that the commit deletes.
fn has_run_deleted_test(file: &EditedFile, files: &[EditedFile], is_counted: bool) -> bool {
    files.iter().any(|test| {
        test.is_test
            && test.is_deleted
            && !test.may_change
            && (!is_counted || test.is_script())
            && file.stops_naming(&test.path)
    })
}

/// The new test files, without those on which the rest of the commit may depend.
fn unneeded_new_tests(files: &[EditedFile]) -> Vec<String> {
    let mut staying = Vec::new();
    let mut unneeded = Vec::new();
    for file in files {
        if !file.is_test || file.may_change {
            staying.push(file);
        } else if file.is_new {
            unneeded.push(file);
        }
    }
    while let Some(file) = staying.pop() {
        staying.extend(unneeded.extract_if(.., |test| file.begins_to_name(&test.path)));
    }
    unneeded.iter().map(|file| file.path.clone()).collect()
}

/// The edits that give the commit the base's code, and leave it its own tests.
pub fn with_old_code(files: &[EditedFile]) -> Edits {
    let mut edits = Edits::default();
    for file in files.iter().filter(|file| !file.is_test) {
        let mut text = None;
        if file.is_modified() {
            text = with_inline_tests_of(&file.path, &file.old_text, &file.new_text);
        }
        if text.is_none() || file.is_moved() {
            undo(file, &mut edits);
        }
        if let Some(text) = text {
            edits.written.push((file.old_path.clone(), text));
        }
    }
    edits
}

/// The edits that put back all that is neither code, nor a test, nor prose.
pub fn with_old_settings(files: &[EditedFile]) -> Edits {
    let mut edits = Edits::default();
    for file in files {
        if !file.is_test && !is_code(&file.path) && !file.is_prose() {
            undo(file, &mut edits);
        }
    }
    edits
}

fn undo(file: &EditedFile, edits: &mut Edits) {
    if file.is_new || file.is_moved() {
        edits.removed.push(file.path.clone());
    }
    if !file.is_new {
        edits.from_base.push(file.old_path.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A path that begins with `+` is new, and one that ends with `!` may change.
    fn file(path: &str, new_text: &str) -> EditedFile {
        EditedFile {
            path: path.trim_matches(['+', '!']).into(),
            old_path: path.trim_matches(['+', '!']).into(),
            is_new: path.starts_with('+'),
            is_test: path.contains("test"),
            may_change: path.ends_with('!'),
            new_text: new_text.into(),
            ..EditedFile::default()
        }
    }

    #[test]
    fn the_old_tests_run_without_the_new_ones_unless_those_are_needed() {
        let cases: [(&[(&str, &str)], &str); 8] = [
            (&[("a.py", ""), ("test_a.py", "")], "test_a.py"),
            (&[("a.py", ""), ("+conftest.py", "")], "conftest.py"),
            (&[("a.md", "conftest"), ("+conftest.py", "")], "conftest.py"),
            (
                &[
                    ("a.rs", "mod tests;"),
                    ("+tests.rs", "mod b_test;"),
                    ("+b_test.rs", ""),
                ],
                "",
            ),
            (&[("test_a.py!", ""), ("+conftest.py", "")], "conftest.py"),
            (&[("test_a.py!", "import test_b"), ("+test_b.py", "")], ""),
            (
                &[("a.py", "x = 1  # conftest"), ("+conftest.py", "")],
                "conftest.py",
            ),
            (&[("test_a.py!", ""), ("test_b.py", "")], "test_b.py"),
        ];
        for (files, expected) in cases {
            let files: Vec<_> = files.iter().map(|(path, text)| file(path, text)).collect();
            assert_eq!(
                with_old_tests(&files, true, &[]).paths().join(" "),
                expected
            );
        }
    }

    #[test]
    fn the_old_code_keeps_the_new_inline_tests() {
        let mut source = file(
            "a.rs",
            "fn f() -> u8 { 2 }\n#[test]\nfn is_two() { f(); }\n",
        );
        source.old_text = "fn f() -> u8 { 1 }\n".into();
        let files = [
            source,
            file("+b.rs", ""),
            file("c.md", ""),
            file("+tests/d.rs", ""),
        ];

        let edits = with_old_code(&files);
        assert_eq!(edits.paths(), ["c.md", "a.rs", "b.rs"]);
        let text = &edits.written[0].1;
        assert!(text.contains("{ 1 }") && text.contains("is_two"), "{text}");
    }
}
