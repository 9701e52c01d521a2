//! A request's body, whether it is JSON or a form with a file.

use axum::extract::{FromRequest, Multipart, Request};
use serde_json::{Value, json};

use super::say::Attachment;

/// An extractor that reads both kinds of body into the same shape.
pub struct Body {
    pub text: String,
    pub fields: Value,
    /// The uploaded file, with the name of its form field.
    pub file: Option<(String, Attachment)>,
}

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = ();

    async fn from_request(request: Request, state: &S) -> Result<Self, ()> {
        let is_multipart = request
            .headers()
            .get("content-type")
            .is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/"));
        if !is_multipart {
            let text = String::from_request(request, state).await.map_err(drop)?;
            return Ok(Self {
                fields: serde_json::from_str(&text).unwrap_or_default(),
                text,
                file: None,
            });
        }

        let mut form = Multipart::from_request(request, state).await.unwrap();
        let mut fields = json!({});
        let mut file = None;
        while let Some(field) = form.next_field().await.map_err(drop)? {
            let key = field.name().unwrap_or_default().to_owned();
            let name = field.file_name().map(String::from);
            if name.is_some() {
                let bytes = field.bytes().await.map_err(drop)?.into();
                file = Some((key, Attachment { name, bytes }));
            } else {
                let text = field.text().await.map_err(drop)?;
                fields[key] = match text.parse::<i64>() {
                    Ok(number) => number.into(),
                    Err(_) => text.into(),
                };
            }
        }
        Ok(Self {
            text: fields.to_string(),
            fields,
            file,
        })
    }
}
