//! Replaces exact text for the `patch` tool, and explains to the model why a match failed.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::MAX_EDITED_BYTES;
use super::text_format::is_mostly_crlf;
use crate::base::text::truncate_end;

const MAX_LISTED_MATCHES: usize = 20;
const MAX_SHOWN_LINES: usize = 30;
const MAX_SHOWN_LINE_CHARS: usize = 300;
/// The search for the nearest match looks at this many lines of the file.
const MAX_COMPARED_LINES: usize = 50_000;
/// It looks for this many of the wanted lines.
const MAX_PROBE_LINES: usize = 5;
/// A line resembles a wanted one if their [`similarity`] is above this.
const SIMILARITY_THRESHOLD: f64 = 0.5;

/// Two neighbouring characters.
type Bigram = (char, char);

/// Replaces `old` in `text` with `new`. Unless `all` is set, `old` must occur exactly once.
pub fn replace(text: &str, old: &str, new: &str, all: bool) -> Result<String, String> {
    if old.is_empty() {
        return Err(
            "`old` is empty. Quote the text to replace, or use write_file for a whole file.".into(),
        );
    }
    if old == new {
        return Err("`old` and `new` are the same. Put the changed text in `new`.".into());
    }
    let Some((old, new)) = match_line_endings(text, old, new) else {
        return Err(explain_no_match(text, old));
    };

    if !all {
        let offsets = match_offsets(text, &old);
        if offsets.len() > 1 {
            return Err(explain_several_matches(text, &offsets));
        }
    }

    let growth_per_match = new.len().saturating_sub(old.len());
    let growth = text.matches(&old).count().saturating_mul(growth_per_match);
    if growth > MAX_EDITED_BYTES {
        return Err("the result would be too large. Make this change in the terminal.".into());
    }
    Ok(text.replace(&old, &new))
}

/// Returns `old` and `new` with the line endings with which `old` occurs in `text`. Reading hides
/// line endings, so the model cannot be expected to quote them.
fn match_line_endings(text: &str, old: &str, new: &str) -> Option<(String, String)> {
    let mut spellings = [
        (old.to_owned(), new.to_owned()),
        (to_crlf(old), to_crlf(new)),
    ];
    if is_mostly_crlf(text) {
        spellings.reverse();
    }
    spellings.into_iter().find(|(old, _)| text.contains(old))
}

fn to_crlf(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', "\r\n")
}

/// Where `old` begins, overlapping matches included. Stops at one more than an error lists.
fn match_offsets(text: &str, old: &str) -> Vec<usize> {
    let first_char_bytes = old.chars().next().map_or(1, char::len_utf8);
    let mut offsets = Vec::new();
    let mut start = 0;
    while offsets.len() <= MAX_LISTED_MATCHES
        && let Some(distance) = text[start..].find(old)
    {
        offsets.push(start + distance);
        start += distance + first_char_bytes;
    }
    offsets
}

fn explain_several_matches(text: &str, offsets: &[usize]) -> String {
    let line_numbers: Vec<_> = offsets
        .iter()
        .take(MAX_LISTED_MATCHES)
        .map(|offset| line_number_at(text, *offset).to_string())
        .collect();
    let mut listed = line_numbers.join(", ");
    if offsets.len() > MAX_LISTED_MATCHES {
        listed += " and more";
    }
    format!(
        "`old` matches at lines {listed}. Add the lines around the one you mean, or set `all` to \
         replace every one."
    )
}

fn line_number_at(text: &str, offset: usize) -> usize {
    text[..offset].matches('\n').count() + 1
}

fn explain_no_match(text: &str, old: &str) -> String {
    let lines: Vec<_> = text.lines().take(MAX_COMPARED_LINES).collect();
    let wanted: Vec<_> = old.lines().collect();
    let Some(start) = find_nearest_match(&lines, &wanted) else {
        return "`old` is not in the file, nor is anything like it. Read the file, and copy the \
                text exactly."
            .into();
    };

    let end = lines.len().min(start + wanted.len());
    let found = &lines[start..end];
    let first_difference = found
        .iter()
        .zip(&wanted)
        .position(|(found, wanted)| found != wanted);
    let hint = if has_same_words(&found.concat(), &wanted.concat()) {
        " differs only in white space".into()
    } else if let Some(index) = first_difference {
        format!(" first differs at line {}", start + index + 1)
    } else {
        String::new()
    };

    // A long match is shown around its first difference.
    let skipped = first_difference
        .unwrap_or(0)
        .saturating_sub(MAX_SHOWN_LINES / 2);
    let mut rows = String::new();
    for (index, line) in found.iter().enumerate().skip(skipped).take(MAX_SHOWN_LINES) {
        let number = start + index + 1;
        rows += &format!("{number}\t{}\n", truncate_end(line, MAX_SHOWN_LINE_CHARS));
    }
    format!(
        "`old` is not in the file. The nearest match{hint}:\n{rows}Copy the text exactly, without \
         the line numbers."
    )
}

