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
    say::Person,
    watched::Watched,
    wire::{Scan, Wire},
};

const NOT_IN_THE_TEMPLATE: [&str; 2] = ["im:message.group_msg", "im:chat.members:read"];

pub async fn handle(
    State(wire): State<Watched<Wire>>,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, Json<Value>) {
    let is_form = headers
        .get("content-type")
        .is_some_and(|kind| kind == "application/x-www-form-urlencoded");
    let form = query(&format!("http://form.invalid/?{body}"));
    let answer = wire.update(|wire| {
        answer(wire, &form).filter(|_| is_form).unwrap_or_else(|| {
            wire.refusals.push(format!("registration: {body}"));
            json!({"error": "invalid_request"})
        })
    });
    (
        if answer.get("error").is_some() {
            StatusCode::BAD_REQUEST
        } else {
            StatusCode::OK
        },
        Json(answer),
    )
}

fn answer(wire: &mut Wire, form: &HashMap<String, String>) -> Option<Value> {
    if form.get("action")? == "begin" {
        (form.get("archetype")? == "PersonalAgent" && form.get("auth_method")? == "client_secret")
            .then_some(())?;
        let code = format!("device-code-{}", wire.scans.len());
        let link = format!(
            "http://{}/page/launcher?user_code={}",
            wire.address,
            wire.scans.len()
        );
        wire.scans.push(Scan::Pending);
        return Some(
            json!({"device_code": code, "verification_uri_complete": link, "interval": 1, "expires_in": 600}),
        );
    }
    let number: usize = form
        .get("device_code")?
        .strip_prefix("device-code-")?
        .parse()
        .ok()?;
    Some(
        match *wire
            .scans
            .get(number)
            .filter(|_| form["action"] == "poll")?
        {
            Scan::Pending => json!({"error": "authorization_pending"}),
            Scan::Declined => json!({"error": "access_denied"}),
            Scan::Confirmed(account, by) => {
                let scanner =
                    json!({"open_id": open_id(account, by.name), "tenant_brand": "feishu"});
                json!({"client_id": app_id(account), "client_secret": app_secret(account), "user_info": scanner})
            }
        },
    )
}

/// What a person does with their phone. The app gets only the template's scopes and those that the
/// link adds.
pub fn confirm(wire: &mut Wire, link: &str, by: Person) {
    let (query, mut addons) = (query(link), String::new());
    let packed = URL_SAFE_NO_PAD.decode(&query["addons"]).unwrap();
    flate2::read::GzDecoder::new(&packed[..])
        .read_to_string(&mut addons)
        .unwrap();
    let added = serde_json::from_str::<Value>(&addons).unwrap()["scopes"]["tenant"]
        .as_array()
        .unwrap()
        .clone();
    let account = wire
        .scans
        .iter()
        .filter(|scan| matches!(scan, Scan::Confirmed(..)))
        .count();
    wire.accounts[account].lacks = NOT_IN_THE_TEMPLATE
        .into_iter()
        .filter(|it| !added.contains(&json!(it)))
        .collect();
    wire.scans[query["user_code"].parse::<usize>().unwrap()] = Scan::Confirmed(account, by);
}

pub fn decline(wire: &mut Wire) {
    *wire.scans.last_mut().unwrap() = Scan::Declined;
}

fn query(url: &str) -> HashMap<String, String> {
    Url::parse(url)
        .unwrap()
        .query_pairs()
        .into_owned()
        .collect()
}
