//! Masks the contact details for which a tenant's audit refuses a message.

use std::sync::LazyLock;

use regex::Regex;

static EMAIL_ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"([A-Za-z0-9])[A-Za-z0-9._%+-]*@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}")
        .expect("it is valid")
});
/// Ten to twelve digits in three groups, perhaps after a country's code. No date has that shape.
static PHONE_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let start = r"(?:\+[0-9]{1,3}[ -]?|(?-u:\b))([0-9]{3})";
    let rest = r"[0-9]?\)?[ -]?[0-9]{3,4}[ -]?[0-9]{4}(?-u:\b)";
    Regex::new(&format!("{start}{rest}")).expect("it is valid")
});

/// The mask is no asterisk, which Markdown would read as emphasis.
pub fn mask_contact_details(text: &str) -> String {
    let text = EMAIL_ADDRESS.replace_all(text, "${1}•••");
    PHONE_NUMBER.replace_all(&text, "${1}•••").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_and_numbers_are_masked_and_nothing_else() {
        let cases = [
            ("by dev.x+1@corp.example.", "by d•••."),
            ("请联系13812345678或li@qq.com", "请联系138•••或l•••"),
            ("+86 138 1234 5678, 010-12345678", "138•••, 010•••"),
            ("(415) 555-0100", "(415•••"),
        ];
        for (text, masked) in cases {
            assert_eq!(mask_contact_details(text), masked);
        }
        let harmless = "@b_coder: react@18.2.0 at 2026-12-31 10:00, in 4f2a1381234567890c, 65535";
        assert_eq!(mask_contact_details(harmless), harmless);
    }
}
