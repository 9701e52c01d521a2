//! This machine, as bots may use it. Nothing here knows about bots, rules or tasks.
//!
//! Each module may use only those above it.

// Public web pages, and the connections that the sandbox's proxy makes.
pub mod fetch;

// Worktrees, commits and merges.
pub mod git;

// Folders that can be put back as they were.
pub mod restore_points;

// Confined child processes.
pub mod sandbox;

// The APIs of Gitea, GitHub and GitLab.
pub mod forge;

// Which tests a command has run.
pub mod test_report;

// How tests look in source files.
pub mod test_source;

// The files beneath one folder.
pub mod workspace;
