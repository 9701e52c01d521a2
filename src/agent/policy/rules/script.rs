//! Parses a command line into the simple commands that it may run and the files that it redirects
//! to.

use std::collections::HashMap;

use tree_sitter::{Node, Parser, Tree};

use super::simple_command::SimpleCommand;
use super::word::{self, ShellWord};
use super::wrappers::{self, NestedCommand};

/// How deeply wrappers and `sh -c` strings may be nested.
const MAX_NESTING_DEPTH: usize = 8;
/// The total for one line. Nested strings are parsed again, and count again.
const MAX_PARSED_BYTES: usize = 256 * 1024;
/// The grammar takes quadratic time on a broken pipeline.
const MAX_PIPES: usize = 2000;

/// The redirections that apply to a command from outside its node, by the node's id. The grammar
/// attaches a redirection to the whole list or pipeline that it ends.
type OuterRedirects<'tree> = HashMap<usize, Vec<Node<'tree>>>;

/// One thing that a command line does.
#[derive(Debug)]
pub enum ScriptStep {
    Run(SimpleCommand),
    /// The target of an output redirection.
    Write(ShellWord),
}

/// A parsed command line, and how far the parse can be trusted.
#[derive(Debug, Default)]
pub struct ParsedScript {
    /// In reading order. A wrapper and what it wraps are a step each.
    pub steps: Vec<ScriptStep>,
    /// The line has more than commands joined by `;`, `|`, `&&` and `||`.
    pub has_complex_syntax: bool,
    /// The line may run something that is not among the steps.
    pub may_hide_commands: bool,
    /// The line is too deeply nested or too long to parse to the end.
    pub is_incomplete: bool,
    parsed_bytes: usize,
}

impl ParsedScript {
    pub fn parse(line: &str) -> Self {
        let mut script = Self::default();
        script.add_source(line, true, 0);
        script
    }

    /// Adds the steps of `source`, which is the whole line or a string that is passed to a shell.
    fn add_source(&mut self, source: &str, is_literal: bool, depth: usize) {
        self.parsed_bytes += source.len();
        let Some(tree) = self.syntax_tree(source) else {
            self.is_incomplete = true;
            return;
        };
        // The grammar takes these characters for spaces, and the shell does not.
        let is_misparsed =
            tree.root_node().has_error() || source.contains(['\r', '\x0b', '\x0c', '\0']);
        self.may_hide_commands |= is_misparsed;

        let mut redirects = OuterRedirects::new();
        // An explicit stack, because the tree can be thousands of nodes deep.
        let mut stack = vec![(tree.root_node(), is_literal && !is_misparsed)];
        while let Some((node, mut is_literal)) = stack.pop() {
            let children: Vec<_> = node.named_children(&mut node.walk()).collect();
            if overruns_line(node, source) {
                self.may_hide_commands = true;
                is_literal = false;
            }
            match node.kind() {
                "program" | "list" | "pipeline" | "comment" => {}
                "command_name" | "word" | "number" | "string" | "string_content" | "raw_string"
                | "concatenation" => {}
                "command" => {
                    let outer = redirects.remove(&node.id()).unwrap_or_default();
                    let nodes = [children.as_slice(), &outer].concat();
                    self.add_command_nodes(&nodes, source, is_literal, depth);
                }
                _ => {
                    let keeps_children_literal =
                        self.add_complex_node(node, &children, source, &mut redirects);
                    is_literal &= keeps_children_literal;
                }
            }
            stack.extend(children.into_iter().rev().map(|child| (child, is_literal)));
        }
    }

    /// `None` if a limit is exceeded.
    fn syntax_tree(&self, source: &str) -> Option<Tree> {
        if self.parsed_bytes > MAX_PARSED_BYTES || source.matches('|').count() > MAX_PIPES {
            return None;
        }
        let mut parser = Parser::new();
        parser
            .set_language(&tree_sitter_bash::LANGUAGE.into())
            .ok()?;

        // The grammar's scanner calls C's `isdigit` on any code point, and can crash the process on
        // `{🙂`. So it gets ASCII of the same length, and words are read from the original.
        let ascii: Vec<u8> = source
            .bytes()
            .map(|byte| if byte.is_ascii() { byte } else { b'_' })
            .collect();
        parser.parse(&ascii, None)
    }

