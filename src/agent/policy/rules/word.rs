//! A shell word with its quoting removed.

use tree_sitter::Node;

/// A longer expansion is not copied into the word, or nested ones would take quadratic memory.
const LONGEST_EXPANSION: usize = 200;
const MAX_SUBCOMMANDS: usize = 32;
/// Global options known to take no value. Any other may or may not.
const SWITCHES: [&str; 7] = [
    "--no-pager",
    "--bare",
    "-P",
    "-q",
    "--quiet",
    "--verbose",
    "--",
];

#[derive(Clone, Debug, Default)]
pub struct Word {
    /// Expansions stay as they were typed.
    pub text: String,
    /// It holds a variable, a substitution or a brace list.
    pub computed: bool,
    /// It holds an unquoted `*`, `?` or `[`.
    pub glob: bool,
}

impl Word {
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
                self.computed |= raw.contains('\\');
            }
            "string" => {
                let mut from = node.start_byte() + 1;
                for child in node
                    .named_children(&mut node.walk())
                    .filter(|child| child.kind() != "string_content")
                {
                    self.unescape(
                        source.get(from..child.start_byte()).unwrap_or_default(),
                        is_special_in_quotes,
                    );
                    self.expansion(text(child, source));
                    from = child.end_byte();
                }
                let rest = source.get(from..node.end_byte()).unwrap_or_default();
                self.unescape(rest.strip_suffix('"').unwrap_or(rest), is_special_in_quotes);
            }
            kind if !node.is_named() || matches!(kind, "word" | "number" | "variable_name") => {
                self.unescape(raw, |_| true);
                self.glob |= raw.contains(['*', '?', '[']);
                self.computed |=
                    raw.contains(['$', '`']) || (raw.contains(',') && self.text.contains('{'));
            }
            _ => self.expansion(raw),
        }
    }

    fn expansion(&mut self, raw: &str) {
        self.text += if raw.len() > LONGEST_EXPANSION {
            "$_"
        } else {
            raw
        };
        self.computed = true;
    }

    fn unescape(&mut self, raw: &str, is_escapable: fn(char) -> bool) {
        let mut chars = raw.chars().peekable();
        while let Some(c) = chars.next() {
            match chars.next_if(|next| c == '\\' && is_escapable(*next)) {
                Some('\n') => {}
                escaped => self.text.push(escaped.unwrap_or(c)),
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
pub fn read(nodes: &[Node], source: &str) -> Vec<Word> {
    let (mut words, mut end) = (Vec::<Word>::new(), 0);
    for node in nodes {
        if words.is_empty() || !matches!(source.get(end..node.start_byte()), Some("" | "\\\n")) {
            words.push(Word::default());
        }
        if let Some(word) = words.last_mut() {
            word.append(*node, source);
        }
        end = node.end_byte();
    }
    words
}

pub fn join(words: &[Word]) -> String {
    words
        .iter()
        .map(|word| word.text.as_str())
        .collect::<Vec<_>>()
        .join(" ")
}

/// Where a subcommand may start among a program's arguments: in `-C x push`, at `x` or at `push`.
pub fn subcommands(arguments: &[Word]) -> Vec<usize> {
    let (mut starts, mut may_be_value) = (Vec::new(), false);
    for (index, word) in arguments.iter().enumerate() {
        if word.text.starts_with(['-', '+']) {
            may_be_value = word.is_option()
                && !word.text.contains('=')
                && !SWITCHES.contains(&word.text.as_str());
            continue;
        }
        starts.push(index);
        if !std::mem::take(&mut may_be_value) {
            break;
        }
    }
    starts.split_off(starts.len().saturating_sub(MAX_SUBCOMMANDS))
}
