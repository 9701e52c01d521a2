//! A command line, taken apart into the simple commands that it may run.

use std::collections::HashMap;

use tree_sitter::{Node, Parser};

use super::word::{self, Word};
use super::wrappers::{self, Inner};

/// Wrappers and `sh -c` strings inside one another.
const DEEPEST: usize = 8;
/// All the text parsed for one line, since nested strings are parsed again.
const MAX_PARSED_BYTES: usize = 256 * 1024;
/// The grammar takes quadratic time on a broken pipeline.
const MAX_PIPES: usize = 2000;

/// One simple command.
#[derive(Debug, Default)]
pub struct Part {
    pub assignments: Vec<Word>,
    /// Empty for a bare assignment.
    pub words: Vec<Word>,
    /// It runs exactly as it reads: no variable, substitution, redirection or parse error.
    pub plain: bool,
}

#[derive(Debug)]
pub enum Step {
    Run(Part),
    /// The target of an output redirection.
    Write(Word),
}

#[derive(Debug, Default)]
pub struct Script {
    /// In reading order. A wrapper and what it wraps are a step each.
    pub steps: Vec<Step>,
    /// It has more than commands joined by `;`, `|`, `&&` and `||`.
    pub elaborate: bool,
    /// It may run something that is not among the steps.
    pub murky: bool,
    /// It is too deep or too long to follow.
    pub abandoned: bool,
    parsed_bytes: usize,
}

impl Script {
    pub fn parse(line: &str) -> Self {
        let mut script = Self::default();
        script.read(line, true, 0);
        script
    }

    fn read(&mut self, source: &str, plain: bool, depth: usize) {
        self.parsed_bytes += source.len();
        let mut parser = Parser::new();
        let ready = self.parsed_bytes <= MAX_PARSED_BYTES
            && source.matches('|').count() <= MAX_PIPES
            && parser
                .set_language(&tree_sitter_bash::LANGUAGE.into())
                .is_ok();
        // The grammar's scanner calls C's `isdigit` on any code point, and can crash the process on
        // `{🙂`. So it gets ASCII of the same length, and words are read from the original.
        let ascii: Vec<u8> = source
            .bytes()
            .map(|byte| if byte.is_ascii() { byte } else { b'_' })
            .collect();
        let Some(tree) = ready.then(|| parser.parse(&ascii, None)).flatten() else {
            self.abandoned = true;
            return;
        };
        // The grammar takes these characters for spaces, and the shell does not.
        let broken = tree.root_node().has_error() || source.contains(['\r', '\x0b', '\x0c', '\0']);
        self.murky |= broken;

        // The grammar hangs a redirection on the whole list or pipeline that it ends.
        let mut redirects: HashMap<usize, Vec<Node>> = HashMap::new();
        // A stack of our own, because the tree can be thousands of nodes deep.
        let mut stack = vec![(tree.root_node(), plain && !broken)];
        while let Some((node, mut plain)) = stack.pop() {
            let children: Vec<_> = node.named_children(&mut node.walk()).collect();
            if overruns_line(node, source) {
                (self.murky, plain) = (true, false);
            }
            match node.kind() {
                "program" | "list" | "pipeline" | "comment" => {}
                "command_name" | "word" | "number" | "string" | "string_content" | "raw_string"
                | "concatenation" => {}
                "command" => {
                    let outer = redirects.remove(&node.id()).unwrap_or_default();
                    self.command(
                        &[children.as_slice(), &outer].concat(),
                        source,
                        plain,
                        depth,
                    );
                }
                kind => {
                    self.elaborate = true;
                    match kind {
                        "redirected_statement" => {
                            match node.child_by_field_name("body").and_then(last_command) {
                                Some(command) => redirects
                                    .entry(command.id())
                                    .or_default()
                                    .extend(&children[1..]),
                                None => plain = false,
                            }
                        }
                        "command_substitution" | "process_substitution" => plain = false,
                        "file_redirect" => {
                            self.steps.extend(written(node, source).map(Step::Write))
                        }
                        "heredoc_redirect" => self.murky |= hides_substitution(&children, source),
                        "variable_assignment" => {
                            let assignments = word::read(&[node], source);
                            self.steps.push(Step::Run(Part {
                                assignments,
                                ..Part::default()
                            }));
                        }
                        _ => {}
                    }
                }
            }
            stack.extend(children.into_iter().rev().map(|child| (child, plain)));
        }
    }

