//! Fuzzes workflow files: any file that the parser accepts must also run without a panic.

use std::path::Path;

use super::WorkflowRun;
use super::fake::{EVENT_WORDS, event};
use crate::base::fake::{percent_chance, random_below};
use crate::base::fuzz;
use crate::config::files::PLAYBOOKS;
use crate::config::{Language, workflow};

const FILE_NAME: &str = "mine.toml";
const EVENTS_PER_RUN: usize = 100;

/// The built-in workflows as JSON, whose structure the fuzzer can change as well as its text.
fn examples() -> Vec<Vec<u8>> {
    let files = PLAYBOOKS.get_dir("workflows").unwrap().files();
    files
        .filter_map(|file| file.contents_utf8())
        .map(|text| {
            let table: toml::Table = toml::from_str(text).unwrap();
            serde_json::to_vec(&table).unwrap()
        })
        .collect()
}

#[test]
fn any_accepted_workflow_file_runs() {
    fuzz::run(&examples(), |input| {
        let mut bytes = match serde_json::from_slice::<toml::Table>(input) {
            Ok(table) => table.to_string().into_bytes(),
            Err(_) => input.to_vec(),
        };
        if percent_chance(30) {
            bytes = fuzz::mutate(bytes, input);
        }

        let text = String::from_utf8_lossy(&bytes);
        match workflow::parse(Path::new(FILE_NAME), "mine", &text, Language::Chinese) {
            Err(error) => assert!(error.to_string().contains(FILE_NAME)),
            Ok(workflow) => {
                let mut run = WorkflowRun::new(workflow, Vec::new());
                for _ in 0..EVENTS_PER_RUN {
                    let word = EVENT_WORDS[random_below(EVENT_WORDS.len())];
                    // Most random events do not fit the step. Only a panic is a failure.
                    let _ = run.apply(event(&run, word));
                }
            }
        }
    });
}
