//! From a response's bytes to a page of text.

use encoding_rs::{Encoding, GB18030, UTF_8, WINDOWS_1252};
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
    pub fn into_text(mut self) -> Result<String, String> {
        self.bytes.truncate(MAX_BYTES);
        let start =
            String::from_utf8_lossy(&self.bytes[..self.bytes.len().min(SNIFFED)]).to_lowercase();
        let is_html = self.content_type.contains("html")
            || (self.content_type.is_empty()
                && (start.contains("<html") || start.contains("<!doctype html")));
        let declared = charset(&self.content_type, "charset=")
            .or_else(|| {
                charset(&start, "charset=")
                    .filter(|_| is_html)
                    .map(Encoding::output_encoding)
            })
            .or_else(|| {
                charset(&start, "encoding=")
                    .filter(|_| start.starts_with("<?xml"))
                    .map(Encoding::output_encoding)
            });
        let (text, ..) = declared
            .unwrap_or_else(|| guess(&self.bytes))
            .decode(&self.bytes);
        if text.chars().take(SNIFFED).any(|c| c == '\0') {
            return Err(format!("This is a binary file. {DOWNLOAD}"));
        }
        Ok(if is_html {
            html::to_text(&text, &self.url)
        } else {
            text.into_owned()
        })
    }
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

/// The first likely encoding that fits, forgiving a stray byte or a cut end.
fn guess(bytes: &[u8]) -> &'static Encoding {
    let fits = |encoding: &&'static Encoding| {
        let text = encoding.decode_without_bom_handling(bytes).0;
        text.matches('\u{fffd}').count() * 20 <= text.chars().filter(|c| !c.is_ascii()).count()
    };
    let is_cut_utf8 = str::from_utf8(bytes)
        .is_err_and(|error| error.error_len().is_none() && bytes.len() == MAX_BYTES);
    if is_cut_utf8 {
        UTF_8
    } else {
        [UTF_8, GB18030]
            .into_iter()
            .find(fits)
            .unwrap_or(WINDOWS_1252)
    }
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
