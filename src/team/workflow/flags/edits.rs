//! Tells the edits of tests and of settings that can change a test's result from those that cannot.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::host::git::FileDiff;

/// Matches the first line of an import.
static IMPORT_LINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*(import|use|from \S+ import)\s|^\s*(const|let|var) \{.*\} = require\(")
        .expect("the tests compile it")
});
/// Matches a trimmed line of a manifest that only describes the package or names a dependency.
static HARMLESS_SETTING: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        // Comments and brackets.
        r"^(#( .*)?|// .*|<!--.*-->|[\[\]{}(),]*)$",
        // A version, of the package or of a dependency.
        r#"^"?[\w@/.-]+"?\s*[:=]\s*["'](workspace:)?([~^<>=v ]*\d[\w.*+<>=, -]*|\*|latest)["']$"#,
        r"^[\w-]+(\.workspace = true| = \{ *(version|workspace|path|git) = .*\})$",
        r#"^["']?[\w.-]+(\[[\w, -]+\])? ?(==|>=|<=|~=|!=|<|>) ?\d.*$"#,
        // What describes the package, and the headings of its dependencies.
        r#"(?i)^"?(version|description|authors?|license|keywords|categories)"?\s*[:=]"#,
        r#"^"?(homepage|repository|documentation|readme|rust-version|requires-python)"?\s*[:=]"#,
        r#"^"[A-Z][\w ]+ :: |^"?[\w-]*[dD]ependencies"?\s*[:=]|^\[[\w.-]*dependencies\]$"#,
        // Maven and Gradle.
        r"^</?dependenc(y|ies)>$|^<(groupId|artifactId|scope|([\w.-]+\.)?version)>[^<]*</[^<]*$",
        r"^(api|\w*[iI]mplementation|\w*[cC]ompileOnly|\w*[rR]untimeOnly)[ (]",
    ];
    Regex::new(&patterns.join("|")).expect("the tests compile it")
});

/// Whether the change to a test file does more than add to it.
pub fn changes_existing_lines(file: &FileDiff) -> bool {
    if file.is_deleted || file.is_cut || (file.is_binary && file.has_new_content) {
        return true;
    }
    file.hunks.split("\n@@").any(hunk_changes_existing_lines)
}

fn hunk_changes_existing_lines(hunk: &str) -> bool {
    let lines: Vec<_> = hunk.lines().collect();
    let added = lines.iter().filter_map(|line| line.strip_prefix('+'));
    let added: HashSet<_> = added.collect();
    let added_words: HashSet<_> = added.iter().flat_map(|line| words(line)).collect();
    let mut added_imports = added.iter().filter(|line| IMPORT_LINE.is_match(line));
    // With `as`, an old name may come to mean something else.
    let adds_alias = added_imports.any(|line| line.contains(" as "));

    for (index, line) in lines.iter().enumerate() {
        let Some(removed) = line.strip_prefix('-') else {
            continue;
        };
        let lacked_newline = lines
            .get(index + 1)
            .is_some_and(|next| next.starts_with('\\'));
        let gains_newline = lacked_newline && added.contains(removed);
        let gains_comma = added.contains(format!("{removed},").as_str());
        let gains_name = IMPORT_LINE.is_match(removed)
            && (!adds_alias || removed.contains(" as "))
            && words(removed).all(|word| added_words.contains(word));
        if !(removed.trim().is_empty() || gains_newline || gains_comma || gains_name) {
            return true;
        }
    }
    false
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| c.is_whitespace() || ",;:(){}".contains(c))
        .filter(|word| !word.is_empty())
}

/// Whether the change to a manifest may do more than set versions, dependencies and descriptions.
pub fn can_bear_on_tests(file: &FileDiff) -> bool {
    if file.is_cut || file.is_binary || file.old_path != file.path {
        return true;
    }
    let added: HashSet<_> = file.added_lines().map(str::trim).collect();
    let removed: HashSet<_> = file.removed_lines().map(str::trim).collect();
    for (lines, other_side) in [(&added, &removed), (&removed, &added)] {
        for line in lines {
            let (bare, with_other_ending) = match line.strip_suffix(',') {
                Some(bare) => (bare, bare.to_owned()),
                None => (*line, format!("{line},")),
            };
            let differs_by_comma = other_side.contains(with_other_ending.as_str());
            if !differs_by_comma && !HARMLESS_SETTING.is_match(bare) {
                return true;
            }
        }
    }
    false
}
