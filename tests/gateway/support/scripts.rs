//! Model scripts that many tests share.

use serde_json::Value;

use super::model::{Reply, Request};

/// Goes by the last cue in the news: `ping-7` gets `pong-7`, `ponder` a stream that never ends, and
/// anything else `answer-of-<bot>`.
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

/// Makes one call in each of a bot's first requests, and then says `finished`.
pub fn calling<const N: usize>(calls: [(&'static str, Value); N]) -> impl Fn(&Request) -> Reply {
    move |request| match calls.get(request.nth) {
        Some((tool, arguments)) => Reply::call(tool, arguments.clone()),
        None => Reply::text("finished"),
    }
}

pub fn running<const N: usize>(commands: [&str; N]) -> impl Fn(&Request) -> Reply + use<N> {
    calling(commands.map(|command| ("terminal", serde_json::json!({"command": command}))))
}
