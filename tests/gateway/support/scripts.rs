//! Model scripts that many tests share.

use super::model::{Reply, Request};

/// Goes by the last cue in the news: `ping-7` gets `pong-7`, `ponder` a stream that never ends, and anything
/// else `answer-of-<bot>`.
pub fn obliging(request: &Request) -> Reply {
    let news = request.news();
    let mut words = news.rsplit(|next: char| !next.is_ascii_alphanumeric() && next != '-');
    match words.find(|word| word.starts_with("ping-") || *word == "ponder") {
        Some("ponder") => Reply::held(),
        Some(ping) => Reply::text(ping.replace("ping", "pong")),
        None => Reply::text(format!("answer-of-{}", request.bot)),
    }
}

/// Always has something new to say.
pub fn talkative(request: &Request) -> Reply {
    Reply::text(format!("opinion-{}-of-{}", request.nth, request.bot))
}

/// Always gives the same text.
pub fn saying(text: impl Into<String>) -> impl Fn(&Request) -> Reply {
    let text = text.into();
    move |_| Reply::text(&text)
}
