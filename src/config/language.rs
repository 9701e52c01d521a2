//! The language in which the gateway speaks.

use super::Env;

/// The variables that name the locale, in the order in which they count.
pub(super) const LOCALE_VARIABLES: [&str; 3] = ["LC_ALL", "LC_MESSAGES", "LANG"];

/// A language in which the built-in cards and profiles exist.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    English,
    Chinese,
}

impl Language {
    pub fn code(self) -> &'static str {
        match self {
            Self::English => "en",
            Self::Chinese => "zh",
        }
    }

    pub fn from_locale(env: &Env) -> Self {
        env.first_set(&LOCALE_VARIABLES)
            .and_then(Self::parse)
            .unwrap_or(Self::English)
    }

    /// Reads `zh`, `zh-CN` or `zh_CN.UTF-8` alike.
    pub fn parse(tag: &str) -> Option<Self> {
        let code = tag.split(['-', '_', '.']).next()?;
        [Self::English, Self::Chinese]
            .into_iter()
            .find(|language| language.code().eq_ignore_ascii_case(code))
    }
}