    fn command(&mut self, children: &[Node], source: &str, mut plain: bool, depth: usize) {
        let (mut assignments, mut words, mut input) = (Vec::new(), Vec::new(), None);
        for &child in children {
            match child.kind() {
                "variable_assignment" => assignments.push(child),
                // Arguments that follow a redirection are parsed as part of it.
                "file_redirect" => words.extend(
                    child
                        .children_by_field_name("destination", &mut child.walk())
                        .skip(1),
                ),
                "heredoc_redirect" => {
                    words.extend(child.children_by_field_name("argument", &mut child.walk()));
                    let body = child
                        .named_children(&mut child.walk())
                        .find(|node| node.kind() == "heredoc_body");
                    input = body.map(|body| word::text(body, source));
                }
                "herestring_redirect" => input = None,
                _ => {
                    words.push(child);
                    continue;
                }
            }
            plain = false;
        }
        let part = Part {
            assignments: word::read(&assignments, source),
            words: word::read(&words, source),
            plain,
        };
        self.run(part, input, depth);
    }

    fn run(&mut self, mut part: Part, input: Option<&str>, depth: usize) {
        part.plain &= part.assignments.is_empty() && !part.words.iter().any(|word| word.computed);
        self.murky |= part
            .words
            .first()
            .is_some_and(|name| name.computed || (name.glob && name.text != "["));
        let (inners, plain) = (wrappers::inside(&part.words), part.plain);
        self.steps.push(Step::Run(part));
        if depth == DEEPEST && !inners.is_empty() {
            self.abandoned = true;
            return;
        }
        for inner in inners {
            match (inner, input) {
                (Inner::Command(part), _) => self.run(
                    Part {
                        plain: plain && part.plain,
                        ..part
                    },
                    input,
                    depth + 1,
                ),
                (Inner::Source(source), _) => self.read(&source, plain, depth + 1),
                (Inner::Input, Some(source)) => self.read(source, false, depth + 1),
                (Inner::Input, None) => self.murky = true,
            }
        }
    }
}

/// The grammar sometimes reads on past the line break that ends a command, and reports no error.
fn overruns_line(node: Node, source: &str) -> bool {
    let breaks = |text: &str| text.replace("\\\n", "").contains('\n');
    match node.kind() {
        "word" | "simple_expansion" => breaks(word::text(node, source)),
        "command"
        | "concatenation"
        | "file_redirect"
        | "herestring_redirect"
        | "redirected_statement"
        | "variable_assignment" => {
            let children: Vec<_> = node.children(&mut node.walk()).collect();
            children.windows(2).any(|pair| {
                source
                    .get(pair[0].end_byte()..pair[1].start_byte())
                    .is_some_and(breaks)
            })
        }
        _ => false,
    }
}

fn last_command(mut node: Node) -> Option<Node> {
    while matches!(node.kind(), "list" | "pipeline" | "negated_command") {
        node = node.named_children(&mut node.walk()).last()?;
    }
    (node.kind() == "command").then_some(node)
}

fn written(redirect: Node, source: &str) -> Option<Word> {
    let operator = redirect
        .children(&mut redirect.walk())
        .find(|child| !child.is_named())?
        .kind();
    let target = redirect.child_by_field_name("destination")?;
    let is_descriptor = operator == ">&" && target.kind() == "number";
    word::read(&[target], source)
        .pop()
        .filter(|_| operator.contains('>') && !is_descriptor)
}

/// The grammar misses backquotes, and some `$(…)`, in a here-document that the shell expands.
fn hides_substitution(heredoc: &[Node], source: &str) -> bool {
    let text = |kind| {
        heredoc
            .iter()
            .find(|node| node.kind() == kind)
            .map_or("", |node| word::text(*node, source))
    };
    let body = text("heredoc_body");
    !text("heredoc_start").contains(['\'', '"', '\\'])
        && (body.contains('`') || body.contains("$("))
}
