//! Reads tests from what runners print.

mod cargo;
mod go;
mod javascript;
mod python;

use super::report::Run;

const MAX_OUTPUT_LINES: usize = 2_000_000;

/// Returns the runs, and the output without the lines that our options added.
pub fn read(output: &str) -> (Vec<Run>, String) {
    let raw_lines = output.split_inclusive('\n');
    let lines: Vec<&str> = raw_lines
        .clone()
        .take(MAX_OUTPUT_LINES)
        .map(str::trim_end)
        .collect();
    let mut noise = vec![false; lines.len()];

    let mut runs = cargo::read(&lines, &mut noise);
    runs.push(go::read_text(&lines, &mut noise));
    runs.push(go::read_json(&lines));
    runs.extend(python::read_pytest(&lines, &mut noise));
    runs.extend(python::read_unittest(&lines));
    runs.extend(javascript::read_summaries(&lines));
    runs.push(javascript::read_tap(&lines));
    runs.push(javascript::read_spec(&lines));

    let mut kept = String::new();
    for (index, line) in raw_lines.enumerate() {
        if noise.get(index) != Some(&true) {
            kept.push_str(line);
        }
    }
    (runs, kept)
}
