//! Renders a model's Markdown for each platform, and splits it into messages.
//!
//! Output is always written afresh from the parsed text, so nothing in the source reaches a
//! platform as live markup.

mod code;
mod feishu;
#[cfg(test)]
mod fuzz;
mod parse;
mod split;
mod telegram;
#[cfg(test)]
mod tests;
mod tree;

pub use code::code_block;
pub use feishu::{defuse_tags, to_feishu};
pub use parse::mentionable_text;
pub use split::split_first;
pub use telegram::to_telegram;

/// The document as JSON. The console builds its elements from this, and so never parses markup.
pub fn to_tree(source: &str) -> serde_json::Value {
    serde_json::json!(tree::document(source))
}

/// One row of a table. A cell stays on its line and in its column.
pub(super) fn table_row(cells: &[String]) -> String {
    let cells = cells.iter();
    let cells: Vec<_> = cells
        .map(|cell| cell.replace('|', "\\|").replace('\n', " "))
        .collect();
    format!("| {} |", cells.join(" | "))
}
