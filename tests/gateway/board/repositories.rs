//! Repositories as teams have them: with submodules, signatures, a style, conventions, and more
//! than one project.

use super::*;
use crate::support::{MEMBER, assert_has, repository, say};

const ALLOW_FILES: &str = "protocol.file.allow=always";

impl Team {
    /// The project's test needs a file of the submodule `vendor/lib`.
    async fn with_submodule(library: &std::path::Path) -> Self {
        let team = Team::new().await;
        let library = library.to_str().unwrap();
        team.git(&["-c", ALLOW_FILES, "submodule", "add", library, "vendor/lib"]);
        team.commit(
            "tests/add.sh",
            &format!(". vendor/lib/lib.sh || exit 1\n{TEST}"),
        );
        team
    }

    fn last_message(&self) -> String {
        self.git(&["log", "-1", "--format=%B", "main"])
    }
}

#[tokio::test]
async fn a_submodule_can_be_used_and_a_change_inside_it_is_refused() {
    let library = repository(&[("lib.sh", "five=5\n")]);
    let mut team = Team::with_submodule(library.path()).await;
    team.edit("vendor/lib/lib.sh", "the person's own edit\n");
    let meddle = run("echo five=6 > vendor/lib/lib.sh; touch vendor/lib/new");
    let undo = run("echo five=5 > vendor/lib/lib.sh; rm vendor/lib/new; git status --short");
    team.script(
        "work",
        [fix(), meddle, submit(), undo, run("rm -r vendor"), submit()],
    );
    team.start_task().await;

    team.expect_merge().await;
    assert_has(
        &team.last_result("work", 3),
        &["submodule", "new file vendor/lib/new", "-five=5\n+five=6"],
    );
    assert!(team.last_result("work", 4).ends_with("\n M add.sh\n"));
    assert_has(&team.last_result("work", 6), &["vendor/lib/ was removed"]);
    assert_eq!(team.last_change(), "M\tadd.sh");
}

#[tokio::test]
async fn a_submodule_that_the_person_has_not_checked_out_is_fetched_or_named() {
    let library = repository(&[("lib.sh", "five=5\n")]);
    let mut team = Team::with_submodule(library.path()).await;
    team.git(&["submodule", "deinit", "-f", "--all"]);
    // Git fetches no submodule from a path unless the user has allowed that.
    team.start_task().await;
    let blocked = team
        .expect_stop(&["vendor/lib", "git submodule update"])
        .await;
    assert!(team.model.requests().is_empty());

    team.home
        .write("gitconfig", "[protocol \"file\"]\nallow = always\n");
    let settings = team.home.path().join("gitconfig").display().to_string();
    team.env.push(("GIT_CONFIG_GLOBAL", settings));
    team.crash_and_restart().await;
    team.chat.say("/unblock 1").await;
    team.expect_merge_after(blocked.number).await;
    assert!(!team.project().join("vendor/lib/lib.sh").exists());
}

#[tokio::test]
async fn a_commit_has_the_repositorys_style_its_authors_last_words_and_who_asked() {
    let mut team = Team::new().await;
    for subject in [
        "feat: subtract",
        "fix(add): print it (#7)",
        "docs: explain it",
    ] {
        team.git(&["commit", "--allow-empty", "-qm", subject]);
    }
    let saying = |message: &str| submit().with("commit_message", json!(message));
    let last = saying("Fix the sign\n\nIt subtracted.\nSigned-off-by: Lena");
    team.script(
        "work",
        [
            write("add.sh", "echo 4\n"),
            saying("a first try"),
            fix(),
            last,
        ],
    );
    team.connect().await;
    team.chat.say(say("/task make it add").by(MEMBER)).await;

    team.expect_merge().await;
    team.requests("work")[0].assert_prompt(&["- fix(add): print it"], &["#7"]);
    team.requests("review")[0].assert_prompt(&[], &["It subtracted."]);
    assert_eq!(
        team.last_message(),
        "fix: fix the sign\n\nIt subtracted.\n\nRequested-by: Milo\nBotfleet-Task: 1"
    );
}

