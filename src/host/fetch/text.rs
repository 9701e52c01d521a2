//! Decodes a response's body, and cuts the text into pages that fit a tool's result.

use encoding_rs::{Encoding, UTF_8};
use reqwest::Url;

use super::{MAX_BODY_BYTES, html};
use crate::base::text::truncate_end;

/// How much of a body is searched for a charset declaration and for signs of a binary file.
const MAX_SNIFFED_BYTES: usize = 4096;
/// Characters set aside for the note that ends a page.
const PAGE_NOTE_CHARS: usize = 80;
const DOWNLOAD_HINT: &str = "Only text is fetched; download it in the terminal if you need it.";

const MAX_SHOWN_TYPE_CHARS: usize = 60;
const BINARY_TYPE_PREFIXES: [&str; 7] = [
    "image/",
    "audio/",
    "video/",
    "font/",
    "application/pdf",
    "application/zip",
    "application/gzip",
];

/// A downloaded body, with the URL that the last redirect led to.
pub struct Body {
    pub url: Url,
    /// In lower case.
    pub content_type: String,
    pub bytes: Vec<u8>,
}

/// Refuses a body that is clearly not text before it is downloaded. A body of a vague type is
/// judged later, by its bytes.
pub fn check_type(content_type: &str, compression: Option<&str>) -> Result<(), String> {
    let media_type = content_type.split(';').next().unwrap_or_default().trim();
    let has_binary_prefix = BINARY_TYPE_PREFIXES
        .iter()
        .any(|prefix| media_type.starts_with(prefix));
    if has_binary_prefix && !media_type.ends_with("+xml") {
        let media_type = truncate_end(media_type, MAX_SHOWN_TYPE_CHARS);
        return Err(format!("This is {media_type}, not text. {DOWNLOAD_HINT}"));
    }
    if let Some(name @ ("gzip" | "br" | "deflate" | "zstd")) = compression {
        return Err(format!(
            "The server insists on {name} compression. Use `curl --compressed` in the terminal."
        ));
    }
    Ok(())
}

impl Body {
    /// Decodes by the byte-order mark, else by the declared charset, else as UTF-8.
    pub fn into_text(mut self) -> Result<String, String> {
        self.bytes.truncate(MAX_BODY_BYTES);
        let start = &self.bytes[..self.bytes.len().min(MAX_SNIFFED_BYTES)];
        let start = String::from_utf8_lossy(start).to_lowercase();
        let looks_like_html = start.contains("<html") || start.contains("<!doctype html");
        let is_html =
            self.content_type.contains("html") || (self.content_type.is_empty() && looks_like_html);

        let encoding = charset(&self.content_type, "charset=")
            .or_else(|| charset_in_document(&start, is_html))
            .unwrap_or(UTF_8);
        let (text, ..) = encoding.decode(&self.bytes);
        if text.chars().take(MAX_SNIFFED_BYTES).any(|c| c == '\0') {
            return Err(format!("This is a binary file. {DOWNLOAD_HINT}"));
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

/// The encoding whose label follows `key` in `text`.
fn charset(text: &str, key: &str) -> Option<&'static Encoding> {
    let (_, value) = text.split_once(key)?;
    let value = value.trim_start_matches(['"', '\'', ' ']);
    let label = value.split(['"', '\'', ';', ' ', '>', '/']).next()?;
    Encoding::for_label_no_replacement(label.as_bytes())
}

/// The part of `text` from character `offset`. If more follows, a note says how to continue.
pub fn page(text: &str, offset: usize, max_chars: usize) -> Result<String, String> {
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
    if total - offset <= max_chars {
        return Ok(rest.collect());
    }
    let taken = max_chars.saturating_sub(PAGE_NOTE_CHARS).max(1);
    let part: String = rest.take(taken).collect();
    let next = offset + taken;
    Ok(format!(
        "{part}\n[Characters {offset}-{next} of {total}. Continue with offset={next}.]"
    ))
}
