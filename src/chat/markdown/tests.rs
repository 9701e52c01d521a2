//! Examples and properties of rendering and splitting.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

use super::feishu::FeishuMarkdown;
use super::split::split_first_plain;
use super::*;

fn pieces(source: &str, fits: impl Fn(&str) -> bool) -> Vec<String> {
    let mut pieces = Vec::new();
    let mut rest = source.to_owned();
    while !rest.is_empty() {
        let (piece, shorter) = split_first(&rest, &fits);
        assert!(shorter.len() < rest.len(), "no progress on {rest:?}");
        pieces.push(piece);
        rest = shorter;
    }
    pieces
}

#[test]
fn a_tag_at_the_end_of_code_is_not_completed_by_what_follows() {
    assert_eq!(to_feishu("`` `<at ``").content, "`` `<\u{200B}at ``");
}

#[test]
fn feishu_leaves_ordinary_text_alone() {
    for source in [
        "word1 the-end, snake_case a.b @b_coder 2 * 3 > 5 | R&D & co! C:\\dir",
        "-5 degrees\n\n#1 wins\n\n3.14 https://example.com/a_b?c=1&d=2",
        "## Plan\n\n**bold** *italic* ~~gone~~ `a < b` [site](https://example.com)\n\n> \
         quote\n\n---",
        "```rust\nlet all: Vec<Person> = a && b; // <atomic> &lt; **注意：**内容 ~\n\n\tdone  \
         \n```",
        "| a | b |\n| --- | --: |\n| `x\\|y` | 2 |",
    ] {
        assert_eq!(to_feishu(source).content, source);
    }
}

#[test]
fn feishu_escapes_tags_and_rewrites_what_it_cannot_show() {
    for (source, expected) in [
        (
            "<at id=all></at> &lt; \\<b>",
            "&#60;at id=all>&#60;/at> &#38;lt; &#60;b>",
        ),
        ("<details>\n**a**", "&#60;details>  \n**a**"),
        ("`<AT id=all>`", "`<\u{200B}AT id=all>`"),
        (
            "![cat](https://e.com/c.png) ![dog](dog.png)",
            "[cat](https://e.com/c.png) dog",
        ),
        (
            "\\![a](https://e.com/(b)) [x](javascript:y)",
            "&#33;[a](https://e.com/%28b%29) x",
        ),
        ("<https://e.com>", "[https://e.com](https://e.com)"),
        ("[1]: https://e.com", "&#91;1&#93;: https://e.com"),
        (
            "**注意：**内容和**“引用”**吧",
            "**注意：** 内容和 **“引用”** 吧",
        ),
        ("3~5 天 ~a~", "3&#126;5 天 &#126;a&#126;"),
        ("1\\. a\n\\# b", "1&#46; a  \n&#35; b"),
        ("~~~md\n```\n~~~", "````md\n```\n````"),
        ("- a\n  - b\n    - [x] c", "- a\n    - b\n        - ☑ c"),
        (
            "1. a\n   ```sh\n   ls\n   ```\n   b\n2. c",
            "1. a\n\n```sh\nls\n```\n\nb\n\n2. c",
        ),
        (
            "|a|b|\n|-|-|\n|c| \nd|e",
            "| a | b |\n| --- | --- |\n| c |  |\n| d | e |",
        ),
        ("|a|\n|-|\n|b|c|", "| a |\n| --- |\n| b &#124;c |"),
    ] {
        assert_eq!(to_feishu(source).content, expected, "{source:?}");
    }
}

#[test]
fn plain_messages_have_no_live_tags() {
    let defused = defuse_tags("<at user_id=\"all\"></at> <B>x</b> Vec<String> 1<2");
    assert_eq!(
        defused.replace('\u{200B}', "·"),
        "<·at user_id=\"all\"><·/at> <·B>x<·/b> Vec<String> 1<2"
    );
}

