//! What is proposed, and how its commands are written.

use serde::Serialize;

/// Values for the project keys of the same names.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Proposal {
    pub setup: Vec<String>,
    pub verify: Vec<String>,
    /// Each is kept in the project's folder and in its parents. Empty means the default.
    pub keep: Vec<String>,
}

impl Proposal {
    pub(super) fn new(setup: &[&str], verify: &[&str], keep: &[&str]) -> Self {
        let owned = |items: &[&str]| items.iter().map(|item| item.to_string()).collect();
        Self {
            setup: owned(setup),
            verify: owned(verify),
            keep: owned(keep),
        }
    }
}

/// Makes one word of the shell from a name that was found in the repository.
pub fn quote(name: &str) -> String {
    // The only text that cannot be quoted has a NUL, and names nothing.
    shlex::try_quote(name).unwrap_or_default().into_owned()
}

/// A command that runs `steps` only if the files in `inputs` differ from when they last succeeded.
/// `record` holds their text of that time, and must lie in a kept folder that the steps make anew.
pub fn when_changed(inputs: &[String], record: &str, steps: &[String]) -> String {
    let inputs = inputs.join(" ");
    let steps = steps.join(" && ");
    format!("cat {inputs} | cmp -s - {record} || {{ {steps} && cat {inputs} > {record}; }}")
}
