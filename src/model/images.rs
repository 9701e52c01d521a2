//! The images of a request, read from their files within bounds.

use std::collections::HashMap;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tokio::io::AsyncReadExt;

use super::{Image, Message};
use crate::config::{Api, Model};

const LARGEST: u64 = 5 << 20;
const LARGEST_SUM: u64 = 16 << 20;
const TYPES: [&str; 4] = ["image/jpeg", "image/png", "image/gif", "image/webp"];
const MISSING: &str = "its file is missing";

pub struct Picture<'a> {
    pub media_type: &'a str,
    pub base64: &'a str,
}

impl Picture<'_> {
    pub fn url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

/// Each file in base64, or the reason why it is not shown.
#[derive(Default)]
pub struct Pictures<'a>(HashMap<&'a Path, Result<String, &'static str>>);

impl<'a> Pictures<'a> {
    pub async fn read(model: &Model, messages: &'a [Message]) -> Self {
        let (mut pictures, mut room) = (Self::default(), LARGEST_SUM);
        // When not all fit, the newest matter most.
        for message in messages.iter().rev() {
            let Message::User { images, .. } = message else {
                continue;
            };
            for image in images {
                if !pictures.0.contains_key(image.file.as_path()) {
                    pictures
                        .0
                        .insert(&image.file, encode(model, image, &mut room).await);
                }
            }
        }
        pictures
    }

    /// The error is a line that tells the model what it is missing.
    pub fn get(&'a self, image: &'a Image) -> Result<Picture<'a>, String> {
        match self.0.get(image.file.as_path()).unwrap_or(&Err(MISSING)) {
            Ok(base64) => Ok(Picture {
                media_type: &image.media_type,
                base64,
            }),
            Err(reason) => {
                let name = image.file.file_name().unwrap_or_default().display();
                Err(format!("[The image {name} is not shown: {reason}.]"))
            }
        }
    }
}

async fn encode(model: &Model, image: &Image, room: &mut u64) -> Result<String, &'static str> {
    if model.images == Some(false) {
        return Err("this model cannot see images");
    }
    if !TYPES.contains(&image.media_type.as_str()) {
        return Err("it is not a JPEG, PNG, GIF or WebP");
    }
    // Opening a pipe would wait for ever.
    let metadata = tokio::fs::metadata(&image.file)
        .await
        .ok()
        .filter(|it| it.is_file() && it.len() > 0);
    let size = metadata.ok_or(MISSING)?.len();
    // Anthropic measures the encoded form.
    if size
        > if model.api == Api::Anthropic {
            LARGEST / 4 * 3
        } else {
            LARGEST
        }
    {
        return Err("it is too large");
    }
    *room = room
        .checked_sub(size)
        .ok_or("other images fill the request")?;
    let (file, mut bytes) = (
        tokio::fs::File::open(&image.file)
            .await
            .map_err(|_| MISSING)?,
        Vec::new(),
    );
    file.take(size)
        .read_to_end(&mut bytes)
        .await
        .map_err(|_| MISSING)?;
    Ok(STANDARD.encode(bytes))
}