#[test]
fn telegram_gets_escaped_html_with_only_its_own_tags() {
    for (source, expected) in [
        (
            "Vec<String> if a<b & c>d, **not** &lt;",
            "Vec&lt;String&gt; if a&lt;b &amp; c&gt;d, <b>not</b> &amp;lt;",
        ),
        ("# A **b** `c`", "<b>A </b><b>b</b><b> </b><code>c</code>"),
        (
            "**注意：**内容，**重点**，3~5 ~a~ ~~b~~",
            "<b>注意：</b>内容，<b>重点</b>，3~5 ~a~ <s>b</s>",
        ),
        (
            "[`a`](https://e.com?b&c=\") [d](tg://user?id=1)",
            "<a href=\"https://e.com?b&amp;c=%22\">a</a> d",
        ),
        ("> a\n> > b", "<blockquote>a\n\nb</blockquote>"),
        (
            "```c++\"><b>\nx\n```",
            "<pre><code class=\"language-c++\">x</code></pre>",
        ),
        (
            "3. a\n   - b\n   - [ ] c\n4. d",
            "3. a\n    • b\n    ☐ c\n4. d",
        ),
    ] {
        assert_eq!(to_telegram(source).html, expected, "{source:?}");
    }
    assert_eq!(to_telegram("**修<🙂**").length, 4);
}

