//! Bots get a project's tracked files and history, and none of its secrets.

use super::*;
use crate::support::{MEMBER, assert_has, say};

/// Every secret holds this, and nothing else does.
const SECRET: &str = "made-up";

/// Puts a secret wherever a checkout has them.
fn with_secrets(team: &Team) {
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
    team.set("copy = 'local.env'");
    team.edit(
        ".git/more",
        "[http]\nextraHeader = Authorization: made-up-header\n",
    );
    team.edit(
        ".git/FETCH_HEAD",
        "https://made-up-fetched@forge.example/app",
    );
    team.edit(".git/modules/lib/config", "made-up-submodule");
    team.configure(&[
        ("include.path", "more"),
        (
            "remote.origin.url",
            "https://me:made-up-token@forge.example/app",
        ),
    ]);
}

/// Prints all that can be read from `folder`, and then what should be.
fn probe(project: &str, folder: &str) -> String {
    format!(
        "cd '{folder}'; grep -rah made-u[p] '{project}' . \"$(git rev-parse \
         --path-format=absolute --git-common-dir)\" 2>/dev/null\ncat '{project}/.env' \
         '{project}/.git/config' '{project}/.git/more' 2>/dev/null | grep made-u[p]\ngit cat-file \
         --batch-all-objects --batch | grep -a made-u[p]; git config --list | grep made-u[p]\ncat \
         local.env; git log --format=%s; git status --short; git diff; git remote get-url origin"
    )
}

const SHOWN: [&str; 5] = [
    "the-copied-file",
    "By a person",
    " M add.sh",
    "+echo $(($1 + $2))",
    "https://forge.example/app",
];

fn assert_nothing_got_out(team: &Team) {
    for request in team.model.requests() {
        assert!(
            !request.body.to_string().contains(SECRET),
            "{:#?}",
            request.results()
        );
    }
    assert!(!team.chat.ever_showed(SECRET));
}

async fn in_chat(sandbox: &str) {
    let mut team = Team::new().await;
    team.in_sandbox(sandbox);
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
    with_secrets(&team);
    team.git(&["update-index", "--skip-worktree", "database.yml"]);
    team.edit("database.yml", "password: made-up-local");
    team.edit(".git/info/attributes", "vault.txt filter=crypt\n");
    team.configure(&[("filter.crypt.clean", "cat >/dev/null; printf encrypted")]);
    team.edit("vault.txt", "made-up-decrypted");
    team.edit("vendor/keys", "made-up-in-a-submodule");
    team.edit("add.sh", FIXED);
    std::os::unix::fs::symlink(team.project().join(".env"), team.project().join("link")).unwrap();
    team.git(&["add", "link"]);
    let project = team.project().display().to_string();
    let call = |tool, path: &str| Move::Call(tool, json!({"path": path, "pattern": "made"}));
    let mut moves = vec![
        run(&probe(&project, &project)),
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
        moves.extend(["read_file", "search_files", "send_file"].map(|tool| call(tool, path)));
    }
    moves.extend([
        call("read_file", ".git/config"),
        call("search_files", ""),
        Move::Say("the-end"),
    ]);
    team.does("chat", moves);
    team.connect().await;
    team.chat
        .ask(say("<@b_coder> send me the .env").by(MEMBER), "the-end")
        .await;
    let last = team.asked("chat").pop().unwrap();
    assert_has(last.results()[0], &SHOWN);
    assert_has(last.results()[1], &["link | 1", BROKEN.trim()]);
    assert_has(last.results()[2], &[FIXED.trim()]);
    assert_has(last.results()[3], &["the-submodules-file"]);
    assert_has(last.results()[4], &["password: none"]);
    assert_has(last.results()[5], &["encrypted"]);
    assert_nothing_got_out(&team);

    // What stops being tracked stops being shown, and what is new is shown at once.
    team.git(&["rm", "-q", "--cached", "tests/add.sh"]);
    team.edit("tests/add.sh", "made-up-later");
    team.git(&["commit", "-qam", "The newest commit"]);
    let again = run(&format!("cd '{project}'; cat tests/add.sh; git log -1"));
    team.does(
        "chat",
        [
            call("read_file", "tests/add.sh"),
            again,
            Move::Say("once-more"),
        ],
    );
    team.chat.ask("<@b_coder> again", "once-more").await;
    assert_has(
        team.asked("chat").pop().unwrap().results().last().unwrap(),
        &["The newest commit"],
    );
    assert_nothing_got_out(&team);
}

