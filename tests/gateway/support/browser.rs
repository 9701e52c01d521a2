//! Runs a script of `tests/console` in Chromium.

use std::path::Path;

use tokio::process::Command;

/// `link` signs in. `screen` is `desktop` or `phone`.
pub async fn browse(script: &str, link: &str, screen: &str, arguments: &[&str]) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/console");
    let output = Command::new("node")
        .arg(folder.join(script))
        .args([link.trim(), screen])
        .args(arguments)
        .output()
        .await
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
}