#[test]
fn telegram_aligns_tables_by_display_width() {
    insta::assert_snapshot!(to_telegram("|项目|n|\n|-|-:|\n|a|100|\n|🙂 **ok**|2|").html, @r"
    <pre>项目  |   n
    ------+----
    a     | 100
    🙂 ok |   2</pre>
    ");
}

#[test]
fn mentions_count_only_outside_code_quotes_and_links() {
    for (source, expected) in [
        (
            "@a_architect and **@b_coder**go",
            "@a_architect and @b_coder go",
        ),
        ("a`@x`b[@y](https://e.com/@z)c![@y](z)d", "a b c d"),
        (
            "a\n> @x\n\n```\n@y\n```\n- b\n  - c\n\n|d|e|\n|-|-|",
            "a b c d e",
        ),
        ("https://e.com/__init__/@x _@y_", "https://e.com/init/@x @y"),
        (
            "me@e.com https://e.com/~a/@b_c?d&e",
            "me@e.com https://e.com/~a/@b_c?d&e",
        ),
    ] {
        assert_eq!(
            mentionable_text(source)
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
            expected
        );
    }
}

#[test]
fn cuts_fall_in_the_best_place_and_reopen_code_blocks_and_tables() {
    for (source, limit, piece, rest) in [
        ("short", 5, "short", ""),
        (
            "one two three\n\nfour\nfive six",
            24,
            "one two three\n\n",
            "four\nfive six",
        ),
        (
            "one two three\nfour. five six",
            24,
            "one two three\n",
            "four. five six",
        ),
        (
            "one two three. four five six",
            24,
            "one two three. ",
            "four five six",
        ),
        ("修复登录超时🙂", 10, "修复登", "录超时🙂"),
        (
            "one two three `a b c d e` f",
            22,
            "one two three ",
            "`a b c d e` f",
        ),
        (
            "```rs\naaa\nbbb\nccc\n```",
            18,
            "```rs\naaa\nbbb\n```",
            "```rs\nccc\n```",
        ),
        (
            "> ~~~rs\n> aaa\n>  bbb\n> ~~~",
            21,
            "> ~~~rs\n> aaa\n> ~~~",
            "> ~~~rs\n>  bbb\n> ~~~",
        ),
        (
            "- - ```c\n    aaa\n     bbb\n    ```\n- d",
            26,
            "- - ```c\n    aaa\n    ```",
            "```c\n bbb\n```\n- d",
        ),
        (
            "|h|\n|-|\n|a|\n|b|\n|c|",
            17,
            "|h|\n|-|\n|a|\n|b|\n",
            "|h|\n|-|\n|c|",
        ),
        (
            "- aaa\n    - bbb\n    - ccc",
            20,
            "- aaa\n    - bbb\n",
            "- ccc",
        ),
    ] {
        assert_eq!(
            split_first(source, |text| text.len() <= limit),
            (piece.into(), rest.into()),
            "{source:?}"
        );
    }
}

#[test]
fn a_long_answer_arrives_whole() {
    let tables: String = (0..7)
        .map(|n| format!("| 项目 | 值 |\n|---|---|\n| w{n}x | 🙂 |\n\n"))
        .collect();
    let code: String = (7..1500)
        .map(|n| format!("if a < b && c > d {{ w{n}x(); }} // 修复登录超时\n"))
        .collect();
    let fits = |text: &str| {
        let card = to_feishu(text);
        card.tables <= 3 && card.content.len() <= 20_000
    };
    let cards: Vec<_> = pieces(&format!("{tables}```rust\n{code}```"), fits)
        .iter()
        .map(|text| to_feishu(text))
        .collect();
    assert_eq!(
        cards.iter().map(|card| card.tables).collect::<Vec<_>>(),
        [3, 3, 1, 0, 0, 0]
    );
    let text = cards
        .iter()
        .map(|card| card.content.as_str())
        .collect::<Vec<_>>()
        .join("\n");
    assert_eq!(numbered_words(&text), Vec::from_iter(0..1500));
    assert!(text.replace("```\n```rust\n", "").contains(&code));
}

#[test]
fn a_huge_text_costs_few_bounded_checks() {
    let calls = Cell::new(0);
    split_first(&"word ".repeat(200_000), |text| {
        calls.set(calls.get() + 1);
        assert!(text.len() <= 64 * 1024);
        text.len() <= 4000
    });
    assert!(calls.get() <= 24);
}

#[test]
fn huge_openings_do_not_stall_splitting() {
    let long = "x".repeat(500);
    for source in [
        format!("|{long}|\n|-|\n|a|\n|b|"),
        format!("```{long}\na\n```"),
        format!("{}\n{long}", "`".repeat(90)),
    ] {
        assert!(pieces(&source, |text| text.len() <= 100).len() <= 10);
        assert_eq!(pieces(&source, |_| false).concat(), source);
    }
}

#[test]
fn deep_nesting_does_not_grow_the_output() {
    for (open, close) in [
        ("> ", ""),
        ("- ", ""),
        ("*a **b ", " c** d*"),
        ("![", "](https://e.com)"),
    ] {
        let source = format!(
            "{}{}x{}",
            open.repeat(3000),
            "x\n".repeat(300),
            close.repeat(3000)
        );
        assert!(to_feishu(&source).content.len() < 3 * source.len());
        assert!(to_telegram(&source).html.len() < 3 * source.len());
    }
}

/// The numbers of all words such as `w12x`.
fn numbered_words(text: &str) -> Vec<usize> {
    text.split('w')
        .filter_map(|word| word.split_once('x')?.0.parse().ok())
        .collect()
}

/// Fragments of syntax in any order.
fn syntax_fragments() -> impl Strategy<Value = String> {
    const FRAGMENTS: &str = concat!(
        "\n¦\n¦\n\n¦\r¦\r\n¦ ¦ ¦    ¦\t¦a¦修¦：¦🙂¦\u{3000}¦\u{FDD0}¦",
        "*¦**¦_¦~¦~~¦`¦``¦```¦~~~¦\\¦!¦[¦]¦(¦)¦:¦|¦",
        "> ¦- ¦1. ¦# ¦---¦=¦[x] ¦<¦>¦&¦&#60;¦\"¦<at id=all>¦<font>¦</b>¦<!--¦",
        "<https://e.com>¦](https://e.com)¦](b)¦![¦",
        "\n|a|b|\n|-|-|\n¦\n-|-\n¦`<font>`",
    );
    let fragment = prop::sample::select(FRAGMENTS.split('¦').collect::<Vec<_>>());
    prop::collection::vec(fragment, 0..40).prop_map(|fragments| fragments.concat())
}

/// Well-formed blocks, some nested, whose words are numbered in order.
fn answers() -> impl Strategy<Value = (String, usize)> {
    let shape = prop::sample::select(vec![
        ("", "W **W** `W W` [W](https://e.com) 修复。", ""),
        ("", "W <b> W\n", ""),
        ("", "- W\n    - W\n", ""),
        ("```rust\n", "  W < W;\n", "```"),
        ("|h|h|\n|-|-|\n", "| W | W |\n", ""),
    ]);
    let margins = prop::sample::select(vec![
        ("", ""),
        ("> ", "> "),
        ("1. - ", "     "),
        ("> - ", ">   "),
    ]);
    prop::collection::vec((shape, margins, 1..12usize), 1..6).prop_map(|blocks| {
        let mut template = String::new();
        for ((head, body, tail), (first, margin), count) in blocks {
            let block = format!("{head}{}{tail}", body.repeat(count))
                .trim_end()
                .replace('\n', &format!("\n{margin}"));
            template += &format!("# W\n\n{first}{block}\n\n");
        }
        let numbered = template
            .split_inclusive('W')
            .enumerate()
            .map(|(n, part)| part.replace('W', &format!("w{n}x")));
        (numbered.collect(), template.matches('W').count())
    })
}

/// The numbered words that are in code blocks.
fn words_in_code(source: &str) -> Vec<usize> {
    let html = to_telegram(source).html;
    html.split("language-rust")
        .skip(1)
        .flat_map(|code| numbered_words(code.split("</code>").next().unwrap()))
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn telegram_tags_are_known_and_legally_nested(source in syntax_fragments()) {
        let html = to_telegram(&source).html;
        let mut open = Vec::new();
        for tag in html.split('<').skip(1).map(|tag| tag.split([' ', '>']).next().unwrap()) {
            if let Some(name) = tag.strip_prefix('/') {
                prop_assert_eq!(open.pop(), Some(name));
                continue;
            }
            let parents: &[&str] = match tag {
                "blockquote" => &[],
                "pre" | "a" => &["blockquote"],
                "code" => &["blockquote", "pre"],
                "b" | "i" | "s" => &["blockquote", "a", "b", "i"],
                _ => panic!("unknown tag in {html}"),
            };
            let is_legal = open.iter().all(|parent| parents.contains(parent) && *parent != tag);
            prop_assert!(is_legal, "{html}");
            open.push(tag);
        }
        prop_assert!(open.is_empty());
    }

    #[test]
    fn feishu_has_no_live_tag_or_image(source in syntax_fragments()) {
        let FeishuMarkdown { content, tables } = to_feishu(&source);
        prop_assert!(!content.contains("<at "));
        let mut found_tables = 0;
        let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
        for event in Parser::new_ext(&content, options) {
            match event {
                Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }) => {
                    panic!("live: {content:?}");
                }
                Event::Start(Tag::Link { dest_url, .. }) => {
                    prop_assert!(dest_url.starts_with("https://"));
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)) => {
                    panic!("stray indent: {content:?}");
                }
                Event::Start(Tag::Table(_)) => found_tables += 1,
                _ => {}
            }
        }
        prop_assert_eq!(found_tables, tables, "{:?}", content);
    }

    #[test]
    fn splitting_keeps_every_word_in_order((source, words) in answers(), limit in 80..300usize) {
        let fits = |text: &str| to_telegram(text).length <= limit;
        let pieces = pieces(&source, fits);
        prop_assert!(pieces.iter().all(|piece| fits(piece)));
        let shown: Vec<_> = pieces
            .iter()
            .flat_map(|piece| numbered_words(&to_feishu(piece).content))
            .collect();
        prop_assert_eq!(shown, Vec::from_iter(0..words), "{:?}", pieces);
        let in_code: Vec<_> = pieces.iter().flat_map(|piece| words_in_code(piece)).collect();
        prop_assert_eq!(in_code, words_in_code(&source), "{:?}", pieces);
    }

    #[test]
    fn any_text_splits_at_any_limit(source in syntax_fragments(), limit in 0..60usize) {
        let fits = |text: &str| text.len() <= limit;
        prop_assert!(!mentionable_text(&source).contains('\u{FDD0}'), "a separator leaked");
        for piece in pieces(&source, fits) {
            prop_assert!(fits(&piece) || piece.chars().count() == 1);
        }
        let (piece, rest) = split_first_plain(&source, fits);
        prop_assert!(fits(&piece) || piece.chars().count() == 1);
        prop_assert_eq!(piece + &rest, source);
    }
}
