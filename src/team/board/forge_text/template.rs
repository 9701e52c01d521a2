//! Puts the gateway's sections into a repository's template for pull requests. Each stands between
//! markers, so that a revision can replace it.

use crate::host::forge::posted::marker;

/// Where forges look for the template, in lower case.
const TEMPLATE_PATHS: [&str; 6] = [
    ".github/pull_request_template.md",
    ".gitea/pull_request_template.md",
    ".forgejo/pull_request_template.md",
    ".gitlab/merge_request_templates/default.md",
    "pull_request_template.md",
    "docs/pull_request_template.md",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Topic {
    Order,
    Design,
    Findings,
    Proof,
}

pub struct Section {
    pub topic: Topic,
    /// For when the template has none that fits.
    pub heading: String,
    pub text: String,
}

impl Topic {
    pub fn name(self) -> &'static str {
        match self {
            Self::Order => "order",
            Self::Design => "design",
            Self::Findings => "findings",
            Self::Proof => "proof",
        }
    }

    /// What a template's heading asks for. "What was tested" is about the proof.
    fn of_heading(heading: &str) -> Option<Self> {
        let signs = [
            (Self::Proof, "test verif valid 测试 验证 自测"),
            (
                Self::Design,
                "why motivation approach design rationale 原因 动机 方案 设计",
            ),
            (
                Self::Order,
                "summary descri what overview 描述 说明 概述 摘要 内容",
            ),
        ];
        let heading = heading.to_lowercase();
        let has_sign = |words: &str| words.split(' ').any(|word| heading.contains(word));
        let found = signs.into_iter().find(|(_, words)| has_sign(words));
        found.map(|(topic, _)| topic)
    }

    fn markers(self) -> (String, String) {
        let name = self.name();
        (marker(name), marker(&format!("{name}-end")))
    }
}

impl Section {
    fn between_markers(&self, has_heading: bool) -> String {
        let (start, end) = self.topic.markers();
        let heading = if has_heading && !self.text.is_empty() {
            format!("## {}\n\n", self.heading)
        } else {
            String::new()
        };
        format!("{start}\n{heading}{}\n\n{end}", self.text)
    }
}

/// The template among a commit's `files`.
pub fn find(files: &[String]) -> Option<&String> {
    let mut paths = TEMPLATE_PATHS.iter();
    paths.find_map(|path| files.iter().find(|file| file.eq_ignore_ascii_case(path)))
}

/// Each section goes under the first heading that asks for it. Of the others, the order goes first
/// and the rest last.
pub fn fill(template: &str, sections: &[Section]) -> String {
    let mut unplaced: Vec<_> = sections.iter().collect();
    let mut body = String::new();
    let mut is_in_comment = false;
    for line in template.trim_start_matches('\u{FEFF}').lines() {
        body += &format!("{line}\n");
        if let Some(last_opening) = line.rfind("<!--") {
            is_in_comment = !line[last_opening..].contains("-->");
        } else if line.contains("-->") {
            is_in_comment = false;
        }
        let is_heading = line.starts_with('#') && !is_in_comment;
        let topic = Topic::of_heading(line).filter(|_| is_heading);
        if let Some(index) = unplaced.iter().position(|it| Some(it.topic) == topic) {
            body += &format!("\n{}\n\n", unplaced.remove(index).between_markers(false));
        }
    }

    for section in unplaced {
        let text = section.between_markers(true);
        body = match section.topic {
            Topic::Order => format!("{text}\n\n{body}"),
            _ => format!("{}\n\n{text}", body.trim_end()),
        };
    }
    body
}

/// A section that a person has removed with its markers stays away.
pub fn update(body: &str, sections: &[Section]) -> String {
    let mut body = body.to_owned();
    for section in sections {
        let (start, end) = section.topic.markers();
        if let Some((before, rest)) = body.split_once(&start)
            && let Some((old, after)) = rest.split_once(&end)
        {
            let old = old.trim();
            let has_heading = old.is_empty() || old.starts_with(&format!("## {}", section.heading));
            body = format!("{before}{}{after}", section.between_markers(has_heading));
        }
    }
    body
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sections(proof: &str) -> [Section; 3] {
        [
            (Topic::Order, "o"),
            (Topic::Findings, ""),
            (Topic::Proof, proof),
        ]
        .map(|(topic, text)| Section {
            topic,
            heading: topic.name().to_uppercase(),
            text: text.into(),
        })
    }

    /// The lines that a page shows.
    fn shown(body: &str) -> String {
        let lines = body.lines().filter(|line| !line.is_empty());
        let lines: Vec<_> = lines.filter(|line| !line.starts_with("<!-- bot")).collect();
        lines.join("|")
    }

    #[test]
    fn sections_go_under_the_headings_that_ask_for_them() {
        for (template, expected) in [
            ("", "## ORDER|o|## PROOF|p"),
            (
                "## What was tested\r\n- [ ] a\r\n# 描述",
                "## What was tested|p|- [ ] a|# 描述|o",
            ),
            (
                "<!--\n# Tests\n-->\n- [ ] a",
                "## ORDER|o|<!--|# Tests|-->|- [ ] a|## PROOF|p",
            ),
        ] {
            assert_eq!(shown(&fill(template, &sections("p"))), expected);
        }
    }

    #[test]
    fn a_revision_keeps_what_people_have_edited() {
        let body = fill("## Tests\n- [ ] a", &sections("old")).replace("[ ]", "[x]");
        let updated = update(&body.replace('\n', "\r\n"), &sections("new"));
        assert_eq!(shown(&updated), "## ORDER|o|## Tests|new|- [x] a");
    }
}
