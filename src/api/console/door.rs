//! Who gets in: a one-time code buys a token, and no other site's page can use either.
//!
//! The token is a header and no cookie, because a browser would also send a cookie to any other
//! port of this machine.

use std::net::{IpAddr, SocketAddr};
use std::sync::Mutex;
use std::time::Duration;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Answer, Console, Refused, Shared};
use crate::base::secret::Secret;
use crate::base::time::{DAY, HOUR, Timestamp};
use crate::base::{lock, random};
use crate::store::Commit;

pub const SESSIONS: &str = "console:";
const CODE_LASTS: Duration = HOUR;
const TOKEN_LASTS: Duration = DAY.saturating_mul(30);
const MAX_CODES: usize = 8;
const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src \
         'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// Only digests are kept and compared, so that neither the store nor the time taken gives anything
/// away.
pub struct Door {
    codes: Mutex<Vec<(String, Timestamp)>>,
    /// For the command line. It is new at each start.
    pub(super) own_token: Secret,
    pub first_visit: CancellationToken,
}

fn unguessable() -> String {
    random::id() + &random::id()
}

fn digest(secret: &str) -> String {
    ring::digest::digest(&ring::digest::SHA256, secret.as_bytes())
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

fn session(token: &str) -> String {
    format!("{SESSIONS}{}", digest(token))
}

impl Door {
    pub fn new() -> Self {
        Self {
            codes: Mutex::default(),
            own_token: Secret::new(unguessable()),
            first_visit: CancellationToken::new(),
        }
    }
}

impl Console {
    /// The address as a client on this machine reaches it.
    pub(super) fn reachable(&self) -> SocketAddr {
        if self.address.ip().is_unspecified() {
            ([127, 0, 0, 1], self.address.port()).into()
        } else {
            self.address
        }
    }

    /// The code is in the fragment, which a browser sends to no server and no proxy.
    pub fn link(&self) -> String {
        let (code, mut codes) = (unguessable(), lock(&self.door.codes));
        codes.insert(0, (digest(&code), Timestamp::now() + CODE_LASTS));
        codes.truncate(MAX_CODES);
        format!("http://{}/#code={code}", self.reachable())
    }
}

#[derive(Deserialize)]
pub(super) struct Knock {
    code: String,
}

pub(super) async fn sign_in(State(console): Shared, Json(Knock { code }): Json<Knock>) -> Answer {
    let (given, now) = (digest(&code), Timestamp::now());
    let used = lock(&console.door.codes)
        .extract_if(.., |(known, _)| *known == given)
        .next();
    if used.is_none_or(|(_, expires)| expires <= now) {
        return Err(Refused(
            StatusCode::UNAUTHORIZED,
            "This link is used up. `botfleet console` prints a new one.".into(),
        ));
    }
    let (token, mut commit) = (unguessable(), Commit::default());
    commit.put_until(&session(&token), &(), now + TOKEN_LASTS);
    console.store().commit(commit).await?;
    console.door.first_visit.cancel();
    Ok(Json(json!({"token": token})))
}

pub(super) async fn sign_out(State(console): Shared, headers: HeaderMap) -> Answer {
    let mut commit = Commit::default();
    commit.delete(&session(bearer(&headers)));
    Ok(Json(json!(console.store().commit(commit).await?)))
}

fn text(headers: &HeaderMap, name: header::HeaderName) -> Option<&str> {
    headers
        .get(name)
        .map(|value| value.to_str().unwrap_or_default())
}

fn bearer(headers: &HeaderMap) -> &str {
    text(headers, header::AUTHORIZATION)
        .and_then(|value| value.strip_prefix("Bearer "))
        .unwrap_or_default()
}

pub(super) async fn needs_a_token(
    State(console): Shared,
    request: Request,
    next: Next,
) -> Result<Response, Refused> {
    let given = session(bearer(request.headers()));
    if given != session(console.door.own_token.expose())
        && console.store().get::<()>(&given).await?.is_none()
    {
        return Err(Refused(
            StatusCode::UNAUTHORIZED,
            "Sign in with the link that `botfleet console` prints.".into(),
        ));
    }
    Ok(next.run(request).await)
}

pub(super) async fn guard(State(console): Shared, request: Request, next: Next) -> Response {
    let (host, origin) = (
        text(request.headers(), header::HOST).unwrap_or_default(),
        text(request.headers(), header::ORIGIN),
    );
    let mut response = match is_ours(
        host,
        origin,
        console.address.ip(),
        &console.inbox.config.get().hosts,
    ) {
        true => next.run(request).await,
        false => (
            StatusCode::FORBIDDEN,
            "This host or origin is not the console's. Add its name to server.hosts.",
        )
            .into_response(),
    };
    for (name, value) in HEADERS {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Any port will do, since a tunnel or a container may change it.
fn is_ours(host: &str, origin: Option<&str>, listening: IpAddr, names: &[String]) -> bool {
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(host, |(name, _)| name);
    let is_known = match name.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.is_loopback() || address == listening || listening.is_unspecified(),
        Err(_) => name.eq_ignore_ascii_case("localhost"),
    };
    let is_same = |origin: &str| {
        origin
            .split_once("://")
            .is_some_and(|(_, from)| from.eq_ignore_ascii_case(host))
    };
    (is_known || names.iter().any(|known| known.eq_ignore_ascii_case(name)))
        && origin.is_none_or(is_same)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_its_own_host_and_origin_get_in() {
        let cases = [
            ("127.0.0.1:8750", None, true),
            ("LOCALHOST:9000", Some("http://localhost:9000"), true),
            ("[::1]:8750", Some("http://[::1]:8750"), true),
            ("fleet.example", Some("https://fleet.example"), true),
            ("localhost:8750", Some("http://localhost:3000"), false),
            ("localhost:8750", Some("null"), false),
            ("evil.example:8750", Some("http://evil.example:8750"), false),
            ("127.0.0.1.evil.example", None, false),
            ("192.0.2.7:8750", None, false),
            ("", None, false),
        ];
        for (host, origin, expected) in cases {
            assert_eq!(
                super::is_ours(
                    host,
                    origin,
                    [127, 0, 0, 1].into(),
                    &["fleet.example".into()]
                ),
                expected,
                "{host} {origin:?}"
            );
        }
    }
}
