//! A fake Telegram Bot API, for several bots with privacy mode off.

mod api;
mod html;
mod update;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    routing::{any, get},
};
use serde_json::json;
pub use update::{chat_id, edit_update, message_update, migrate, press_update};

use super::{
    platform_state::{ApiCall, Fault, PlatformState},
    watched::Watched,
};

pub const SUPERGROUP: &str = "-1001000000001";
pub const OTHER_GROUP: &str = "-1001000000002";
pub const BASIC_GROUP: &str = "-4000000001";
const CONFLICT: &str = "Conflict: terminated by other getUpdates request; make sure that only one \
                        bot instance is running";

pub fn router(state: Watched<PlatformState>) -> Router {
    let files = Router::new().route("/file/{token}/files/{number}", get(api::download));
    files
        .route("/{token}/{method}", any(api::handle))
        .layer(DefaultBodyLimit::disable())
        .with_state(state)
}

pub fn bot_id(account: usize) -> u64 {
    7_000_000_001 + account as u64
}

pub fn token(account: usize) -> String {
    format!(
        "{}:AAH{account}x9Qw4Zr7Lm2Vb8Nc5Kd1Jf6Hg3Ts0Yp",
        bot_id(account)
    )
}

pub fn error(call: ApiCall, status: u16, description: &str) -> Fault {
    Fault::answer(
        call,
        status,
        json!({"ok": false, "error_code": status, "description": description}),
    )
}

/// What a poll gets when another process polls with its token.
pub fn conflict() -> Fault {
    error(ApiCall::Connect, 409, CONFLICT)
}

pub fn flood(seconds: u64) -> Fault {
    let description = format!("Too Many Requests: retry after {seconds}");
    let parameters = json!({"retry_after": seconds});
    Fault::answer(
        ApiCall::Send,
        429,
        json!({
            "ok": false,
            "error_code": 429,
            "description": description,
            "parameters": parameters,
        }),
    )
}

/// What to add to a message's number to get the id that this bot sees. Outside supergroups each bot
/// counts for itself, so equal ids can mean different messages.
fn id_shift(account: usize, chat: &str) -> u64 {
    if chat.starts_with("-100") {
        0
    } else {
        account as u64
    }
}
