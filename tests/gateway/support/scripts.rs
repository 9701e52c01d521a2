//! Model scripts that many tests share.

use serde_json::Value;

use super::{Reply, Request};

/// Answers by the last cue in the new input: `ping-7` gets `pong-7`, and `ponder` a stream that
/// never ends. Without a cue the answer is `answer-of-<bot>`.
pub fn answer_by_cue(request: &Request) -> Reply {
    let new_input = request.new_input();
    let mut words = new_input.rsplit(|next: char| !next.is_ascii_alphanumeric() && next != '-');
    match words.find(|word| word.starts_with("ping-") || *word == "ponder") {
        Some("ponder") => Reply::endless(),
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

/// Like `calling`, with a `terminal` call for each command.
pub fn running<const N: usize>(commands: [&str; N]) -> impl Fn(&Request) -> Reply + use<N> {
    calling(commands.map(|command| ("terminal", serde_json::json!({"command": command}))))
}