#[tokio::test]
#[ignore = "needs ssh-keygen"]
async fn a_repository_that_signs_gets_its_users_signature_or_blocks_before_any_work() {
    let mut team = Team::new().await;
    let key = team.home.path().join("key").display().to_string();
    team.set_git_config(&[
        ("commit.gpgsign", "true"),
        ("gpg.format", "ssh"),
        ("user.signingkey", &key),
        ("user.name", "Lena"),
        ("user.email", "lena@example.invalid"),
    ]);
    team.start_task().await;
    let blocked = team
        .expect_stop(&["signs its commits", "commit.gpgsign"])
        .await;
    assert!(team.model.requests().is_empty());

    let arguments = ["-q", "-t", "ed25519", "-N", "", "-f", &key];
    assert!(
        Command::new("ssh-keygen")
            .args(arguments)
            .status()
            .unwrap()
            .success()
    );
    team.chat.say("/unblock 1").await;
    team.expect_merge_after(blocked.number).await;
    let signer = format!("lena@example.invalid {}", team.home.read("key.pub"));
    team.home.write("signers", &signer);
    team.set_git_config(&[("gpg.ssh.allowedSignersFile", "../signers")]);
    let format = "--format=%G? %an %ce";
    assert_eq!(
        team.git(&["log", "-1", format]),
        "G b_coder lena@example.invalid"
    );
}

#[tokio::test]
async fn git_crypt_is_named_before_any_model_is_called() {
    let mut team = Team::new().await;
    team.commit(".gitattributes", "secret filter=git-crypt\n");
    team.set_git_config(&[("filter.git-crypt.smudge", "git-crypt smudge")]);
    team.start_task().await;
    team.expect_stop(&["unlocked with git-crypt", "not unlocked"])
        .await;
    assert!(team.model.requests().is_empty());
}

#[tokio::test]
async fn conventions_come_from_the_top_and_from_the_folders_that_the_work_touches() {
    let mut team = Team::new().await;
    team.edit("CLAUDE.md", "top-rule");
    team.edit("tests/AGENTS.md", "tests-rule");
    team.edit("tests/CLAUDE.md", "hidden-rule");
    team.edit("web/CLAUDE.md", "web-rule");
    team.commit(".github/CONTRIBUTING.md", "long-guide");
    team.script("work", [hang()]);
    team.start_task().await;

    team.wait_for_request("work", 0).await.assert_prompt(
        &[
            "top-rule",
            "tests-rule",
            "- web/CLAUDE.md",
            ".github/CONTRIBUTING.md",
        ],
        &["hidden-rule", "web-rule", "long-guide"],
    );
    team.requests("design")[0].assert_prompt(&["web-rule"], &[]);
}

#[tokio::test]
async fn a_project_may_be_a_folder_of_a_monorepo_and_a_change_outside_it_needs_a_lead() {
    let mut team = Team::new().await;
    team.edit("apps/sum/add.sh", BROKEN);
    team.edit("apps/sum/AGENTS.md", "sum-rule");
    team.edit("shared.sh", "true\n");
    team.commit(
        "apps/sum/tests/add.sh",
        &format!(". ../../shared.sh\n. ./made\n{TEST}"),
    );
    team.home
        .replace(&format!("{PROJECT:?}"), &format!("'{PROJECT}/apps/sum'"));
    team.set_project("setup = 'echo true > made'\nmerge = 'auto'\nafter_merge = 'pwd -P'");
    team.script("work", [write("apps/sum/add.sh", FIXED), submit()]);
    team.start_task().await;

    let done = team.next_stop_after(0).await;
    done.assert_shows(&["DONE", "and deployed"]);
    assert_eq!(team.last_change(), "M\tapps/sum/add.sh");
    team.requests("work")[0].assert_prompt(&["the folder apps/sum", "sum-rule"], &[]);
    assert_has(
        &team.cli(&["task", "show", "1"]).await.unwrap(),
        &["app/apps/sum\n"],
    );

    team.script("work", [write("shared.sh", "true # changed\n"), submit()]);
    team.chat.say("/task another").await;
    let question = team.next_stop_after(done.number).await;
    question.assert_shows(&["May it be merged", "shared.sh"]);
}
