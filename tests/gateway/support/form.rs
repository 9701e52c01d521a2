//! A request's body, whether it is JSON or a form with a file.

use axum::extract::{FromRequest, Multipart, Request};
use serde_json::{Value, json};

use super::say::Attached;

pub struct Body {
    pub text: String,
    pub fields: Value,
    /// With the name of its field.
    pub file: Option<(String, Attached)>,
}

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = ();

    async fn from_request(request: Request, state: &S) -> Result<Self, ()> {
        if !request
            .headers()
            .get("content-type")
            .is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/"))
        {
            let text = String::from_request(request, state).await.map_err(drop)?;
            return Ok(Self {
                fields: serde_json::from_str(&text).unwrap_or_default(),
                text,
                file: None,
            });
        }
        let (mut form, mut fields, mut file) = (
            Multipart::from_request(request, state).await.unwrap(),
            json!({}),
            None,
        );
        while let Some(field) = form.next_field().await.map_err(drop)? {
            let key = field.name().unwrap_or_default().to_owned();
            match field.file_name().map(String::from) {
                None => {
                    let text = field.text().await.map_err(drop)?;
                    fields[key] = text
                        .parse::<i64>()
                        .map_or_else(|_| text.into(), Value::from);
                }
                name => {
                    file = Some((
                        key,
                        Attached {
                            name,
                            bytes: field.bytes().await.map_err(drop)?.into(),
                        },
                    ))
                }
            }
        }
        Ok(Self {
            text: fields.to_string(),
            fields,
            file,
        })
    }
}
