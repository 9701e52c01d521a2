//! Signing in to the console. A one-time code is exchanged for a token, and no other site's page
//! can use either.
//!
//! The token is sent in a header and not as a cookie, because a browser would also send a cookie to
//! any other port of this machine.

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

use super::{ApiError, Console, ConsoleState, JsonResult};
use crate::base::secret::Secret;
use crate::base::time::{DAY, HOUR, Timestamp};
use crate::base::{lock, random};
use crate::store::{Collection, Commit, Key};

/// What the store keys of all sessions start with.
pub const SESSION_PREFIX: &str = "console:";
/// There is one for each browser that is signed in, named by the digest of its token.
const SESSION_MARKERS: Collection<()> = Collection::new(SESSION_PREFIX);
const CODE_LIFETIME: Duration = HOUR;
const TOKEN_LIFETIME: Duration = DAY.saturating_mul(30);
const MAX_CODES: usize = 8;
const SECURITY_HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// The credentials that this gateway has given out. Codes and browsers' tokens are kept and
/// compared only as digests, so that neither the store nor the time taken gives anything away.
pub struct Auth {
    /// The unused sign-in codes, newest first.
    codes: Mutex<Vec<SignInCode>>,
    /// The command line's token. It is new at each start.
    pub(super) control_token: Secret,
    /// It is cancelled when a browser first signs in.
    pub first_visit: CancellationToken,
}

struct SignInCode {
    digest: String,
    expires: Timestamp,
}

impl Auth {
    pub fn new() -> Self {
        Self {
            codes: Mutex::default(),
            control_token: Secret::new(random_secret()),
            first_visit: CancellationToken::new(),
        }
    }

    fn issue_code(&self) -> String {
        let code = random_secret();
        let issued = SignInCode {
            digest: digest(&code),
            expires: Timestamp::now() + CODE_LIFETIME,
        };
        let mut codes = lock(&self.codes);
        codes.insert(0, issued);
        codes.truncate(MAX_CODES);
        code
    }

    /// Uses up a code. Returns whether it was valid.
    fn redeem_code(&self, code: &str, now: Timestamp) -> bool {
        let given = digest(code);
        let mut codes = lock(&self.codes);
        let Some(index) = codes.iter().position(|known| known.digest == given) else {
            return false;
        };
        let redeemed = codes.remove(index);
        now < redeemed.expires
    }
}

impl Console {
    /// The address at which a client on this machine reaches the console.
    pub(super) fn local_address(&self) -> SocketAddr {
        if self.address.ip().is_unspecified() {
            ([127, 0, 0, 1], self.address.port()).into()
        } else {
            self.address
        }
    }

    /// Makes a link that signs in once. The code is in the fragment, which a browser sends to no
    /// server and no proxy.
    pub fn sign_in_link(&self) -> String {
        let code = self.auth.issue_code();
        format!("http://{}/#code={code}", self.local_address())
    }
}

#[derive(Deserialize)]
pub(super) struct SignInRequest {
    code: String,
}

pub(super) async fn sign_in(
    State(console): ConsoleState,
    Json(request): Json<SignInRequest>,
) -> JsonResult {
    let now = Timestamp::now();
    let was_valid = console.auth.redeem_code(&request.code, now);
    if !was_valid {
        let message = "This link is used up. `botfleet console` prints a new one.";
        return Err(ApiError::new(StatusCode::UNAUTHORIZED, message));
    }

    let token = random_secret();
    let mut commit = Commit::default();
    commit.put_until(&session_key(&token), &(), now + TOKEN_LIFETIME);
    console.store().commit(commit).await?;
    console.auth.first_visit.cancel();
    Ok(Json(json!({"token": token})))
}

pub(super) async fn sign_out(State(console): ConsoleState, headers: HeaderMap) -> JsonResult {
    let mut commit = Commit::default();
    commit.delete(&session_key(bearer_token(&headers)));
    console.store().commit(commit).await?;
    Ok(Json(json!(null)))
}

/// Middleware that admits only the command line and browsers that are signed in.
pub(super) async fn require_token(
    State(console): ConsoleState,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let token = bearer_token(request.headers());
    let is_command_line = digest(token) == digest(console.auth.control_token.expose());
    let session = session_key(token);
    if !is_command_line && console.store().get(&session).await?.is_none() {
        let message = "Sign in with the link that `botfleet console` prints.";
        return Err(ApiError::new(StatusCode::UNAUTHORIZED, message));
    }
    Ok(next.run(request).await)
}

/// Middleware that refuses requests from other sites' pages, and adds the security headers.
pub(super) async fn require_same_origin(
    State(console): ConsoleState,
    request: Request,
    next: Next,
) -> Response {
    let host = header_text(request.headers(), header::HOST).unwrap_or_default();
    let origin = header_text(request.headers(), header::ORIGIN);
    let config = console.inbox.config.get();
    let is_allowed =
        is_own_host(host, console.address.ip(), &config.hosts) && is_same_origin(origin, host);

    let mut response = if is_allowed {
        next.run(request).await
    } else {
        let message = "This host or origin is not the console's. Add its name to server.hosts.";
        (StatusCode::FORBIDDEN, message).into_response()
    };
    let headers = response.headers_mut();
    for (name, value) in SECURITY_HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Any port will do, since a tunnel or a container may change it.
fn is_own_host(host: &str, listening: IpAddr, configured_names: &[String]) -> bool {
    let name = match host.rsplit_once(':') {
        Some((name, port)) if port.parse::<u16>().is_ok() => name,
        _ => host,
    };
    let is_this_machine = match name.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.is_loopback() || address == listening || listening.is_unspecified(),
        Err(_) => name.eq_ignore_ascii_case("localhost"),
    };
    is_this_machine
        || configured_names
            .iter()
            .any(|known| known.eq_ignore_ascii_case(name))
}

/// A request that names no origin counts as the same.
fn is_same_origin(origin: Option<&str>, host: &str) -> bool {
    let Some(origin) = origin else {
        return true;
    };
    match origin.split_once("://") {
        Some((_scheme, origin_host)) => origin_host.eq_ignore_ascii_case(host),
        None => false,
    }
}

/// A header that is present but is not text reads as empty.
fn header_text(headers: &HeaderMap, name: header::HeaderName) -> Option<&str> {
    let value = headers.get(name)?;
    Some(value.to_str().unwrap_or_default())
}

fn bearer_token(headers: &HeaderMap) -> &str {
    header_text(headers, header::AUTHORIZATION)
        .and_then(|value| value.strip_prefix("Bearer "))
        .unwrap_or_default()
}

fn session_key(token: &str) -> Key<()> {
    SESSION_MARKERS.key(digest(token))
}

fn random_secret() -> String {
    random::id() + &random::id()
}

fn digest(secret: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, secret.as_bytes());
    digest
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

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
        let names = ["fleet.example".into()];
        for (host, origin, expected) in cases {
            let is_allowed =
                is_own_host(host, [127, 0, 0, 1].into(), &names) && is_same_origin(origin, host);
            assert_eq!(is_allowed, expected, "{host} {origin:?}");
        }
    }
}
