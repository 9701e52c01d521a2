//! A home that Hermes Agent itself made, so that the importer is not judged by our own idea of one.

use serde_json::json;

use super::{IMPORT, fleet};
use crate::support::scratch::Scratch;
use crate::support::{assert_has, required_env};

#[test]
#[ignore = "needs Python with hermes-agent in BOTFLEET_TEST_HERMES_PYTHON"]
fn a_home_that_hermes_made_is_imported() {
    let (python, user) = (
        required_env("BOTFLEET_TEST_HERMES_PYTHON"),
        Scratch::with(&[]),
    );
    let hermes = |line: &str| {
        let mut command = user.command(&python);
        command.args([
            "-X",
            "utf8",
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python/hermes_home.py"),
        ]);
        let output = command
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
    let (lead, tester, fleet) = (user.profile("hermes"), user.profile("tester"), fleet(&user));
    assert_eq!(
        [&lead["model_id"], &tester["model_id"]],
        ["deepseek-chat", "deepseek-reasoner"]
    );
    assert_eq!(
        lead["memory"],
        "- Deploys are on Friday.\n- The database is Postgres."
    );
    assert_eq!(
        lead["skills"][0],
        json!({"name": "deploy", "description": "Ships it"})
    );
    assert_eq!(
        [&tester["description"], &tester["soul"]],
        ["负责测试", "You break things."]
    );
    assert_eq!(
        [
            &fleet["feishu"][0]["app_id"],
            &fleet["telegram"][0]["profile"]
        ],
        ["cli_1", "tester"]
    );
    assert_eq!(
        fleet["access"]["members"],
        json!(["telegram:1001", "telegram:1002"])
    );
    assert_eq!(fleet["routines"][0]["schedule"], "0 9 * * 1");
    assert_has(&user.succeeds(IMPORT), &["nothing new"]);
    assert!(user.tree(".hermes") == source);
}
