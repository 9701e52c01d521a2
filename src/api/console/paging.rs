//! Searching a list, and cutting it into pages.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// What a list is asked for.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct PageQuery {
    search: String,
    /// The first is 0.
    page: usize,
}

impl PageQuery {
    pub fn for_page(&self, page: usize) -> Self {
        Self {
            page,
            ..self.clone()
        }
    }

    /// Whether `text` has every word that is searched for, in any case.
    pub fn matches(&self, text: &str) -> bool {
        let mut words = self.search.split_whitespace().peekable();
        if words.peek().is_none() {
            return true;
        }
        let text = text.to_lowercase();
        words.all(|word| text.contains(&word.to_lowercase()))
    }

    /// The positions that the page holds. Past the end of the list, it is the last page.
    pub fn range(&self, total: usize, size: usize) -> Range<usize> {
        let last_page = total.saturating_sub(1) / size;
        let start = self.page.min(last_page) * size;
        start..total.min(start + size)
    }
}

pub fn page_json(items: impl Serialize, range: &Range<usize>, total: usize, size: usize) -> Value {
    json!({"items": items, "page": range.start / size, "size": size, "total": total})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_always_within_its_list() {
        let cases = [
            (0, 0, 0..0),
            (0, 60, 0..20),
            (2, 60, 40..60),
            (2, 41, 40..41),
            (usize::MAX, 40, 20..40),
        ];
        for (page, total, expected) in cases {
            let query = PageQuery::default().for_page(page);
            assert_eq!(query.range(total, 20), expected);
        }
    }

    #[test]
    fn every_word_must_occur_in_any_order_and_case() {
        let query = PageQuery {
            search: " 超时 LOGIN".into(),
            page: 0,
        };
        assert!(query.matches("Login 页面超时"));
        assert!(!query.matches("login"));
    }
}
