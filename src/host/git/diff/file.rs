//! One file's part of a diff.

use super::entries::Entry;
use super::hunks::Hunks;

/// Text has at most one unreadable character in this many.
const MIN_CHARS_PER_UNREADABLE: usize = 10;

/// How one file changed. A renamed file is one of these.
#[derive(Clone, Default)]
pub struct FileDiff {
    pub path: String,
    /// The same as `path`, unless the file was renamed.
    pub old_path: String,
    pub is_new: bool,
    pub is_deleted: bool,
    /// More than its name or its mode changed.
    pub has_new_content: bool,
    /// A tool writes it, as with a lock file.
    pub is_generated: bool,
    pub is_binary: bool,
    /// The numbers of lines.
    pub added: usize,
    pub removed: usize,
    /// Its size after the change.
    pub bytes: u64,
    /// The lines that name the file in a patch.
    pub header: String,
    /// Its patch from the first `@@` line. Empty for a binary file.
    pub hunks: String,
    /// `hunks` lacks some or all of the changed lines, because of a size limit.
    pub is_cut: bool,
}

impl FileDiff {
    pub(super) fn new(entry: &Entry, is_generated: bool, mut hunks: Hunks) -> Self {
        // One NUL byte or one attribute makes git call a file binary, and must not hide its lines.
        let is_readable = !hunks.is_cut && looks_like_text(&hunks.text);
        let is_binary = entry.line_counts.is_none() && !is_readable;
        if is_binary {
            hunks = Hunks::default();
        }

        let mut file = Self {
            path: entry.new.path.clone(),
            old_path: entry.old.path.clone(),
            is_new: !entry.old.exists(),
            is_deleted: !entry.new.exists(),
            has_new_content: entry.has_new_content(),
            is_generated,
            is_binary,
            added: 0,
            removed: 0,
            bytes: entry.new.bytes,
            header: header(entry),
            hunks: hunks.text,
            is_cut: hunks.is_cut,
        };
        if let Some((added, removed)) = entry.line_counts {
            file.added = added;
            file.removed = removed;
        } else {
            file.added = file.added_lines().count();
            file.removed = file.removed_lines().count();
        }
        file
    }

    pub fn added_lines(&self) -> impl Iterator<Item = &str> {
        self.hunks.lines().filter_map(|line| line.strip_prefix('+'))
    }

    pub fn removed_lines(&self) -> impl Iterator<Item = &str> {
        self.hunks.lines().filter_map(|line| line.strip_prefix('-'))
    }

    /// `None` unless the hunks show the new file's `line`. If the line is unchanged, this holds its
    /// number in the old file.
    pub fn find_line(&self, line: u64) -> Option<Option<u64>> {
        let (mut old, mut new) = (0, 0);
        for text in self.hunks.lines() {
            match text.bytes().next() {
                Some(b'@') => (old, new) = hunk_start(text)?,
                Some(b'-') => old += 1,
                Some(b'+') if new == line => return Some(None),
                Some(b'+') => new += 1,
                Some(b'\\') => {}
                _ if new == line => return Some(Some(old)),
                _ => (old, new) = (old + 1, new + 1),
            }
        }
        None
    }

    /// Whether readers get one line about it, and not its patch.
    pub fn is_summed_up(&self) -> bool {
        self.is_generated || self.is_binary
    }
}

/// The two first line numbers in a line such as `@@ -3,7 +4,8 @@`.
fn hunk_start(header: &str) -> Option<(u64, u64)> {
    let mut ranges = header.split(' ').skip(1);
    let mut next_start = || ranges.next()?.get(1..)?.split(',').next()?.parse().ok();
    Some((next_start()?, next_start()?))
}

fn looks_like_text(text: &str) -> bool {
    let is_unreadable =
        |c: &char| *c == char::REPLACEMENT_CHARACTER || (c.is_control() && !c.is_whitespace());
    let unreadable = text.chars().filter(is_unreadable).count();
    !text.is_empty() && unreadable * MIN_CHARS_PER_UNREADABLE <= text.chars().count()
}

fn header(entry: &Entry) -> String {
    let old = &entry.old;
    let new = &entry.new;
    let names = format!("diff --git a/{} b/{}", old.path, new.path);
    let names = names.replace(char::is_control, "?");
    if !old.exists() {
        format!("{names}\nnew file mode {}\n", new.mode)
    } else if !new.exists() {
        format!("{names}\ndeleted file mode {}\n", old.mode)
    } else if old.mode != new.mode {
        format!("{names}\nold mode {}\nnew mode {}\n", old.mode, new.mode)
    } else {
        format!("{names}\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_found_only_inside_a_hunk() {
        let file = FileDiff {
            hunks:
                "@@ -3,3 +3,4 @@ fn a\n c\n-d\n+e\n+f\n g\n@@ -20 +21 @@\n-x\n\\ No newline\n+y\n"
                    .into(),
            ..FileDiff::default()
        };
        let found: Vec<_> = [2, 3, 4, 6, 7, 21, 22]
            .map(|line| file.find_line(line))
            .into();
        let (outside, added) = (None, Some(None));
        let expected = [
            outside,
            Some(Some(3)),
            added,
            Some(Some(5)),
            outside,
            added,
            outside,
        ];
        assert_eq!(found, expected);
    }
}
