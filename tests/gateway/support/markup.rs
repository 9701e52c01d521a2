//! The bits of HTML that both platforms read.

/// Decodes numeric entities and the four named ones. Any other `&` stays.
pub fn unescape(text: &str) -> String {
    let mut parts = text.split('&');
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (character, rest) = part
            .split_once(';')
            .and_then(|(name, rest)| Some((entity(name)?, rest)))
            .unwrap_or(('&', part));
        plain.push(character);
        plain.push_str(rest);
    }
    plain
}

fn entity(name: &str) -> Option<char> {
    match name {
        "lt" => Some('<'),
        "gt" => Some('>'),
        "amp" => Some('&'),
        "quot" => Some('"'),
        _ => char::from_u32(match name.strip_prefix("#x") {
            Some(hex) => u32::from_str_radix(hex, 16).ok()?,
            None => name.strip_prefix('#')?.parse().ok()?,
        }),
    }
}

/// The ids in every `<at …>` tag.
pub fn at_targets(text: &str) -> Vec<String> {
    let tags = text
        .split('<')
        .skip(1)
        .filter_map(|rest| Some(rest.split_once('>')?.0));
    tags.filter(|tag| tag.to_lowercase().starts_with("at "))
        .filter_map(|tag| tag.split_once('='))
        .flat_map(|(_, ids)| ids.trim_matches(['"', '\'', ' ']).split(','))
        .map(str::to_owned)
        .collect()
}

pub fn without_tags(html: &str) -> String {
    let mut parts = html.split('<');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        text += part.split_once('>').map_or(part, |(_, rest)| rest);
    }
    text
}
