//! Cuts a command's output down to its start, its end and the first errors in between.

use super::error_lines::{ErrorFinder, Snippet};

/// A smaller piece of an error tells nothing.
const MIN_SNIPPET_CHARS: usize = 60;

/// At most `max_chars` characters of a command's output: its start, its end, and the first lines
/// in between that look like errors. A note stands for each gap, even if `max_chars` is too small
/// for one.
pub fn truncate_output(text: &str, max_chars: usize) -> String {
    let mut output = ShortOutput::new(max_chars);
    output.push(text);
    output.finish()
}

/// Does what [`truncate_output`] does to text that comes piece by piece, in bounded memory.
pub struct ShortOutput {
    max_chars: usize,
    total_chars: usize,
    head: String,
    tail: String,
    errors: ErrorFinder,
}

impl ShortOutput {
    pub fn new(max_chars: usize) -> Self {
        Self {
            max_chars,
            total_chars: 0,
            head: String::new(),
            tail: String::new(),
            errors: ErrorFinder::default(),
        }
    }

    pub fn is_cut(&self) -> bool {
        self.total_chars > self.max_chars
    }

    /// The start of the text, which is all of it until it is cut.
    pub fn start(&self) -> &str {
        &self.head
    }

    pub fn push(&mut self, text: &str) {
        let head_room = self.max_chars.saturating_sub(self.total_chars);
        self.head.push_str(first_chars(text, head_room));
        self.total_chars += text.chars().count();
        self.errors.push(text);

        self.tail.push_str(last_chars(text, self.max_chars));
        // A character has four bytes at most, so this drops half or more each time.
        if self.tail.len() / 8 > self.max_chars {
            self.tail = last_chars(&self.tail, self.max_chars).into();
        }
    }

    pub fn finish(self) -> String {
        if !self.is_cut() {
            return self.head;
        }
        let total = self.total_chars;
        let note_chars = gap_note(total).chars().count();
        let room = self.max_chars.saturating_sub(note_chars);

        // Errors may take all but a sixth of the room at the start and a quarter at the end.
        let mut errors = self.errors.finish();
        errors.retain(|error| end_of(error) > room / 6 && error.start < total - room / 4);
        let is_in_gap =
            |error: &Snippet| end_of(error) > room / 2 && error.start < total - room / 2;
        if !errors.iter().any(is_in_gap) {
            errors.clear();
        }
        let mut spare = room - room / 6 - room / 4;
        let errors = choose(errors, &mut spare, note_chars);

        let head_chars = match errors.first() {
            Some(first) => first.start.min(room / 6 + spare / 2),
            None => room / 2,
        };
        let tail_chars = room / 6 + room / 4 + spare - head_chars;

        let mut text = first_chars(&self.head, head_chars).to_owned();
        let mut position = head_chars;
        for error in &errors {
            append(&mut text, error.start - position, &error.text);
            position = end_of(error);
        }
        let tail_chars = tail_chars.min(total - position);
        let tail = last_chars(&self.tail, tail_chars);
        append(&mut text, total - position - tail_chars, tail);
        text
    }
}

/// The errors that fit in `room`, which is reduced by what they take. Causes have the first pick.
fn choose(mut errors: Vec<Snippet>, room: &mut usize, note_chars: usize) -> Vec<Snippet> {
    errors.sort_by_key(|error| !error.is_cause);
    let mut chosen: Vec<Snippet> = Vec::new();
    for mut error in errors {
        let follows_on = chosen.last().map(end_of) == Some(error.start);
        let gap_chars = if follows_on { 0 } else { note_chars };
        if *room < gap_chars + MIN_SNIPPET_CHARS {
            break;
        }
        error.text = first_chars(&error.text, *room - gap_chars).into();
        *room -= gap_chars + error.text.chars().count();
        chosen.push(error);
    }
    chosen.sort_by_key(|error| error.start);
    chosen
}

fn end_of(snippet: &Snippet) -> usize {
    snippet.start + snippet.text.chars().count()
}

fn append(text: &mut String, gap_chars: usize, piece: &str) {
    if gap_chars > 0 {
        text.push_str(&gap_note(gap_chars));
    }
    text.push_str(piece);
}

fn gap_note(count: usize) -> String {
    format!("\n[… {count} characters left out …]\n")
}

fn first_chars(text: &str, count: usize) -> &str {
    if text.len() <= count {
        return text;
    }
    match text.char_indices().nth(count) {
        Some((end, _)) => &text[..end],
        None => text,
    }
}

fn last_chars(text: &str, count: usize) -> &str {
    if text.len() <= count {
        return text;
    }
    match text.char_indices().rev().take(count).last() {
        Some((start, _)) => &text[start..],
        None => "",
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PASSING: &str = "test error::is_shown ... ok\n\
                           a.py::test_error[ValueError: x] PASSED [ 1%]\n\
                           \x20 ✓ throws TypeError: 错误\n\
                           --- PASS: TestFail/ERROR (0.00s)\n";

    #[test]
    fn the_error_survives_one_cut_and_a_second() {
        let errors = [
            "error[E0308]: mismatched types\n --> src/a.rs:1:2",
            "thread 'a' panicked at src/a.rs:3:5:\nwanted five\n  left: 4\n right: 5",
            "E       assert 4 == 5",
            "json.JSONDecodeError: Expecting value",
            "--- FAIL: TestAdd (0.00s)\n    a_test.go:9: got 4",
            "./a.go:3:2: undefined: sum",
            "a.ts(1,2): error TS2322: wrong type",
            "AssertionError [ERR_ASSERTION]: 4 == 5",
            "not ok 7 - adds",
        ];
        let passing = PASSING.repeat(600);
        for error in errors {
            let text = format!("start\n{passing}{error}\n{passing}end");
            let long = truncate_output(&text, 6000);
            let short = truncate_output(&text, 700);
            for cut in [truncate_output(&long, 700), long, short] {
                assert!(cut.contains(error), "{error} is not in {cut}");
                assert!(cut.starts_with("start\n") && cut.ends_with("\nend"));
            }
        }
    }

    #[test]
    fn many_failed_tests_do_not_crowd_out_their_cause() {
        let failed = "test a ... FAILED\n".repeat(500);
        let text = format!("{failed}thread 'a' panicked at a.rs:\nno disk\n{failed}");
        assert!(truncate_output(&text, 700).contains("no disk"));
    }

    #[test]
    fn an_error_is_found_anywhere_in_an_endless_line() {
        for length in (21_300..21_900).step_by(37) {
            let filler = "中".repeat(length);
            let cut = truncate_output(&format!("{filler} error: no disk {filler}"), 700);
            assert!(cut.contains("error: no disk"), "{length}");
        }
    }

    proptest! {
        #[test]
        fn what_is_shown_and_what_is_left_out_add_up(
            text in "(error: |FAIL |\n|中{1,90}|x{1,300}){0,60}",
            max_chars in 40..1500usize,
        ) {
            let cut = truncate_output(&text, max_chars);
            prop_assert!(cut.chars().count() <= max_chars);

            let mut pieces = cut.split("\n[… ");
            let mut total = pieces.next().unwrap().chars().count();
            for piece in pieces {
                let (count, shown) = piece.split_once(" characters left out …]\n").unwrap();
                total += count.parse::<usize>().unwrap() + shown.chars().count();
            }
            prop_assert_eq!(total, text.chars().count());
        }
    }
}
