//! Tests of `botfleet profile`.

use serde_json::{Value, json};

use crate::support::assert_has;
use crate::support::scratch::Scratch;

const FLEET_TOML: &str =
    "[models.default]\nprovider = 'deepseek'\n[[telegram]]\ntoken = '1:telegram-secret'\n";

fn user_with_home() -> Scratch {
    Scratch::with(&[
        (".botfleet/fleet.toml", FLEET_TOML),
        (".botfleet/.env", "DEEPSEEK_API_KEY=model\"secret\n"),
    ])
}

#[test]
fn a_created_bot_loads_and_is_listed() {
    let user = user_with_home();
    user.write("soul.md", "你负责测试。");

    let output = user.succeeds(
        "profile create Tester --description 'Finds \"bugs\"' --soul soul.md --tools read,terminal",
    );
    assert_has(&output, &["Created tester", "/reload"]);

    let bot = user.profile("@TESTER");
    assert_eq!(bot["soul"], "你负责测试。");
    assert_eq!(bot["description"], "Finds \"bugs\"");
    assert_eq!(bot["tools"], json!(["read", "terminal"]));

    let listed: Vec<Value> = serde_json::from_str(&user.succeeds("profile list --json")).unwrap();
    let origins: Vec<_> = listed.iter().map(|bot| &bot["origin"]).collect();
    assert_eq!(origins, ["built-in", "built-in", "built-in", "own"]);
    assert_has(&user.succeeds("profile"), &["tester", "Finds"]);
}

#[test]
fn a_bot_that_would_not_load_is_not_created() {
    let user = user_with_home();
    for (arguments, named) in [
        ("../up", "letters"),
        ("_hidden", "letters"),
        ("hermes", "already means"),
        ("lead", "already means the bot hermes"),
        ("team", "the whole team"),
        ("qa --color purpel", "purple"),
        ("qa --model nowhere", "nowhere"),
        ("qa --soul missing.md", "missing.md"),
    ] {
        let error = user.fails(&format!("profile create --description Tests {arguments}"));
        assert_has(&error, &[named]);
    }

    let error = user.fails("profile show hermez");
    assert_has(&error, &["Did you mean `hermes`"]);
}

#[test]
fn show_prints_no_secret() {
    let user = user_with_home();
    user.write(
        ".botfleet/profiles/hermes/profile.toml",
        "env = { PIN = '4321' }",
    );
    user.write(
        ".botfleet/profiles/hermes/MEMORY.md",
        "Keys: model\"secret, 1:telegram-secret \u{1b}[2J",
    );

    for line in ["profile show hermes", "profile show hermes --json"] {
        let shown = user.succeeds(line);
        assert_has(&shown, &["PIN", "Keys: [REDACTED], [REDACTED]"]);
        assert!(!shown.contains("4321"), "{shown}");
        assert!(!shown.contains('\u{1b}'), "{shown}");
    }
}

#[test]
fn a_bot_is_removed_only_when_nothing_names_it_and_can_be_put_back() {
    let user = user_with_home();
    user.succeeds("profile create qa --description Tests");
    let uses = "profile = 'qa'\n\
                [rooms.dev]\nchat = -1\nbots = ['qa']\nroles.reviewer = 'qa'\n\
                [lanes.x]\nbots = ['qa']";
    user.write(".botfleet/fleet.toml", format!("{FLEET_TOML}{uses}"));
    let keys = [
        "telegram[0].profile",
        "rooms.dev.bots",
        "rooms.dev.roles.reviewer",
        "lanes.x.bots",
    ];
    assert_has(&user.fails("profile remove qa"), &keys);

    // Broken, it is still protected by what names it, and still removable once nothing does.
    user.write(".botfleet/profiles/qa/profile.toml", "broken");
    let error = user.fails("profile remove qa");
    assert_has(&error, &["would not load", "telegram[0].profile"]);
    user.fails("profile remove ..");

    user.write(".botfleet/fleet.toml", FLEET_TOML);
    let removed: Value = serde_json::from_str(&user.succeeds("profile remove qa --json")).unwrap();
    let moved_to = removed["moved_to"].as_str().unwrap();
    assert_has(&user.read(&format!("{moved_to}/SOUL.md")), &["You are qa"]);
    assert_has(&user.fails("profile show qa"), &["no bot `qa`"]);
}

#[test]
fn removing_an_override_brings_the_built_in_bot_back() {
    let user = user_with_home();
    user.write(
        ".botfleet/fleet.toml",
        format!("{FLEET_TOML}profile = 'b_coder'"),
    );
    user.write(".botfleet/profiles/B_Coder/profile.toml", "color = 'red'");
    assert_eq!(user.profile("b_coder")["origin"], "overridden");

    let output = user.succeeds("profile remove b_coder");
    assert_has(&output, &["The bot stays", ".removed", "/reload"]);
    assert_eq!(user.profile("b_coder")["color"], "green");
    assert_has(&user.fails("profile remove b_coder"), &["built in"]);
}

#[test]
fn files_that_windows_saved_as_unicode_are_read() {
    let user = user_with_home();
    let utf16 = |text: &str| {
        format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>()
    };
    user.write(".botfleet/fleet.toml", utf16(FLEET_TOML));
    user.write(".botfleet/profiles/hermes/SOUL.md", utf16("你是总管。\r\n"));

    assert_eq!(user.profile("hermes")["soul"], "你是总管。");
}

#[test]
fn mistakes_from_pasting_or_a_failed_save_are_named() {
    for (file, text, named) in [
        (
            "profile.toml",
            "```toml\ncolor = 'red'\n```",
            "Remove the ``` lines",
        ),
        ("profile.toml", "color =\u{a0}'red'", "no-break"),
        ("profile.toml", "roles = ['a'，'b']", "full-width"),
        ("profile.toml", "description = ' '", "`description`: empty"),
        ("SOUL.md", "\n", "SOUL.md: empty"),
    ] {
        let user = user_with_home();
        user.write(&format!(".botfleet/profiles/hermes/{file}"), text);
        assert_has(&user.fails("profile list"), &[named]);
    }
}

#[test]
fn with_no_home_the_built_in_workflows_show_and_the_rest_points_to_setup() {
    let user = Scratch::with(&[]);
    assert_has(&user.succeeds("workflow list"), &["trio", "solo"]);
    assert_has(&user.succeeds("workflow show trio"), &["review"]);
    for line in ["profile list", "status", "workflow check"] {
        assert_has(&user.fails(line), &["botfleet setup", "--home"]);
    }
}
