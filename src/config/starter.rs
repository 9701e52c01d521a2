//! The first `fleet.toml` of an empty home.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use super::{Env, Error, FILE, model};

const EXAMPLE: &str = include_str!("../../deploy/fleet.toml");
const MODEL: &str = "# [models.default]";
const PROVIDER: &str = "# provider = \"deepseek\"";
const ACCOUNTS: [(&str, &str); 2] = [
    ("# [[feishu]]", "FEISHU_APP_ID"),
    ("# [[telegram]]", "TELEGRAM_TOKEN"),
];

/// Writes the example, with the provider and the accounts whose variables are set. Returns false if
/// there was a file.
pub fn write_if_missing(home: &Path, env: &Env) -> Result<bool, Error> {
    let file = home.join(FILE);
    if file.symlink_metadata().is_ok() {
        return Ok(false);
    }
    let env = env.with_file(&home.join(".env"))?;
    let paragraphs = EXAMPLE.split("\n\n").map(|paragraph| {
        let wanted = ACCOUNTS
            .iter()
            .any(|(header, name)| paragraph.starts_with(header) && env.get(name).is_some());
        let lines = paragraph
            .split('\n')
            .map(|line| line.strip_prefix("# ").filter(|_| wanted).unwrap_or(line));
        lines.collect::<Vec<_>>().join("\n")
    });
    let text = paragraphs.collect::<Vec<_>>().join("\n\n");
    let text = match model::provider_in(&env) {
        Some(provider) => text
            .replace(MODEL, "[models.default]")
            .replace(PROVIDER, &format!("provider = {provider:?}")),
        None => text,
    };
    let written = DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(home)
        .and_then(|()| std::fs::write(&file, text));
    written.map(|()| true).map_err(|error| {
        Error::new(
            &file,
            "",
            format!("cannot be written: {error}. Choose another --home"),
        )
    })
}
