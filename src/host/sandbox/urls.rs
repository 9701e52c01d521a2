//! Finds the addresses in a text, and takes the logins out of them.

use std::sync::LazyLock;

use regex::Regex;

static USERINFO: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(^|://)[^/ \t\n"',]+@"#).expect("it is valid"));
static URL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"https?://[^ \t\r\n"',|]+"#).expect("it is valid"));

/// Takes `user:password@` out of every address. `ssh://git@` is no secret, and stays.
pub fn strip_userinfo(text: &str) -> String {
    let strip = |found: &regex::Captures| {
        if found[0].ends_with("://git@") {
            found[0].to_owned()
        } else {
            found[1].to_owned()
        }
    };
    USERINFO.replace_all(text, strip).into()
}

pub fn urls_in(text: &str) -> Vec<String> {
    URL.find_iter(text)
        .map(|url| url.as_str().to_owned())
        .collect()
}
