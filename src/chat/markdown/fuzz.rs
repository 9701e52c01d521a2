//! Whatever a model may write.

use super::split::take_plain;
use super::*;
use crate::base::fuzz;

const EXAMPLES: [&str; 4] = [
    "# Plan\n\n**bold *both*** ~~gone~~ `a < b` [site](https://example.com \"t\") ![i](k) <at id=all></at> <b>\n\n---",
    "1. one\n   - [x] two\n\n     > 三\n     > ```rust\n     > let a = 1;\n     > ```\n2. four  \nfive",
    "| a | b |\n| --- | --: |\n| `x\\|y` | 😀 |\n\n[r]: https://example.com\n\nSee [r] &amp; <https://example.com>.",
    "````md\n```\n**注意：**内容\n````\n\n<div>\n<at id=all>\n</div>\n\n    indented",
];

#[test]
fn rendering() {
    fuzz::run(&EXAMPLES, |input| {
        let source = String::from_utf8_lossy(input);
        let mut open = Vec::new();
        let html = to_telegram(&source).html;
        for tag in html
            .split('<')
            .skip(1)
            .filter_map(|tag| tag.split([' ', '>']).next())
        {
            match tag.strip_prefix('/') {
                Some(name) => assert_eq!(open.pop(), Some(name)),
                None => open.push(
                    ["a", "b", "i", "s", "code", "pre", "blockquote"]
                        .into_iter()
                        .find(|it| *it == tag)
                        .unwrap(),
                ),
            }
        }
        assert!(open.is_empty() && !to_feishu(&source).content.contains("<at "));
        assert!(!defuse_tags(&source).contains("<at "));
        drop((to_tree(&source), prose(&source), as_code(&source)));
    });
}

#[test]
fn splitting() {
    fuzz::run(&EXAMPLES, |input| {
        let source = String::from_utf8_lossy(input);
        let most = (source.len() / 6).max(120);
        let letters = |text: &str| text.chars().filter(|it| it.is_alphabetic()).count();
        for is_plain in [false, true] {
            let (mut rest, mut kept) = (source.to_string(), 0);
            while !rest.is_empty() {
                let fits = |piece: &str| piece.len() <= most;
                let (piece, shorter) = if is_plain {
                    take_plain(&rest, fits)
                } else {
                    take(&rest, fits)
                };
                assert!(piece.len() <= most && shorter.len() < rest.len());
                (rest, kept) = (shorter, kept + letters(&piece));
            }
            assert!(kept >= letters(&source));
        }
    });
}
