//! The language of the page that asks, which need not be the fleet's.

use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use serde_json::Value;

use super::ConsoleState;
use super::error::ErrorMessage;
use crate::config::Language;

const HEADER: &str = "botfleet-language";

/// Gives the routes a [`Language`] as an extension, and translates their errors into it.
pub async fn speak_as_page(
    State(console): ConsoleState,
    mut request: Request,
    next: Next,
) -> Response {
    let header = request.headers().get(HEADER);
    let language = header
        .and_then(|tag| Language::parse(tag.to_str().ok()?))
        .unwrap_or(console.inbox.config.get().language);
    request.extensions_mut().insert(language);

    let mut response = next.run(request).await;
    if let Some(ErrorMessage(message)) = response.extensions_mut().remove() {
        *response.body_mut() = Body::from(language.translate_error(&message));
    }
    response
}

/// Translates the text under `key` in each item of `list` that has one.
pub fn translate_each(list: &mut Value, key: &str, translate: impl Fn(&str) -> String) {
    for item in list.as_array_mut().into_iter().flatten() {
        if let Some(Value::String(text)) = item.get_mut(key) {
            *text = translate(text);
        }
    }
}
