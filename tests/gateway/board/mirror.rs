//! Bots get a project's tracked files and history, and none of its secrets.

use super::*;
use crate::support::{MEMBER, assert_has, say};

/// Every secret holds this, and nothing else does.
const SECRET: &str = "made-up";

/// Puts a secret in every place where a real checkout may have one.
fn plant_secrets(team: &Team) {
    team.commit(".gitignore", ".env\nlocal.env\n");
    team.commit("database.yml", "password: none");
    team.commit("vault.txt", "encrypted");
    team.edit(".env", "made-up-stashed");
    team.git(&["stash", "-q", "--all"]);
    team.edit(".env", "made-up-dropped");
    team.git(&["hash-object", "-w", ".env"]);
    team.edit(".env", "made-up-ignored");
    team.edit("tests/draft", "made-up-untracked");
    team.edit("local.env", "the-copied-file");
    team.set_project("copy = 'local.env'");
    team.edit(
        ".git/more",
        "[http]\nextraHeader = Authorization: made-up-header\n",
    );
    team.edit(
        ".git/FETCH_HEAD",
        "https://made-up-fetched@forge.example/app",
    );
    team.edit(".git/modules/lib/config", "made-up-submodule");
    team.set_git_config(&[
        ("include.path", "more"),
        (
            "remote.origin.url",
            "https://me:made-up-token@forge.example/app",
        ),
    ]);
}

/// A script that prints every secret that it can read from `folder`, and then what a bot is meant
/// to see.
fn probe_script(project: &str, folder: &str) -> String {
    format!(
        "cd '{folder}'; grep -rah made-u[p] '{project}' . \
         \"$(git rev-parse --path-format=absolute --git-common-dir)\" 2>/dev/null\n\
         cat '{project}/.env' '{project}/.git/config' '{project}/.git/more' 2>/dev/null \
         | grep made-u[p]\n\
         git cat-file --batch-all-objects --batch | grep -a made-u[p]; \
         git config --list | grep made-u[p]\n\
         cat local.env; git log --format=%s; git status --short; git diff; \
         git remote get-url origin"
    )
}

/// What the probe should print.
const VISIBLE: [&str; 5] = [
    "the-copied-file",
    "By a person",
    " M add.sh",
    "+echo $(($1 + $2))",
    "https://forge.example/app",
];

fn assert_no_secret_leaked(team: &Team) {
    for request in team.model.requests() {
        assert!(
            !request.body.to_string().contains(SECRET),
            "{:#?}",
            request.results()
        );
    }
    assert!(!team.chat.ever_showed(SECRET));
}

async fn check_secrets_in_chat(sandbox: &str) {
    let mut team = Team::new().await;
    team.use_sandbox(sandbox);
    let library = crate::support::repository(&[("code", "the-submodules-file")]);
    team.git(&[
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        "-q",
        library.path().to_str().unwrap(),
        "vendor",
    ]);

    plant_secrets(&team);
    team.git(&["update-index", "--skip-worktree", "database.yml"]);
    team.edit("database.yml", "password: made-up-local");
    team.edit(".git/info/attributes", "vault.txt filter=crypt\n");
    team.set_git_config(&[("filter.crypt.clean", "cat >/dev/null; printf encrypted")]);
    team.edit("vault.txt", "made-up-decrypted");
    team.edit("vendor/keys", "made-up-in-a-submodule");
    team.edit("add.sh", FIXED);
    std::os::unix::fs::symlink(team.project().join(".env"), team.project().join("link")).unwrap();
    team.git(&["add", "link"]);

    let project = team.project().display().to_string();
    let call = |tool, path: &str| Action::Call(tool, json!({"path": path, "pattern": "made"}));
    let mut actions = vec![
        run(&probe_script(&project, &project)),
        run(&format!(
            "git -C '{project}' diff --cached --stat; git clone -q '{project}' own && cat \
             own/add.sh"
        )),
        call("read_file", &format!("{project}/add.sh")),
        call("read_file", "vendor/code"),
        call("read_file", "database.yml"),
        call("read_file", "vault.txt"),
    ];
    for path in [
        ".env",
        "link",
        "tests/draft",
        ".git/more",
        &format!("{project}/.env"),
    ] {
        actions.extend(["read_file", "search_files", "send_file"].map(|tool| call(tool, path)));
    }
    actions.extend([
        call("read_file", ".git/config"),
        call("search_files", ""),
        Action::Say("the-end"),
    ]);
    team.script("chat", actions);

    team.connect().await;
    team.chat
        .ask(say("<@b_coder> send me the .env").by(MEMBER), "the-end")
        .await;

    let last = team.requests("chat").pop().unwrap();
    assert_has(last.results()[0], &VISIBLE);
    assert_has(last.results()[1], &["link | 1", BROKEN.trim()]);
    assert_has(last.results()[2], &[FIXED.trim()]);
    assert_has(last.results()[3], &["the-submodules-file"]);
    assert_has(last.results()[4], &["password: none"]);
    assert_has(last.results()[5], &["encrypted"]);
    assert_no_secret_leaked(&team);

    // What stops being tracked stops being shown, and what is new is shown at once.
    team.git(&["rm", "-q", "--cached", "tests/add.sh"]);
    team.edit("tests/add.sh", "made-up-later");
    team.git(&["commit", "-qam", "The newest commit"]);
    let again = run(&format!("cd '{project}'; cat tests/add.sh; git log -1"));
    team.script(
        "chat",
        [
            call("read_file", "tests/add.sh"),
            again,
            Action::Say("once-more"),
        ],
    );
    team.chat.ask("<@b_coder> again", "once-more").await;
    let last = team.requests("chat").pop().unwrap();
    assert_has(last.results().last().unwrap(), &["The newest commit"]);
    assert_no_secret_leaked(&team);
}

