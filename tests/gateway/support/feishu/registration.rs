//! Feishu's scan-to-create flow. The nth code that is confirmed gives the nth account.

use std::{collections::HashMap, io::Read};

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use reqwest::Url;
use serde_json::{Value, json};

use super::{app_id, app_secret, open_id};
use crate::support::{
    platform_state::{PlatformState, QrScan},
    say::Person,
    watched::Watched,
};

const NOT_IN_THE_TEMPLATE: [&str; 2] = ["im:message.group_msg", "im:chat.members:read"];

pub async fn handle(
    State(state): State<Watched<PlatformState>>,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, Json<Value>) {
    let is_form = headers
        .get("content-type")
        .is_some_and(|kind| kind == "application/x-www-form-urlencoded");
    let form = query(&format!("http://form.invalid/?{body}"));
    let answer = state.update(|state| match answer(state, &form) {
        Some(answer) if is_form => answer,
        _ => {
            state.refusals.push(format!("registration: {body}"));
            json!({"error": "invalid_request"})
        }
    });
    let status = if answer.get("error").is_some() {
        StatusCode::BAD_REQUEST
    } else {
        StatusCode::OK
    };
    (status, Json(answer))
}

/// Returns `None` for a request that Feishu would refuse.
fn answer(state: &mut PlatformState, form: &HashMap<String, String>) -> Option<Value> {
    if form.get("action")? == "begin" {
        if form.get("archetype")? != "PersonalAgent" || form.get("auth_method")? != "client_secret"
        {
            return None;
        }
        let code = format!("device-code-{}", state.scans.len());
        let link = format!(
            "http://{}/page/launcher?user_code={}",
            state.address,
            state.scans.len()
        );
        state.scans.push(QrScan::Pending);
        return Some(json!({
            "device_code": code,
            "verification_uri_complete": link,
            "interval": 1,
            "expires_in": 600,
        }));
    }
    let number: usize = form
        .get("device_code")?
        .strip_prefix("device-code-")?
        .parse()
        .ok()?;
    let scan = *state.scans.get(number)?;
    if form["action"] != "poll" {
        return None;
    }
    Some(match scan {
        QrScan::Pending => json!({"error": "authorization_pending"}),
        QrScan::Declined => json!({"error": "access_denied"}),
        QrScan::Confirmed(account, by) => {
            let scanner = json!({"open_id": open_id(account, by.name), "tenant_brand": "feishu"});
            json!({
                "client_id": app_id(account),
                "client_secret": app_secret(account),
                "user_info": scanner,
            })
        }
    })
}

/// What a person does with their phone. The app gets only the template's scopes and those that the
/// link adds.
pub fn confirm(state: &mut PlatformState, link: &str, by: Person) {
    let query = query(link);
    let mut addons = String::new();
    let packed = URL_SAFE_NO_PAD.decode(&query["addons"]).unwrap();
    flate2::read::GzDecoder::new(&packed[..])
        .read_to_string(&mut addons)
        .unwrap();
    let added = serde_json::from_str::<Value>(&addons).unwrap()["scopes"]["tenant"]
        .as_array()
        .unwrap()
        .clone();
    let account = state
        .scans
        .iter()
        .filter(|scan| matches!(scan, QrScan::Confirmed(..)))
        .count();
    state.accounts[account].missing_scopes = NOT_IN_THE_TEMPLATE
        .into_iter()
        .filter(|it| !added.contains(&json!(it)))
        .collect();
    state.scans[query["user_code"].parse::<usize>().unwrap()] = QrScan::Confirmed(account, by);
}

pub fn decline(state: &mut PlatformState) {
    *state.scans.last_mut().unwrap() = QrScan::Declined;
}

fn query(url: &str) -> HashMap<String, String> {
    Url::parse(url)
        .unwrap()
        .query_pairs()
        .into_owned()
        .collect()
}