    /// Handles any syntax beyond words, commands, lists and pipelines. Returns whether the commands
    /// below `node` can still count as literal.
    fn add_complex_node<'tree>(
        &mut self,
        node: Node<'tree>,
        children: &[Node<'tree>],
        source: &str,
        redirects: &mut OuterRedirects<'tree>,
    ) -> bool {
        self.has_complex_syntax = true;
        match node.kind() {
            "redirected_statement" => {
                let Some(command) = node.child_by_field_name("body").and_then(last_command) else {
                    return false;
                };
                redirects
                    .entry(command.id())
                    .or_default()
                    .extend(&children[1..]);
            }
            "command_substitution" | "process_substitution" => return false,
            "file_redirect" => {
                if let Some(target) = output_target(node, source) {
                    self.steps.push(ScriptStep::Write(target));
                }
            }
            "heredoc_redirect" => self.may_hide_commands |= hides_substitution(children, source),
            "variable_assignment" => {
                let assignments = word::read(&[node], source);
                self.steps.push(ScriptStep::Run(SimpleCommand {
                    assignments,
                    ..SimpleCommand::default()
                }));
            }
            _ => {}
        }
        true
    }

    /// Adds the command that consists of `children`: assignments, words and redirections.
    fn add_command_nodes(
        &mut self,
        children: &[Node],
        source: &str,
        mut is_literal: bool,
        depth: usize,
    ) {
        let mut assignments = Vec::new();
        let mut words = Vec::new();
        let mut input = None;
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
            is_literal = false;
        }

        let command = SimpleCommand {
            assignments: word::read(&assignments, source),
            words: word::read(&words, source),
            is_literal,
        };
        self.add_command(command, input, depth);
    }

    /// Adds `command` and whatever it runs in turn. `input` is its here-document.
    fn add_command(&mut self, mut command: SimpleCommand, input: Option<&str>, depth: usize) {
        command.is_literal &=
            command.assignments.is_empty() && !command.words.iter().any(|word| word.is_computed);
        if let Some(program) = command.words.first() {
            self.may_hide_commands |=
                program.is_computed || (program.has_glob && program.text != "[");
        }
        let nested_commands = wrappers::nested_commands(&command.words);
        let is_literal = command.is_literal;
        self.steps.push(ScriptStep::Run(command));

        if depth == MAX_NESTING_DEPTH && !nested_commands.is_empty() {
            self.is_incomplete = true;
            return;
        }
        for nested in nested_commands {
            match nested {
                NestedCommand::Command(mut command) => {
                    command.is_literal &= is_literal;
                    self.add_command(command, input, depth + 1);
                }
                NestedCommand::Source(source) => self.add_source(&source, is_literal, depth + 1),
                NestedCommand::Input => match input {
                    Some(source) => self.add_source(source, false, depth + 1),
                    None => self.may_hide_commands = true,
                },
            }
        }
    }
}

/// The grammar sometimes reads on past the line break that ends a command, and reports no error.
fn overruns_line(node: Node, source: &str) -> bool {
    let has_line_break = |text: &str| text.replace("\\\n", "").contains('\n');
    match node.kind() {
        "word" | "simple_expansion" => has_line_break(word::text(node, source)),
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
                    .is_some_and(has_line_break)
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

/// The file that a redirection writes to, if any.
fn output_target(redirect: Node, source: &str) -> Option<ShellWord> {
    let operator = redirect
        .children(&mut redirect.walk())
        .find(|child| !child.is_named())?
        .kind();
    let target = redirect.child_by_field_name("destination")?;
    let is_descriptor = operator == ">&" && target.kind() == "number";
    if !operator.contains('>') || is_descriptor {
        return None;
    }
    word::read(&[target], source).pop()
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
