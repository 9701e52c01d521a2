//! Serves the console's HTML, styles, scripts and images, which are embedded in the binary.

use axum::http::{Uri, header};
use axum::response::IntoResponse;
use include_dir::{Dir, include_dir};

use super::ApiError;

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/console");

pub(super) async fn serve(uri: Uri) -> Result<impl IntoResponse, ApiError> {
    let name = match uri.path().trim_start_matches('/') {
        "" => "index.html",
        name => name,
    };
    let content_type = content_type(name).ok_or_else(ApiError::not_found)?;
    let file = FILES.get_file(name).ok_or_else(ApiError::not_found)?;
    Ok(([(header::CONTENT_TYPE, content_type)], file.contents()))
}

/// `None` for a kind of file that is not served.
fn content_type(name: &str) -> Option<&'static str> {
    match name.rsplit('.').next()? {
        "html" => Some("text/html; charset=utf-8"),
        "css" => Some("text/css; charset=utf-8"),
        "js" => Some("text/javascript; charset=utf-8"),
        "svg" => Some("image/svg+xml"),
        _ => None,
    }
}
