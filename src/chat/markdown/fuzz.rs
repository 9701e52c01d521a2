//! Fuzzes rendering and splitting with whatever a model may write.

use super::split::split_first_plain;
use super::*;
use crate::base::fuzz;

const EXAMPLES: [&str; 4] = [
    concat!(
        "# Plan\n\n**bold *both*** ~~gone~~ `a < b` [site](https://example.com \"t\") ",
        "![i](k) <at id=all></at> <b>\n\n---",
    ),
    concat!(
        "1. one\n   - [x] two\n\n     > 三\n     > ```rust\n     > let a = 1;\n     > ```\n",
        "2. four  \nfive",
    ),
    concat!(
        "| a | b |\n| --- | --: |\n| `x\\|y` | 😀 |\n\n[r]: https://example.com\n\n",
        "See [r] &amp; <https://example.com>.",
    ),
    "````md\n```\n**注意：**内容\n````\n\n<div>\n<at id=all>\n</div>\n\n    indented",
];
const TELEGRAM_TAGS: [&str; 7] = ["a", "b", "i", "s", "code", "pre", "blockquote"];

#[test]
fn rendering() {
    fuzz::run(&EXAMPLES, |input| {
        let source = String::from_utf8_lossy(input);
        let html = to_telegram(&source).html;
        let mut open = Vec::new();
        for after_bracket in html.split('<').skip(1) {
            let tag = after_bracket.split([' ', '>']).next().unwrap();
            if let Some(name) = tag.strip_prefix('/') {
                assert_eq!(open.pop(), Some(name));
            } else {
                assert!(TELEGRAM_TAGS.contains(&tag));
                open.push(tag);
            }
        }
        assert!(open.is_empty());
        assert!(!to_feishu(&source).content.contains("<at "));
        assert!(!defuse_tags(&source).contains("<at "));

        // These only must not panic.
        to_tree(&source);
        mentionable_text(&source);
        code_block(&source);
    });
}

#[test]
fn splitting() {
    fuzz::run(&EXAMPLES, |input| {
        let source = String::from_utf8_lossy(input);
        let max_bytes = (source.len() / 6).max(120);
        let fits = |piece: &str| piece.len() <= max_bytes;
        let letters = |text: &str| text.chars().filter(|c| c.is_alphabetic()).count();
        for is_plain in [false, true] {
            let mut rest = source.to_string();
            let mut kept_letters = 0;
            while !rest.is_empty() {
                let (piece, shorter) = if is_plain {
                    split_first_plain(&rest, fits)
                } else {
                    split_first(&rest, fits)
                };
                assert!(fits(&piece) && shorter.len() < rest.len());
                kept_letters += letters(&piece);
                rest = shorter;
            }
            assert!(kept_letters >= letters(&source));
        }
    });
}
