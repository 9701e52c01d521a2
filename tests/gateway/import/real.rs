//! A home that Hermes Agent itself made, so that the importer is not judged by our own idea of one.

use serde_json::json;

use super::{IMPORT, fleet_config};
use crate::support::scratch::Scratch;
use crate::support::{assert_has, required_env};

#[test]
#[ignore = "needs Python with hermes-agent in BOTFLEET_TEST_HERMES_PYTHON"]
fn a_home_that_hermes_made_is_imported() {
    let python = required_env("BOTFLEET_TEST_HERMES_PYTHON");
    let user = Scratch::with(&[]);
    let hermes = |line: &str| {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python/hermes_home.py");
        let output = user
            .command(&python)
            .args(["-X", "utf8", script])
            .args(line.split_whitespace())
            .env("HERMES_HOME", user.path(".hermes"))
            .output()
            .unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
    };

    for line in [
        "config set model.provider deepseek",
        "config set model.default deepseek-chat",
        "config set DEEPSEEK_API_KEY sk-model-secret",
        "config set FEISHU_APP_ID cli_1",
        "config set FEISHU_APP_SECRET feishu-secret",
        "profile create Tester --clone --no-alias --description 负责测试",
        "-p tester config set model.default deepseek-reasoner",
        "-p tester config set TELEGRAM_BOT_TOKEN 7:telegram-secret",
        "-p tester config set TELEGRAM_ALLOWED_USERS 1001,1002",
    ] {
        hermes(line);
    }
    hermes("");
    user.write(".hermes/profiles/tester/SOUL.md", "You break things.");

    let source = user.tree(".hermes");
    let said = user.succeeds(IMPORT);

    assert_has(
        &said,
        &[
            "routine `[bot:hermes] weekly report`, paused",
            "the text that Hermes came with",
            "must not share one app",
        ],
    );
    assert!(!said.contains("-secret"), "{said}");

    let lead = user.profile("hermes");
    let tester = user.profile("tester");
    let fleet = fleet_config(&user);
    assert_eq!(lead["model_id"], "deepseek-chat");
    assert_eq!(tester["model_id"], "deepseek-reasoner");
    assert_eq!(
        lead["memory"],
        "- Deploys are on Friday.\n- The database is Postgres."
    );
    assert_eq!(
        lead["skills"][0],
        json!({"name": "deploy", "description": "Ships it"})
    );
    assert_eq!(tester["description"], "负责测试");
    assert_eq!(tester["soul"], "You break things.");
    assert_eq!(fleet["feishu"][0]["app_id"], "cli_1");
    assert_eq!(fleet["telegram"][0]["profile"], "tester");
    assert_eq!(
        fleet["access"]["members"],
        json!(["telegram:1001", "telegram:1002"])
    );
    assert_eq!(fleet["routines"][0]["schedule"], "0 9 * * 1");

    assert_has(&user.succeeds(IMPORT), &["nothing new"]);
    assert!(user.tree(".hermes") == source);
}
