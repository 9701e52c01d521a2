//! Reads the images of a request from their files, within size limits.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tokio::io::AsyncReadExt;

use super::{Image, Message};
use crate::config::{Api, Model};

const MAX_IMAGE_BYTES: u64 = 5 << 20;
const MAX_TOTAL_BYTES: u64 = 16 << 20;
const MEDIA_TYPES: [&str; 4] = ["image/jpeg", "image/png", "image/gif", "image/webp"];
const MISSING: &str = "its file is missing";

/// An image as it goes into a request.
pub struct EncodedImage<'a> {
    pub media_type: &'a str,
    pub base64: &'a str,
}

impl EncodedImage<'_> {
    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

/// Each file in base64, or the reason why it is not shown.
#[derive(Default)]
pub struct EncodedImages<'a>(HashMap<&'a Path, Result<String, &'static str>>);

impl<'a> EncodedImages<'a> {
    pub async fn read(model: &Model, messages: &'a [Message]) -> Self {
        let mut files = HashMap::new();
        let mut remaining_bytes = MAX_TOTAL_BYTES;
        // When not all fit, the newest matter most.
        for message in messages.iter().rev() {
            let Message::User { images, .. } = message else {
                continue;
            };
            for image in images {
                if let Entry::Vacant(entry) = files.entry(image.file.as_path()) {
                    entry.insert(encode(model, image, &mut remaining_bytes).await);
                }
            }
        }
        Self(files)
    }

    /// The error is a line that tells the model what it is missing.
    pub fn get(&'a self, image: &'a Image) -> Result<EncodedImage<'a>, String> {
        match self.0.get(image.file.as_path()).unwrap_or(&Err(MISSING)) {
            Ok(base64) => Ok(EncodedImage {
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

async fn encode(
    model: &Model,
    image: &Image,
    remaining_bytes: &mut u64,
) -> Result<String, &'static str> {
    if model.images == Some(false) {
        return Err("this model cannot see images");
    }
    if !MEDIA_TYPES.contains(&image.media_type.as_str()) {
        return Err("it is not a JPEG, PNG, GIF or WebP");
    }

    let metadata = tokio::fs::metadata(&image.file)
        .await
        .map_err(|_| MISSING)?;
    let size = metadata.len();
    // Opening a pipe would wait for ever.
    if !metadata.is_file() || size == 0 {
        return Err(MISSING);
    }
    let max_bytes = match model.api {
        // Anthropic measures the encoded form.
        Api::Anthropic => MAX_IMAGE_BYTES / 4 * 3,
        _ => MAX_IMAGE_BYTES,
    };
    if size > max_bytes {
        return Err("it is too large");
    }
    *remaining_bytes = remaining_bytes
        .checked_sub(size)
        .ok_or("other images fill the request")?;

    let file = tokio::fs::File::open(&image.file)
        .await
        .map_err(|_| MISSING)?;
    let mut bytes = Vec::new();
    file.take(size)
        .read_to_end(&mut bytes)
        .await
        .map_err(|_| MISSING)?;
    Ok(STANDARD.encode(bytes))
}