fn has_same_words(a: &str, b: &str) -> bool {
    a.split_whitespace().eq(b.split_whitespace())
}

/// The index in `lines` at which `wanted` most likely begins.
///
/// The longest wanted lines serve as probes. Each line that resembles a probe votes for the start
/// that would put the probe there.
fn find_nearest_match(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let mut probes: Vec<_> = wanted
        .iter()
        .map(|line| line.trim())
        .enumerate()
        .filter(|(_, line)| !line.is_empty())
        .collect();
    probes.sort_by_key(|(_, line)| Reverse(line.len()));

    let mut votes = HashMap::<usize, f64>::new();
    for (offset, probe) in probes.into_iter().take(MAX_PROBE_LINES) {
        let probe = bigrams(probe);
        for (index, line) in lines.iter().enumerate() {
            let score = similarity(&probe, &bigrams(line.trim()));
            if score > SIMILARITY_THRESHOLD {
                *votes.entry(index.saturating_sub(offset)).or_default() += score * score;
            }
        }
    }

    // The earlier start wins a tie.
    let best = votes
        .into_iter()
        .max_by(|(start_a, a), (start_b, b)| a.total_cmp(b).then(start_b.cmp(start_a)));
    best.map(|(start, _)| start)
}

/// A score from 0 to 1. It mostly measures how much of the probe is in the line, since `old` may be
/// only part of a line.
fn similarity(probe: &[Bigram], line: &[Bigram]) -> f64 {
    let shared = probe
        .iter()
        .filter(|bigram| line.binary_search(bigram).is_ok())
        .count();
    let weighted_length = 0.8 * probe.len() as f64 + 0.2 * line.len() as f64;
    shared as f64 / weighted_length.max(1.0)
}

/// The distinct bigrams at the start of `line`, sorted.
fn bigrams(line: &str) -> Vec<Bigram> {
    let mut bigrams: Vec<_> = line
        .chars()
        .zip(line.chars().skip(1))
        .take(MAX_SHOWN_LINE_CHARS)
        .collect();
    bigrams.sort_unstable();
    bigrams.dedup();
    bigrams
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_replacement_keeps_the_files_line_endings() {
        let cases = [
            ("a\nb\n", "b", "c", false, "a\nc\n"),
            ("a\r\nb\r\n", "a\nb", "x\ny\nz", false, "x\r\ny\r\nz\r\n"),
            ("a\r\nb\r\n", "a", "x\ny", false, "x\r\ny\r\nb\r\n"),
            ("a\r\nb\r\n", "\nb", "", false, "a\r\n"),
            ("a\r\nb\nc\nd\n", "a\nb", "x\ny", false, "x\r\ny\nc\nd\n"),
            ("登录 登录", "登录", "退出", true, "退出 退出"),
        ];
        for (text, old, new, all, expected) in cases {
            assert_eq!(replace(text, old, new, all).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn a_failure_says_where_to_look() {
        let text = "fn a() {\n    one();\n}\nfn total() {\n    let sum = 1;\n}\n}\n}\n";
        let cases = [
            (
                "fn total() {\n    let sum = 2;",
                "first differs at line 5:\n4\tfn total() {\n5\t    let sum = 1;\n",
            ),
            ("fn total() {\n\tlet sum = 1;", "only in white space"),
            ("fn ", "at lines 1, 4."),
            ("}\n}\n", "at lines 6, 7."),
            ("毫不相干", "nor is anything like it"),
            ("", "is empty"),
            ("x", "are the same"),
        ];
        for (old, expected) in cases {
            let error = replace(text, old, "x", false).unwrap_err();
            assert!(error.contains(expected), "{old}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn line_endings_make_no_difference(
            text in "[a登 \n]{0,30}\n",
            old in "[a登 \n]{1,4}",
            new in "[b🙂\n]{0,4}",
            all: bool
        ) {
            let crlf = |text: &str| text.replace('\n', "\r\n");
            let expected = replace(&text, &old, &new, all).map(|result| crlf(&result));
            prop_assert_eq!(replace(&crlf(&text), &old, &new, all), expected);
        }
    }
}
