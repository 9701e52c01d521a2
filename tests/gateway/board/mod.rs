//! Tasks, on a real git repository. The project is a shell script that should add, and subtracts.
//!
//! A test makes a `Team`, scripts what its bots do in each stage, starts a task and watches it.

mod actions;
mod agents;
mod approvals;
mod branches;
mod chat_projects;
mod cheats;
mod cluster;
mod console;
mod environment;
mod five_roles;
mod git_programs;
mod git_settings;
mod merging;
mod mirror;
mod policy;
mod proof;
mod pull_requests;
mod real_packages;
mod real_projects;
mod recovery;
mod released;
mod replies;
mod repositories;
mod sandbox_refusals;
mod site;
mod six_stage;
mod steering;
mod taking_back;
mod team;
mod threads;
mod trio;
mod workflows;

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use self::actions::*;
use self::team::{Team, first_entry, stage_of};
use crate::support::{Gate, Layout, Platform, Post};

/// The project's `add.sh` before a task, and after it.
const BROKEN: &str = "echo $(($1 - $2))\n";
const FIXED: &str = "echo $(($1 + $2))\n";

/// The project's `tests/add.sh`, which is its `verify` command.
const TEST: &str =
    "got=$(sh add.sh 2 3)\n[ \"$got\" = 5 ] || { echo \"wanted five, got $got\"; exit 1; }\n";

/// The project's folder in the home. Like people's real paths, it has a space and is not ASCII.
const PROJECT: &str = "我的 app";
