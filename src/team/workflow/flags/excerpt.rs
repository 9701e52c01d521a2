//! Fits a patch into limited room, which is shared fairly between its files.

use super::stats::{FileKind, FileStat};
use crate::base::secret::redact;
use crate::host::git::FileDiff;

const MAX_EXCERPT_CHARS: usize = 5000;
/// The most that a lead's excerpt spends on naming the files of which it shows no line.
const MAX_NAMES_CHARS: usize = 800;
/// What a file needs besides its header to be worth showing.
const MIN_PART_BYTES: usize = 120;
/// A smaller part of a cut file shows only changed lines.
const MIN_BYTES_FOR_CONTEXT: usize = 1500;

/// The part of a file's patch that is shown.
pub struct Part {
    pub text: String,
    pub is_cut: bool,
}

/// Gives the first of `files` a part each, as many as can have a useful one in `max_bytes`. Small
/// patches stay whole, and the others get equal shares of what is left.
pub fn share_room(files: &[&FileDiff], max_bytes: usize) -> Vec<Part> {
    let mut patches = Vec::new();
    let mut needed = 0;
    for file in files {
        // Secrets are redacted first, since a cut could split one.
        let hunks = redact(&file.hunks);
        needed += file.header.len() + hunks.len().min(MIN_PART_BYTES);
        if needed > max_bytes {
            break;
        }
        patches.push((file, hunks));
    }

    let header_bytes: usize = patches.iter().map(|(file, _)| file.header.len()).sum();
    let sizes = patches.iter().map(|(_, hunks)| hunks.len()).collect();
    let share = largest_share(sizes, max_bytes - header_bytes);

    let mut parts = Vec::new();
    for (file, hunks) in patches {
        let is_cut = file.is_cut || hunks.len() > share;
        let mut text = file.header.clone();
        if is_cut {
            text += &cut(&hunks, share, file.added + file.removed);
        } else {
            text += &hunks;
        }
        parts.push(Part { text, is_cut });
    }
    parts
}

/// The highest limit under which `sizes` add up to no more than `room`.
fn largest_share(mut sizes: Vec<usize>, room: usize) -> usize {
    sizes.sort_unstable();
    let mut left = room;
    for (index, size) in sizes.iter().enumerate() {
        let share = left / (sizes.len() - index);
        if *size > share {
            return share;
        }
        left -= size;
    }
    room
}

/// The start of `hunks`, and a note of how many of its changed lines are left out.
fn cut(hunks: &str, max_bytes: usize, changed_lines: usize) -> String {
    let note = |count: usize| format!("[… {count} more ± lines]\n");
    let room = max_bytes.saturating_sub(note(changed_lines).len() + "…\n".len());

    let mut text = String::new();
    let mut lines_left = changed_lines;
    for line in hunks.split_inclusive('\n') {
        let is_change = line.starts_with(['+', '-']);
        if !is_change && max_bytes < MIN_BYTES_FOR_CONTEXT {
            continue;
        }
        if text.len() + line.len() > room {
            text += &line[..line.floor_char_boundary(room - text.len())];
            text += "…\n";
            break;
        }
        text += line;
        lines_left = lines_left.saturating_sub(usize::from(is_change));
    }
    if lines_left > 0 {
        text += &note(lines_left);
    }
    text
}

/// What a lead is shown of `files`, which are in reading order.
pub(super) fn excerpt(files: &[(FileKind, &FileDiff)], protected: &[String]) -> String {
    let is_protected =
        |file: &FileDiff| protected.contains(&file.path) || protected.contains(&file.old_path);

    // If there is no room for all, protected files come first, and source and tests take turns.
    let mut candidates = Vec::new();
    for same_kind in files.chunk_by(|left, right| left.0 == right.0) {
        for (turn, &(kind, file)) in same_kind.iter().enumerate() {
            if is_protected(file) || !file.is_summed_up() {
                let rank = (!is_protected(file), kind > FileKind::Test, turn);
                candidates.push((rank, file));
            }
        }
    }
    candidates.sort_by_key(|(rank, _)| *rank);
    let candidates: Vec<_> = candidates.into_iter().map(|(_, file)| file).collect();
    let parts = share_room(&candidates, MAX_EXCERPT_CHARS - MAX_NAMES_CHARS);

    let mut text = String::new();
    let mut names = String::new();
    let mut unnamed_count = 0;
    for &(kind, file) in files {
        let mut shown = candidates.iter().zip(&parts);
        if let Some((_, part)) = shown.find(|(shown, _)| shown.path == file.path) {
            text += &part.text;
            continue;
        }
        let name = format!("[… {}]\n", FileStat::new(kind, file).line());
        // Some room is kept for the count.
        if names.len() + name.len() < MAX_NAMES_CHARS - 20 {
            names += &name;
        } else {
            unnamed_count += 1;
        }
    }
    if unnamed_count > 0 {
        names += &format!("[… +{unnamed_count}]\n");
    }
    text + &names
}
