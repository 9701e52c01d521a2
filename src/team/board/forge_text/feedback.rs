//! Feedback on a pull request as a bot reads it, and the answers as they are posted.

use crate::base::random;
use crate::base::text::truncate_end;
use crate::host::forge::{Spot, posted};
use crate::jobs::forge_pages::{DATA_NOTE, place_of, quote};
use crate::team::workflow::{Feedback, FeedbackKind};

const MAX_QUOTED_CHARS: usize = 200;
const MAX_ANSWER_CHARS: usize = 1500;

const FOR_AUTHOR: &str = "The work is in a pull request. Make the changes that these items rightly \
                          ask for, as far as the work order allows. Reply to each in `answers`, \
                          which is posted there. If none needs a change, as with a question, \
                          change no file and submit.\n";
const FOR_JUDGE: &str = "The work is in a pull request, and was revised for these items.\n";

/// One comment that is to be posted.
pub struct Reply<'a> {
    /// What its marker holds.
    pub key: String,
    /// `None` for the pull request's own conversation.
    pub spot: Option<&'a Spot>,
    pub body: String,
}

pub fn feedback_for_brief(feedback: &[Feedback], is_for_author: bool) -> String {
    if feedback.is_empty() {
        return String::new();
    }
    let mut text = String::from(if is_for_author { FOR_AUTHOR } else { FOR_JUDGE }) + DATA_NOTE;
    for (index, item) in feedback.iter().enumerate() {
        let kind = match &item.kind {
            FeedbackKind::Comment => "comment".into(),
            FeedbackKind::ChangesRequested => "request for changes".into(),
            FeedbackKind::Inline(spot) => format!("comment on {}", place_of(spot)),
            FeedbackKind::FailedCheck => "failed check".into(),
        };
        text += &format!("### {}\n{}", Feedback::id(index), item.earlier);
        text += &quote(&item.from, &kind, &item.text);
        if let Some(answer) = &item.answer {
            text += &quote("the coder", "answer, to be posted", answer);
        }
    }
    text
}

/// Each inline thread gets a reply, and all else one comment together. A failed check needs no
/// words if a push answers it.
pub fn replies(feedback: &[Feedback], has_new_commit: bool) -> Vec<Reply<'_>> {
    let mut groups: Vec<(Option<&Spot>, Vec<&Feedback>)> = Vec::new();
    for item in feedback {
        let spot = match &item.kind {
            FeedbackKind::FailedCheck if has_new_commit => continue,
            FeedbackKind::Inline(spot) => Some(spot),
            _ => None,
        };
        match groups.iter_mut().find(|(other, _)| *other == spot) {
            Some((_, items)) => items.push(item),
            None => groups.push((spot, vec![item])),
        }
    }

    let mut replies = Vec::new();
    for (spot, items) in groups {
        let key = format!(
            "answer-{:.12}",
            random::fingerprint(&items[items.len() - 1].key)
        );
        let body = posted::signed(&answers_to(&items, spot.is_none()), &key);
        replies.push(Reply { key, spot, body });
    }
    replies
}

/// Items in a row that have the same answer get it once.
fn answers_to(items: &[&Feedback], quotes_them: bool) -> String {
    let mut text = String::new();
    for same in items.chunk_by(|one, next| one.answer == next.answer) {
        for item in same.iter().filter(|_| quotes_them) {
            let first_line = item.text.trim().lines().next().unwrap_or_default();
            let words = truncate_end(first_line, MAX_QUOTED_CHARS);
            text += &format!("> **{}**: {words}\n\n", item.from);
        }
        let answer = same[0].answer.as_deref().unwrap_or_default();
        text += &format!("{}\n\n", truncate_end(answer, MAX_ANSWER_CHARS));
    }
    text
}
