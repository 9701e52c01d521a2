//! Whatever a workflow's file may hold. One that is taken must also run.

use std::path::Path;

use super::Run;
use super::tests::{WORDS, event};
use crate::base::fake::{below, percent};
use crate::base::fuzz;
use crate::config::files::PLAYBOOKS;
use crate::config::{Language, workflow};

#[test]
fn files() {
    // As JSON, a file's structure is changed too, and not only its text.
    let texts = PLAYBOOKS
        .get_dir("workflows")
        .unwrap()
        .files()
        .filter_map(|file| file.contents_utf8());
    let examples: Vec<_> = texts
        .map(|text| serde_json::to_vec(&toml::from_str::<toml::Table>(text).unwrap()).unwrap())
        .collect();
    fuzz::run(&examples, |input| {
        let text = serde_json::from_slice::<toml::Table>(input)
            .map_or_else(|_| input.to_vec(), |table| table.to_string().into());
        let text = if percent(30) {
            fuzz::spoil(text, input)
        } else {
            text
        };
        match workflow::parse(
            Path::new("mine.toml"),
            "mine",
            &String::from_utf8_lossy(&text),
            Language::Chinese,
        ) {
            Err(error) => assert!(error.to_string().contains("mine.toml")),
            Ok(workflow) => {
                let mut run = Run::new(workflow, Vec::new());
                for _ in 0..100 {
                    let _ = run.apply(event(&run, WORDS[below(WORDS.len())]));
                }
            }
        }
    });
}
