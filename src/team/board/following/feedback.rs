//! Finds what is new on a pull request and needs its author: comments, failed checks and conflicts.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::base::secret::redact;
use crate::base::text::{truncate_end, truncate_middle};
use crate::host::forge::hearing::WriteAccess;
use crate::host::forge::{CiCheck, Comment, CommentKind, ForgeApi, Result, User, posted};
use crate::jobs::forge_pages::{login, quote};
use crate::team::workflow::{Feedback, FeedbackKind, Heard};

/// Further ones wait for the next round.
const MAX_COMMENTS: usize = 30;
const MAX_COMMENT_CHARS: usize = 4000;
const MAX_EARLIER_COMMENTS: usize = 4;
const MAX_EARLIER_CHARS: usize = 800;
/// Further failed checks are left out, and those beyond the first few come without their logs.
const MAX_CHECKS: usize = 10;
const MAX_LOGS: usize = 3;
const MAX_LOG_CHARS: usize = 8000;

/// Praise, thanks, or a command to another bot.
static NO_REQUEST: LazyLock<Regex> = LazyLock::new(|| {
    let praise = "lgtm|looks good( to me)?|thanks?( you)?|thx|nice|great|ok(ay)?|ship it|approved?|\
                  done|:[a-z0-9_+]+:|1|好的?|可以|没问题|谢谢|赞|同意|不错|辛苦了?";
    let pattern = format!(r"(?i)^((({praise})|[^\w?？])*|/[a-z-]+( \S+)?)$");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// What one look at a pull request is made with.
pub struct Listener<'a> {
    pub api: &'a dyn ForgeApi,
    pub repository: &'a str,
    /// The keys of what has been heard before.
    pub known: &'a BTreeSet<String>,
}

impl Listener<'_> {
    pub async fn add_comments(&self, heard: &mut Heard, comments: &[Comment]) -> Result<()> {
        let is_new = |it: &&Comment| !self.known.contains(&it.anchor) && !posted::is_signed(it);
        let new: Vec<_> = comments.iter().filter(is_new).collect();
        let to_answer: Vec<_> = new.iter().filter(|it| kind_of(it).is_some()).collect();
        let threads = to_answer
            .iter()
            .flat_map(|it| earlier_in_thread(comments, it));
        let speakers = to_answer.iter().copied().copied().chain(threads);
        let authors = speakers.flat_map(|comment| &comment.author).collect();
        let access = WriteAccess::of(self.api, self.repository, authors).await?;
        let may_write = |user: &Option<User>| access.may_write(user) == Some(true);

        for comment in new {
            let kind = kind_of(comment);
            let is_undecided = kind.is_some() && access.may_write(&comment.author).is_none();
            if is_undecided || heard.feedback.len() == MAX_COMMENTS {
                continue;
            }
            heard.keys.push(comment.anchor.clone());
            let Some(kind) = kind.filter(|_| may_write(&comment.author)) else {
                continue;
            };
            let mut earlier = String::new();
            for before in earlier_in_thread(comments, comment) {
                if may_write(&before.author) {
                    let words = truncate_end(&redact(&before.body), MAX_EARLIER_CHARS);
                    earlier += &quote(login(&before.author), "earlier in the thread", &words);
                }
            }
            heard.feedback.push(Feedback {
                key: comment.anchor.clone(),
                from: login(&comment.author).into(),
                kind,
                text: truncate_middle(&redact(&comment.body), MAX_COMMENT_CHARS),
                earlier,
                answer: None,
            });
        }
        Ok(())
    }

    /// A check counts once for each head, however often it is run again.
    pub async fn add_failures(
        &self,
        heard: &mut Heard,
        checks: &[CiCheck],
        head: &str,
    ) -> Result<()> {
        let failed = checks.iter().filter(|check| check.has_failed);
        for (index, check) in failed.enumerate() {
            let key = format!("check {head:.12} {}", check.name);
            if self.known.contains(&key) || heard.keys.contains(&key) {
                continue;
            }
            heard.keys.push(key.clone());
            if index >= MAX_CHECKS {
                continue;
            }
            let mut text = truncate_end(&check.description, MAX_COMMENT_CHARS);
            if let Some(job) = check.job.filter(|_| index < MAX_LOGS) {
                text += &match self.api.job_log(self.repository, job, MAX_LOG_CHARS).await {
                    Ok(log) => format!("\n\n{log}"),
                    Err(error) => format!("\n\n[Its log cannot be read: {error}.]"),
                };
            }
            heard.feedback.push(Feedback {
                key,
                from: truncate_end(&check.name, MAX_EARLIER_CHARS),
                kind: FeedbackKind::FailedCheck,
                text: redact(&text).into_owned(),
                earlier: String::new(),
                answer: None,
            });
        }
        Ok(())
    }

    /// `sign` changes when another look is due.
    pub fn add_conflict(&self, heard: &mut Heard, head: &str, sign: &str) {
        let key = format!("conflict {head:.12} {sign:.12}");
        if !self.known.contains(&key) {
            heard.keys.push(key);
            heard.may_conflict = true;
        }
    }
}

/// `None` if it asks nothing of the author.
fn kind_of(comment: &Comment) -> Option<FeedbackKind> {
    let body = comment.body.trim();
    match &comment.kind {
        CommentKind::Approval => None,
        CommentKind::ChangesRequested => {
            (!body.is_empty()).then_some(FeedbackKind::ChangesRequested)
        }
        _ if NO_REQUEST.is_match(body) => None,
        CommentKind::Remark => Some(FeedbackKind::Comment),
        CommentKind::Inline(spot) => Some(FeedbackKind::Inline(spot.clone())),
    }
}

fn earlier_in_thread<'c>(comments: &'c [Comment], comment: &Comment) -> Vec<&'c Comment> {
    let before = comments
        .iter()
        .take_while(|other| other.anchor != comment.anchor);
    let mut earlier: Vec<_> = match &comment.kind {
        CommentKind::Inline(_) => before.filter(|other| other.kind == comment.kind).collect(),
        _ => Vec::new(),
    };
    earlier.drain(..earlier.len().saturating_sub(MAX_EARLIER_COMMENTS));
    earlier
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_praise_and_commands_go_unanswered() {
        for text in [
            "",
            "LGTM, thanks! 🎉",
            "+1",
            ":tada:",
            "好的，辛苦了",
            "/retest all",
        ] {
            assert!(NO_REQUEST.is_match(text), "{text}");
        }
        for text in [
            "ok?",
            "LGTM, but rename it",
            "可以吗",
            "/api/v1 is wrong",
            "/health must return 503",
            "?",
            "11 + 2",
        ] {
            assert!(!NO_REQUEST.is_match(text), "{text}");
        }
    }
}
