//! A fake Feishu: the REST API and the long connection, for several apps in one tenant.

mod api;
mod card;
pub mod documents;
mod event;
mod fetched;
pub mod registration;
mod socket;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    routing::{get, post},
};
pub use event::{chat_id, envelope, message_event, press_event, recall_event};
use serde_json::{Value, json};

use super::{
    platform_state::{ApiCall, Fault, PlatformState},
    watched::Watched,
};

pub const GROUP: &str = "oc_dev";
pub const OTHER_GROUP: &str = "oc_other";

pub fn router(state: Watched<PlatformState>) -> Router {
    Router::new()
        .route("/ws/v2", get(socket::upgrade))
        .route("/oauth/v1/app/registration", post(registration::handle))
        .fallback(api::handle)
        .layer(DefaultBodyLimit::disable())
        .with_state(state)
}

pub fn app_id(account: usize) -> String {
    format!("cli_{:016x}", 0xa0 + account)
}

pub fn app_secret(account: usize) -> String {
    format!("secret-{account}-Zq81xWv5")
}

/// Unlike any profile's name, so that a mention cannot be resolved by luck.
pub fn app_name(account: usize) -> String {
    format!("Robot {account}")
}

/// Each app sees a different id for the same person or bot.
pub fn open_id(seen_by: usize, name: &str) -> String {
    let digest = ring::digest::digest(
        &ring::digest::SHA256,
        format!("{seen_by}/{name}").as_bytes(),
    );
    digest.as_ref()[..16]
        .iter()
        .fold("ou_".to_owned(), |id, byte| format!("{id}{byte:02x}"))
}

/// The fault of answering a call with one of Feishu's error codes.
pub fn error(call: ApiCall, code: u32, message: &str) -> Fault {
    Fault::answer(call, 400, json!({"code": code, "msg": message}))
}

/// Puts a card in the group behind the gateway's back, and gives its number.
pub fn post_card(state: &mut PlatformState, card: &Value) -> u64 {
    let content =
        card::read(&card.to_string(), &[]).unwrap_or_else(|refusal| panic!("{}", refusal.message));
    state.publish(0, (GROUP.into(), None), None, content).number
}

fn client_config(state: &PlatformState) -> Value {
    json!({
        "ReconnectCount": -1,
        "ReconnectInterval": 1,
        "ReconnectNonce": 0,
        "PingInterval": state.ping_seconds,
    })
}

struct ApiError {
    code: u32,
    message: String,
}

fn refuse<T>(code: u32, message: impl Into<String>) -> Result<T, ApiError> {
    Err(ApiError {
        code,
        message: message.into(),
    })
}