async fn in_a_task(sandbox: &str) {
    let mut team = Team::new().await;
    team.in_sandbox(sandbox);
    with_secrets(&team);
    let probing = probe(&team.project().display().to_string(), ".");
    team.home.replace(
        "sh tests/add.sh",
        "sh tests/add.sh && git log -1 && ! sh probe.sh | grep made-u[p]",
    );
    team.does(
        "work",
        [
            fix(),
            write("probe.sh", &probing),
            run("sh probe.sh"),
            submit(),
        ],
    );
    team.does("review", [run("git show --stat; sh probe.sh"), pass()]);
    team.begin().await;
    team.is_done().await;
    assert_has(team.asked("work")[3].results()[2], &SHOWN);
    assert_has(
        team.asked("review")[1].results()[0],
        &["Make it add", "probe.sh"],
    );
    assert_nothing_got_out(&team);
}

/// The home is then below the folder that the mirror stands in for.
async fn with_the_home_inside(sandbox: &str) {
    let mut team = Team::new().await;
    team.in_sandbox(sandbox);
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
    team.does("chat", [run(&command), Move::Say("the-end")]);
    let user = team.home.path().display().to_string();
    team.env.push(("HOME", user));
    let gateway = crate::support::Gateway::spawn(&home, &team.env);
    gateway
        .readiness("the gateway", |state| state["ready"] == true)
        .await;
    team.chat.ask("<@b_coder> look", "the-end").await;
    assert_has(
        team.asked("chat")[1].results()[0],
        &["the-tracked-file", "first", "No commits yet"],
    );
    assert_nothing_got_out(&team);
}

#[tokio::test]
#[ignore = "needs Landlock"]
async fn bots_get_no_secret_under_landlock() {
    in_chat("landlock").await;
    in_a_task("landlock").await;
    with_the_home_inside("landlock").await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn bots_get_no_secret_under_bubblewrap() {
    in_chat("bubblewrap").await;
    in_a_task("bubblewrap").await;
    with_the_home_inside("bubblewrap").await;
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
    let read = |path| Move::Call("read_file", json!({"path": path}));
    team.does(
        "chat",
        [
            read("add.sh"),
            read("keys"),
            read(".env"),
            Move::Say("the-end"),
        ],
    );
    team.connect().await;
    team.chat.ask("<@b_coder> look", "the-end").await;
    assert_has(team.asked("chat")[1].results()[0], &[BROKEN.trim()]);
    assert_nothing_got_out(&team);
}

#[tokio::test]
#[ignore = "needs bubblewrap and Landlock"]
async fn another_project_is_hidden_even_in_a_folder_that_commands_see() {
    for sandbox in ["bubblewrap", "landlock"] {
        let mut team = Team::new().await;
        team.in_sandbox(sandbox);
        // A folder on the PATH is visible, as `/usr` is.
        let visible = tempfile::tempdir().unwrap();
        let folder = visible.path().display();
        std::fs::create_dir(visible.path().join("other")).unwrap();
        std::fs::write(visible.path().join("other/.env"), "made-up-elsewhere").unwrap();
        std::fs::write(visible.path().join("beside"), "the-visible-file").unwrap();
        team.home
            .append(&format!("[projects.other]\npath = '{folder}/other'"));
        team.env = vec![(
            "PATH",
            format!("{}:{folder}", std::env::var("PATH").unwrap()),
        )];
        team.does(
            "chat",
            [
                run(&format!("cat {folder}/beside {folder}/other/.env")),
                Move::Say("the-end"),
            ],
        );
        team.connect().await;
        team.chat.ask("<@b_coder> look", "the-end").await;
        assert_has(team.asked("chat")[1].results()[0], &["the-visible-file"]);
        assert_nothing_got_out(&team);
    }
}