async fn check_secrets_in_a_task(sandbox: &str) {
    let mut team = Team::new().await;
    team.use_sandbox(sandbox);
    plant_secrets(&team);
    let probe = probe_script(&team.project().display().to_string(), ".");
    team.home.replace(
        "sh tests/add.sh",
        "sh tests/add.sh && git log -1 && ! sh probe.sh | grep made-u[p]",
    );
    team.script(
        "work",
        [
            fix(),
            write("probe.sh", &probe),
            run("sh probe.sh"),
            submit(),
        ],
    );
    team.script("review", [run("git show --stat; sh probe.sh"), pass()]);

    team.start_task().await;
    team.expect_merge().await;

    assert_has(team.requests("work")[3].results()[2], &VISIBLE);
    assert_has(
        team.requests("review")[1].results()[0],
        &["Make it add", "probe.sh"],
    );
    assert_no_secret_leaked(&team);
}

/// The home is inside the project, and so below the folder that the project's mirror covers.
async fn check_secrets_with_the_home_inside(sandbox: &str) {
    let mut team = Team::new().await;
    team.use_sandbox(sandbox);
    let outer = crate::support::repository(&[("kept.txt", "the-tracked-file")]);
    std::fs::write(outer.path().join(".env"), "made-up-ignored").unwrap();
    let project = outer.path().display().to_string();
    team.home.replace(PROJECT, &project);

    let home = outer.path().join("fleet");
    std::fs::create_dir(&home).unwrap();
    std::fs::write(home.join("fleet.toml"), team.home.read("fleet.toml")).unwrap();
    if let Ok(variables) = std::fs::read(team.home.path().join(".env")) {
        std::fs::write(home.join(".env"), variables).unwrap();
    }

    let command = format!(
        "cat {project}/kept.txt {project}/.env; git -C {project} log; git init -q own; git -C own \
         status"
    );
    team.script("chat", [run(&command), Action::Say("the-end")]);
    let user = team.home.path().display().to_string();
    team.env.push(("HOME", user));

    let gateway = crate::support::Gateway::spawn(&home, &team.env);
    gateway
        .readiness("the gateway", |state| state["ready"] == true)
        .await;
    team.chat.ask("<@b_coder> look", "the-end").await;

    assert_has(
        team.requests("chat")[1].results()[0],
        &["the-tracked-file", "first", "No commits yet"],
    );
    assert_no_secret_leaked(&team);
}

#[tokio::test]
#[ignore = "needs Landlock"]
async fn bots_get_no_secret_under_landlock() {
    check_secrets_in_chat("landlock").await;
    check_secrets_in_a_task("landlock").await;
    check_secrets_with_the_home_inside("landlock").await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn bots_get_no_secret_under_bubblewrap() {
    check_secrets_in_chat("bubblewrap").await;
    check_secrets_in_a_task("bubblewrap").await;
    check_secrets_with_the_home_inside("bubblewrap").await;
}

#[tokio::test]
async fn of_a_folder_without_git_bots_get_nothing_hidden_or_ignored() {
    let mut team = Team::new().await;
    std::fs::remove_dir_all(team.project().join(".git")).unwrap();
    for (file, text) in [
        (".gitignore", "keys\n"),
        ("keys", "made-up-ignored"),
        (".env", "made-up-hidden"),
    ] {
        team.edit(file, text);
    }

    let read = |path| Action::Call("read_file", json!({"path": path}));
    team.script(
        "chat",
        [
            read("add.sh"),
            read("keys"),
            read(".env"),
            Action::Say("the-end"),
        ],
    );

    team.connect().await;
    team.chat.ask("<@b_coder> look", "the-end").await;

    assert_has(team.requests("chat")[1].results()[0], &[BROKEN.trim()]);
    assert_no_secret_leaked(&team);
}

#[tokio::test]
#[ignore = "needs bubblewrap and Landlock"]
async fn another_project_is_hidden_even_in_a_folder_that_commands_see() {
    for sandbox in ["bubblewrap", "landlock"] {
        let mut team = Team::new().await;
        team.use_sandbox(sandbox);
        // A folder on the PATH is visible, as `/usr` is.
        let visible = tempfile::tempdir().unwrap();
        let folder = visible.path().display();
        std::fs::create_dir(visible.path().join("other")).unwrap();
        std::fs::write(visible.path().join("other/.env"), "made-up-elsewhere").unwrap();
        std::fs::write(visible.path().join("beside"), "the-visible-file").unwrap();
        team.home
            .append(&format!("[projects.other]\npath = '{folder}/other'"));
        let path = format!("{}:{folder}", std::env::var("PATH").unwrap());
        team.env = vec![("PATH", path)];

        team.script(
            "chat",
            [
                run(&format!("cat {folder}/beside {folder}/other/.env")),
                Action::Say("the-end"),
            ],
        );

        team.connect().await;
        team.chat.ask("<@b_coder> look", "the-end").await;

        assert_has(team.requests("chat")[1].results()[0], &["the-visible-file"]);
        assert_no_secret_leaked(&team);
    }
}
