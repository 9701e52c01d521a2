//! Reads shell words from the syntax tree, and removes their quoting.

use tree_sitter::Node;

/// A longer expansion is not copied into the word, or nested ones would take quadratic memory.
const MAX_EXPANSION_BYTES: usize = 200;
const MAX_SUBCOMMANDS: usize = 32;
/// Global options that are known to take no value. Any other may or may not take one.
const OPTIONS_WITHOUT_VALUE: [&str; 7] = [
    "--no-pager",
    "--bare",
    "-P",
    "-q",
    "--quiet",
    "--verbose",
    "--",
];

/// A shell word with its quoting removed.
#[derive(Clone, Debug, Default)]
pub struct ShellWord {
    /// Expansions stay as they were typed.
    pub text: String,
    /// Whether it has a variable, a substitution or a brace list.
    pub is_computed: bool,
    /// Whether it has an unquoted `*`, `?` or `[`.
    pub has_glob: bool,
}

impl ShellWord {
    pub fn literal(text: &str) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// The name of the program that this word runs: `/usr/bin/git` is `git`, and `vercel@latest` is
    /// `vercel`.
    pub fn program(&self) -> &str {
        let name = self.text.rsplit('/').next().unwrap_or_default();
        name.split_once('@').map_or(name, |(name, _)| name)
    }

    pub fn is_option(&self) -> bool {
        self.text.starts_with('-')
    }

    /// Adds the text of `node` to the end of this word.
    pub fn append(&mut self, node: Node, source: &str) {
        let raw = text(node, source);
        match node.kind() {
            "command_name" | "concatenation" | "variable_assignment" | "translated_string" => {
                for child in node
                    .children(&mut node.walk())
                    .filter(|child| child.kind() != "$")
                {
                    self.append(child, source);
                }
            }
            "raw_string" => self.text += raw.trim_matches('\''),
            "ansi_c_string" => {
                self.text += &raw
                    .trim_start_matches('$')
                    .trim_matches('\'')
                    .replace("\\n", "\n");
                self.is_computed |= raw.contains('\\');
            }
            "string" => self.append_double_quoted(node, source),
            kind if !node.is_named() || matches!(kind, "word" | "number" | "variable_name") => {
                self.append_unescaped(raw, |_| true);
                self.has_glob |= raw.contains(['*', '?', '[']);
                self.is_computed |=
                    raw.contains(['$', '`']) || (raw.contains(',') && self.text.contains('{'));
            }
            _ => self.append_expansion(raw),
        }
    }

    fn append_double_quoted(&mut self, node: Node, source: &str) {
        let mut position = node.start_byte() + 1;
        for child in node.named_children(&mut node.walk()) {
            if child.kind() == "string_content" {
                continue;
            }
            let before = source.get(position..child.start_byte()).unwrap_or_default();
            self.append_unescaped(before, is_special_in_quotes);
            self.append_expansion(text(child, source));
            position = child.end_byte();
        }

        let rest = source.get(position..node.end_byte()).unwrap_or_default();
        self.append_unescaped(rest.strip_suffix('"').unwrap_or(rest), is_special_in_quotes);
    }

    fn append_expansion(&mut self, raw: &str) {
        self.text += if raw.len() > MAX_EXPANSION_BYTES {
            "$_"
        } else {
            raw
        };
        self.is_computed = true;
    }

    fn append_unescaped(&mut self, raw: &str, is_escapable: fn(char) -> bool) {
        let mut chars = raw.chars().peekable();
        while let Some(c) = chars.next() {
            match chars.next_if(|next| c == '\\' && is_escapable(*next)) {
                // A line continuation.
                Some('\n') => {}
                Some(escaped) => self.text.push(escaped),
                None => self.text.push(c),
            }
        }
    }
}

fn is_special_in_quotes(c: char) -> bool {
    matches!(c, '"' | '\\' | '$' | '`' | '\n')
}

pub fn text<'a>(node: Node, source: &'a str) -> &'a str {
    source.get(node.byte_range()).unwrap_or_default()
}

/// The words of `nodes`. The grammar splits a word at a line continuation, where the shell does
/// not.
pub fn read(nodes: &[Node], source: &str) -> Vec<ShellWord> {
    let mut words: Vec<ShellWord> = Vec::new();
    let mut end = 0;
    for node in nodes {
        let gap = source.get(end..node.start_byte());
        let continues_word = matches!(gap, Some("" | "\\\n"));
        if words.is_empty() || !continues_word {
            words.push(ShellWord::default());
        }
        if let Some(word) = words.last_mut() {
            word.append(*node, source);
        }
        end = node.end_byte();
    }
    words
}

pub fn join(words: &[ShellWord]) -> String {
    words
        .iter()
        .map(|word| word.text.as_str())
        .collect::<Vec<_>>()
        .join(" ")
}

/// Where a subcommand may start among a program's arguments: in `-C x push`, at `x` or at `push`.
pub fn subcommand_positions(arguments: &[ShellWord]) -> Vec<usize> {
    let mut starts = Vec::new();
    let mut may_be_value = false;
    for (index, word) in arguments.iter().enumerate() {
        if word.text.starts_with(['-', '+']) {
            may_be_value = word.is_option()
                && !word.text.contains('=')
                && !OPTIONS_WITHOUT_VALUE.contains(&word.text.as_str());
            continue;
        }
        starts.push(index);
        if !may_be_value {
            break;
        }
        may_be_value = false;
    }
    starts.split_off(starts.len().saturating_sub(MAX_SUBCOMMANDS))
}
