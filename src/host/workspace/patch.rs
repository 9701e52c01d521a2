//! Replacing exact text, and explaining why it could not be found.

use std::collections::HashMap;

use super::edit::LARGEST_FILE;
use crate::base::text::head;

const MAX_LISTED: usize = 20;
const MAX_SHOWN_LINES: usize = 30;
const LONGEST_SHOWN_LINE: usize = 300;
/// Bounds on the search for the nearest match.
const MAX_COMPARED_LINES: usize = 50_000;
const MAX_PROBES: usize = 5;

pub fn replace(text: &str, old: &str, new: &str, all: bool) -> Result<String, String> {
    if old.is_empty() {
        return Err(
            "`old` is empty. Quote the text to replace, or use write_file for a whole file.".into(),
        );
    }
    if old == new {
        return Err("`old` and `new` are the same. Put the changed text in `new`.".into());
    }
    // Reading hides line endings, so the model cannot be expected to quote them.
    let crlf = |part: &str| part.replace("\r\n", "\n").replace('\n', "\r\n");
    let is_crlf = text.matches("\r\n").count() * 2 > text.matches('\n').count();
    let mut spellings = [(old.to_owned(), new.to_owned()), (crlf(old), crlf(new))];
    if is_crlf {
        spellings.reverse();
    }
    let (old, new) = spellings
        .iter()
        .find(|(old, _)| text.contains(old))
        .ok_or_else(|| no_match(text, old))?;
    if !all {
        let starts = starts(text, old);
        if starts.len() > 1 {
            return Err(several(text, &starts));
        }
    }
    if text
        .matches(old)
        .count()
        .saturating_mul(new.len().saturating_sub(old.len()))
        > LARGEST_FILE
    {
        return Err("the result would be too large. Make this change in the terminal.".into());
    }
    Ok(text.replace(old, new))
}

/// Where `old` begins, overlaps included, up to one more than is listed.
fn starts(text: &str, old: &str) -> Vec<usize> {
    let step = old.chars().next().map_or(1, char::len_utf8);
    let next = |start: &usize| Some(start + step + text.get(start + step..)?.find(old)?);
    std::iter::successors(text.find(old), next)
        .take(MAX_LISTED + 1)
        .collect()
}

fn several(text: &str, starts: &[usize]) -> String {
    let line = |start: &usize| {
        text.bytes()
            .take(*start)
            .filter(|byte| *byte == b'\n')
            .count()
            + 1
    };
    let lines: Vec<_> = starts
        .iter()
        .take(MAX_LISTED)
        .map(|start| line(start).to_string())
        .collect();
    let more = if starts.len() > MAX_LISTED {
        " and more"
    } else {
        ""
    };
    format!(
        "`old` matches at lines {}{more}. Add the lines around the one you mean, or set `all` to \
         replace every one.",
        lines.join(", ")
    )
}

fn no_match(text: &str, old: &str) -> String {
    let lines: Vec<_> = text.lines().take(MAX_COMPARED_LINES).collect();
    let wanted: Vec<_> = old.lines().collect();
    let Some(start) = nearest(&lines, &wanted) else {
        return "`old` is not in the file, nor is anything like it. Read the file, and copy the \
                text exactly."
            .into();
    };
    let found = &lines[start..lines.len().min(start + wanted.len())];
    let differs = found
        .iter()
        .zip(&wanted)
        .position(|(found, wanted)| found != wanted);
    let hint = match differs {
        _ if found
            .concat()
            .split_whitespace()
            .eq(wanted.concat().split_whitespace()) =>
        {
            " differs only in white space".into()
        }
        Some(index) => format!(" first differs at line {}", start + index + 1),
        None => String::new(),
    };
    let hidden = differs.unwrap_or(0).saturating_sub(MAX_SHOWN_LINES / 2);
    let rows = found
        .iter()
        .zip(start + 1..)
        .skip(hidden)
        .take(MAX_SHOWN_LINES);
    let rows: String = rows
        .map(|(line, number)| format!("{number}\t{}\n", head(line, LONGEST_SHOWN_LINE)))
        .collect();
    format!(
        "`old` is not in the file. The nearest match{hint}:\n{rows}Copy the text exactly, without \
         the line numbers."
    )
}

/// Each of the longest wanted lines votes for the starts that would put a line like it in its
/// place.
fn nearest(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let mut probes: Vec<_> = wanted
        .iter()
        .map(|line| line.trim())
        .enumerate()
        .filter(|it| !it.1.is_empty())
        .collect();
    probes.sort_by_key(|(_, line)| std::cmp::Reverse(line.len()));
    let mut votes = HashMap::<usize, f64>::new();
    for (offset, probe) in probes.into_iter().take(MAX_PROBES) {
        let probe = pairs(probe);
        for (index, line) in lines.iter().enumerate() {
            let line = pairs(line.trim());
            let shared = probe
                .iter()
                .filter(|pair| line.binary_search(pair).is_ok())
                .count() as f64;
            // Mostly how much of the probe is there, since `old` may be part of a line.
            let likeness = shared / (0.8 * probe.len() as f64 + 0.2 * line.len() as f64).max(1.0);
            if likeness > 0.5 {
                *votes.entry(index.saturating_sub(offset)).or_default() += likeness * likeness;
            }
        }
    }
    votes
        .into_iter()
        .max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(&a.0)))
        .map(|(start, _)| start)
}

/// The distinct pairs of neighbouring characters, sorted.
fn pairs(line: &str) -> Vec<(char, char)> {
    let mut pairs: Vec<_> = line
        .chars()
        .zip(line.chars().skip(1))
        .take(LONGEST_SHOWN_LINE)
        .collect();
    pairs.sort_unstable();
    pairs.dedup();
    pairs
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn replacements() {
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
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn line_endings_make_no_difference(text in "[a登 \n]{0,30}\n", old in "[a登 \n]{1,4}", new in "[b🙂\n]{0,4}", all: bool) {
            let crlf = |text: &str| text.replace('\n', "\r\n");
            prop_assert_eq!(replace(&crlf(&text), &old, &new, all), replace(&text, &old, &new, all).map(|it| crlf(&it)));
        }
    }
}
