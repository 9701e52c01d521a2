//! The part of a brief that shows a task's diff: the list of files, what changed since the last
//! review, and the patch with the source first.

use crate::base::text::bullet_list;
use crate::chat::markdown::code_block;
use crate::config::Project;
use crate::host::git::{Diff, FileDiff};
use crate::model::estimate_tokens;
use crate::team::board::markdown::short_commit;
use crate::team::workflow::flags::{FileKind, FileStat, reading_order, share_room};

/// The limit for the files that have a patch, and again for those that are summed up.
const MAX_FILES_LISTED: usize = 100;
const MAX_CUT_FILES_NAMED: usize = 20;
/// The fewest that [`estimate_tokens`] takes for a token, in all but a few scripts.
const BYTES_PER_TOKEN: usize = 3;

/// Shows `diff`, which is against the commit `base`, in about `max_tokens`. A long list of files
/// may go over that, but leaves the patch half of it.
pub fn render(
    diff: &Diff,
    since_last_review: Option<&Diff>,
    project: &Project,
    base: &str,
    max_tokens: usize,
) -> String {
    let base = short_commit(base);
    let files = reading_order(diff, project);
    let mut text = format!("## Changed files\n{}\n", list_files(&files, &base));
    let mut room = max_tokens.saturating_sub(estimate_tokens(&text));
    room = room.max(max_tokens / 2);

    if let Some(since) = since_last_review {
        let section = since_section(&reading_order(since, project), &base, room / 2);
        room -= estimate_tokens(&section).min(room / 2);
        text += &format!("## What changed since the last review\n{section}\n");
    }
    let patch = show_patch(&files, &base, room);
    text + &format!("## The diff against {base}\n{patch}")
}

fn since_section(files: &[(FileKind, &FileDiff)], base: &str, max_tokens: usize) -> String {
    if files.is_empty() {
        return "Nothing. These are the files that were reviewed.\n".into();
    }
    list_files(files, base) + &show_patch(files, base, max_tokens)
}

fn list_files(files: &[(FileKind, &FileDiff)], base: &str) -> String {
    let mut with_patch = Vec::new();
    let mut summed_up = Vec::new();
    for &(kind, file) in files {
        let mut line = FileStat::new(kind, file).line();
        if file.is_new {
            line += " (new)";
        } else if file.is_deleted {
            line += " (deleted)";
        }
        if file.is_summed_up() {
            summed_up.push(line);
        } else {
            with_patch.push(line);
        }
    }

    let mut text = limited_list(&with_patch, MAX_FILES_LISTED, base);
    if !summed_up.is_empty() {
        text += &format!(
            "\nThese look like lock, generated or binary files, so their patch is left out. A name \
             proves nothing: read one with `git diff --text {base} -- <path>`.\n{}",
            limited_list(&summed_up, MAX_FILES_LISTED, base)
        );
    }
    text
}

fn limited_list(lines: &[String], max: usize, base: &str) -> String {
    let mut text = bullet_list(lines.iter().take(max));
    if lines.len() > max {
        let rest = lines.len() - max;
        text += &format!("- and {rest} more, which `git diff --numstat {base}` lists\n");
    }
    text
}

fn show_patch(files: &[(FileKind, &FileDiff)], base: &str, max_tokens: usize) -> String {
    let mut files: Vec<_> = files.iter().map(|(_, file)| *file).collect();
    files.retain(|file| !file.is_summed_up());
    if files.is_empty() {
        return "Only the files that are listed above changed.\n".into();
    }
    let parts = share_room(&files, max_tokens.saturating_mul(BYTES_PER_TOKEN));
    let patch: String = parts.iter().map(|part| part.text.as_str()).collect();
    let mut text = code_block(&patch) + "\n";

    let mut cut_files = Vec::new();
    for (index, file) in files.iter().enumerate() {
        if parts.get(index).is_none_or(|part| part.is_cut) {
            cut_files.push(file.path.replace(char::is_control, "?"));
        }
    }
    if !cut_files.is_empty() {
        text += &format!(
            "This is NOT all of it. These files are cut or left out. Read each with `git diff \
             --text {base} -- <path>`.\n{}",
            limited_list(&cut_files, MAX_CUT_FILES_NAMED, base)
        );
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::FLEET_FILE;
    use crate::config::tests::{BASE, load};

    #[test]
    fn source_comes_first_and_all_that_is_left_out_is_named() {
        let fleet = format!("{BASE}[projects.app]\npath = 'app'");
        let config = load(&[(FLEET_FILE, &fleet), ("app/a", "")], &[]).unwrap();
        let long = "+assert f()\n".repeat(5000);
        let diff = Diff::fake(&[
            ("uv.lock", "+locked\n"),
            ("tests/a.py", &long),
            ("z.py", "-old\n+new\n"),
        ]);
        let since = Diff::default();
        let text = render(&diff, Some(&since), &config.projects[0], "abc", 2000);

        let mut rest = text.as_str();
        for expected in [
            "- z.py +1 −1\n- tests/a.py +5000 −0\n",
            "`git diff --text abc -- <path>`.\n- uv.lock +1 −0\n",
            "since the last review\nNothing.",
            "## The diff against abc\n",
            "-old\n+new\n",
            "+assert f()\n",
            "This is NOT all of it",
            "- tests/a.py\n",
        ] {
            rest = rest.split_once(expected).expect(expected).1;
        }
        assert!(!text.contains("+locked"));
        assert!(estimate_tokens(&text) < 2100);
    }
}
