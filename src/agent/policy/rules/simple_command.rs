//! The unit that the rules judge: one program with its arguments.

use super::word::ShellWord;

/// What the shell's grammar calls a simple command, such as `A=1 git push`.
#[derive(Debug, Default)]
pub struct SimpleCommand {
    pub assignments: Vec<ShellWord>,
    /// The program and its arguments. Empty for a bare assignment.
    pub words: Vec<ShellWord>,
    /// Whether it runs exactly as it reads: no variable, substitution, redirection or parse error.
    pub is_literal: bool,
}
