//! From a response's bytes to a page of text.

use encoding_rs::{Encoding, UTF_8};
use reqwest::Url;

use super::{MAX_BYTES, html};
use crate::base::text::head;

const SNIFFED: usize = 4096;
/// Characters set aside for the note that ends a page.
const NOTE: usize = 80;
const DOWNLOAD: &str = "Only text is fetched; download it in the terminal if you need it.";

pub struct Body {
    pub url: Url,
    /// In lower case.
    pub content_type: String,
    pub bytes: Vec<u8>,
}

/// Refuses what is plainly not text before it is downloaded. Vague types are judged by their bytes
/// later.
pub fn check_type(content_type: &str, compression: Option<&str>) -> Result<(), String> {
    let kind = content_type.split(';').next().unwrap_or_default().trim();
    let binary = [
        "image/",
        "audio/",
        "video/",
        "font/",
        "application/pdf",
        "application/zip",
        "application/gzip",
    ];
    if binary.iter().any(|prefix| kind.starts_with(prefix)) && !kind.ends_with("+xml") {
        return Err(format!("This is {}, not text. {DOWNLOAD}", head(kind, 60)));
    }
    match compression.filter(|name| ["gzip", "br", "deflate", "zstd"].contains(name)) {
        Some(name) => Err(format!(
            "The server insists on {name} compression. Use `curl --compressed` in the terminal."
        )),
        None => Ok(()),
    }
}

impl Body {
    /// Decodes by the byte-order mark, else by the declared charset, else as UTF-8.
    pub fn into_text(mut self) -> Result<String, String> {
        self.bytes.truncate(MAX_BYTES);
        let start = &self.bytes[..self.bytes.len().min(SNIFFED)];
        let start = String::from_utf8_lossy(start).to_lowercase();
        let looks_like_html = start.contains("<html") || start.contains("<!doctype html");
        let is_html =
            self.content_type.contains("html") || (self.content_type.is_empty() && looks_like_html);

        let encoding = charset(&self.content_type, "charset=")
            .or_else(|| charset_in_document(&start, is_html))
            .unwrap_or(UTF_8);
        let (text, ..) = encoding.decode(&self.bytes);
        if text.chars().take(SNIFFED).any(|c| c == '\0') {
            return Err(format!("This is a binary file. {DOWNLOAD}"));
        }

        if is_html {
            Ok(html::to_text(&text, &self.url))
        } else {
            Ok(text.into_owned())
        }
    }
}

/// The charset that an HTML `<meta>` tag or an XML declaration names at the `start` of a document.
fn charset_in_document(start: &str, is_html: bool) -> Option<&'static Encoding> {
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    // `output_encoding` turns that into UTF-8.
    if is_html && let Some(encoding) = charset(start, "charset=") {
        return Some(encoding.output_encoding());
    }
    if start.starts_with("<?xml") {
        return charset(start, "encoding=").map(Encoding::output_encoding);
    }
    None
}

fn charset(text: &str, key: &str) -> Option<&'static Encoding> {
    let value = text.split_once(key)?.1.trim_start_matches(['"', '\'', ' ']);
    Encoding::for_label_no_replacement(
        value
            .split(['"', '\'', ';', ' ', '>', '/'])
            .next()?
            .as_bytes(),
    )
}

pub fn page(text: &str, offset: usize, most_characters: usize) -> Result<String, String> {
    let total = text.chars().count();
    if total == 0 {
        return Ok(
            "[The page has no text. It may need JavaScript; look for an API or a plain version.]"
                .into(),
        );
    }
    if offset >= total {
        return Err(format!(
            "The page has only {total} characters. Give a smaller offset."
        ));
    }
    let rest = text.chars().skip(offset);
    if total - offset <= most_characters {
        return Ok(rest.collect());
    }
    let taken = most_characters.saturating_sub(NOTE).max(1);
    let (part, next) = (rest.take(taken).collect::<String>(), offset + taken);
    Ok(format!(
        "{part}\n[Characters {offset}-{next} of {total}. Continue with offset={next}.]"
    ))
}
