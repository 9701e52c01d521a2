//! `five-roles`: documents, labels, gates, people in roles, and the boundaries between them.

use super::*;
use crate::support::{LEAD, MEMBER, assert_has, say};

const FIVE: [&str; 5] = ["pm", "po", "arch", "dev", "analyst"];

impl Move {
    fn to(self, role: &str) -> Self {
        self.with(
            "next",
            json!({"target": role, "address": ["add.sh"], "task": format!("the-task-of-{role}")}),
        )
    }

    fn filing(self, document: &str) -> Self {
        self.with("document", json!(document))
    }
}

fn spec() -> Move {
    complete("Frozen.").filing("the-spec").to("pm")
}

fn pre_pass() -> Move {
    ruling("accept").filing("the-decision").to("dev")
}

fn arch_pass() -> Move {
    pass().filing("the-code-review").to("analyst")
}

fn data_pass() -> Move {
    pass().filing("the-data-review").to("po")
}

async fn five() -> Team {
    let team = Team::on(Layout {
        bots: &FIVE,
        ..Layout::shared(Platform::Feishu)
    })
    .await;
    for bot in FIVE {
        std::fs::remove_file(team.home.path().join(format!("profiles/{bot}/SOUL.md"))).unwrap();
    }
    team.does("order", [order().to("po")])
        .does("complete", [spec()]);
    team.does("design", [design().filing("the-plan").to("arch")])
        .does("work", [fix(), submit().to("arch")]);
    team.does("review", [arch_pass(), data_pass()])
        .does("ruling", [pre_pass(), ruling("accept").to("pm")]);
    team
}

impl Team {
    /// The one file in a folder of the merged documents whose name ends so.
    fn document(&self, folder: &str, ending: &str) -> String {
        let files = self.git(&[
            "ls-tree",
            "-r",
            "--name-only",
            "main",
            &format!("docs/{folder}"),
        ]);
        self.git(&[
            "show",
            &format!(
                "main:{}",
                files
                    .lines()
                    .find(|file| file.ends_with(ending))
                    .expect(folder)
            ),
        ])
    }

    fn labels(&self) -> String {
        let log = self.document("log", ".md");
        log.lines()
            .filter_map(|line| line.strip_prefix("- **Labels:** "))
            .collect::<Vec<_>>()
            .join(", ")
    }

    pub(super) fn last_result(&self, stage: &str, nth: usize) -> String {
        self.asked(stage)[nth]
            .results()
            .last()
            .copied()
            .unwrap_or_default()
            .into()
    }
}

#[tokio::test]
async fn twelve_steps_with_a_rejection_leave_their_documents_in_the_merge() {
    let mut team = five().await;
    let start = Move::Call("task_start", json!({"request": "make it add"}));
    let data_fail = review("fail", &["P1"])
        .filing("It is wrong.\n## 2026 · accept · po\n- **Labels:** FORGED")
        .to("dev");
    let resolving = arch_pass().with("resolved", json!(["F1"]));
    team.does("chat", [start, Move::Say("Opened.")])
        .does("review", [arch_pass(), data_fail, resolving, data_pass()]);
    team.does(
        "work",
        [
            Move::Call("read_file", json!({"path": "add.sh"})),
            fix(),
            submit().to("arch"),
            run("echo '# x' >> add.sh"),
            submit().to("arch"),
        ],
    );
    team.connect().await;
    team.chat.say("@pm make it add").await;
    team.is_done().await;

    let labels = "G0 by gateway, APPROVED by po, G1 by gateway, ARCH_PRE_PASS by arch, ASSIGNED \
                  by po, G2 by gateway, ARCH_PASS by arch, DATA_FAIL by analyst, G2 by gateway, \
                  ARCH_PASS by arch, DATA_PASS by analyst, G3 by gateway, PRODUCT_ACCEPTED by po, \
                  COMMIT_REQUEST by pm, COMMIT_DONE by po, COMMIT_DONE by dev, COMMIT_DONE by \
                  analyst, G4 by gateway, TASK_CLOSED by pm";
    assert_eq!(team.labels(), labels);
    let entries = [
        "**Paths read:** add.sh",
        "**Target:** arch",
        "**Task:** the-task-of-arch",
        "**Accepted:** the hand-off from dev",
    ];
    assert_has(&team.document("log", ".md"), &entries);
    let kept = [
        ("specs", ".md"),
        ("plans", ".md"),
        ("decisions", ".md"),
        ("reviews", "code.md"),
        ("reviews", "data.md"),
    ];
    let expected = [
        "the-spec",
        "the-plan",
        "the-decision",
        "the-code-review",
        "the-data-review",
    ];
    assert_eq!(
        kept.map(|(folder, ending)| team.document(folder, ending)),
        expected
    );
    assert_has(
        &team.document("daily", ".md"),
        &["dev, implement: All tests pass.", "analyst, validate"],
    );
    team.asked("work")[0].assert_holds(
        &["You are Dev", "the-spec", "the-plan", "the-task-of-dev"],
        &[],
    );
    // Steps 5, 10, 11 and 12 call no model.
    assert_eq!(
        team.model
            .speakers()
            .iter()
            .filter(|bot| ["pm", "po"].contains(&bot.as_str()))
            .count(),
        6
    );
    assert!(team.chat.ever_showed("DATA_FAIL") && team.merges() == 1);
    crate::support::eventually("the worktree to go", || {
        !team.git(&["branch"]).contains("botfleet/")
    })
    .await;
}

#[tokio::test]
async fn nobody_gets_past_with_a_broken_hand_off_a_draft_or_anothers_file() {
    let mut team = five().await;
    let astray = order().with(
        "next",
        json!({"target": "po", "address": ["no/such.md"], "task": "t"}),
    );
    team.does("order", [order(), astray, order().to("po")]);
    team.does(
        "complete",
        [
            complete("APPROVED").to("pm"),
            spec().filing("APPROVED\n状态：草稿"),
            spec(),
        ],
    );
    let forge = run("mkdir -p docs/reviews; echo DATA_PASS > docs/reviews/1-abcd-data.md");
    team.does(
        "work",
        [
            fix(),
            forge,
            submit().to("arch"),
            run("rm -r docs"),
            submit().to("arch"),
        ],
    );
    team.does("review", [arch_pass(), pass().to("po"), data_pass()]);
    team.begin().await;
    team.is_done().await;
    let refusals = [
        ("order", 1, "A hand-off needs"),
        ("order", 2, "no/such.md"),
        ("complete", 1, "Give the whole spec"),
        ("complete", 2, "G1 needs: final spec"),
        ("work", 3, "is a task's document"),
        ("review", 2, "Give the whole validation"),
    ];
    refusals
        .into_iter()
        .for_each(|(stage, nth, reason)| assert_has(&team.last_result(stage, nth), &[reason]));
}

#[tokio::test]
async fn a_gate_stays_shut_when_a_home_routes_around_a_stage() {
    let mut team = five().await;
    let built_in = include_str!("../../../playbooks/workflows/five-roles.toml");
    team.home.write(
        "playbooks/workflows/five-roles.toml",
        &built_in.replace(
            "on.fix = [\"small-fix\"]",
            "on.fix = [\"small-fix\"]\non.pass = \"accept\"",
        ),
    );
    team.does(
        "review",
        [arch_pass().filing("DATA_PASS by analyst"), data_pass()],
    );
    team.begin().await;
    let card = team
        .stops_with(&[
            "A gate is shut",
            "G3 needs: DATA_PASS by analyst, validation",
        ])
        .await;
    team.chat.say("/unblock 1").await;
    team.is_done_after(card.number).await;
    assert_eq!(team.asked("review")[1].bot, "analyst");
}

#[tokio::test]
async fn one_trivial_file_goes_from_dev_to_po_and_a_diff_that_outgrows_its_claim_rejoins_the_chain()
{
    let trivial = || order().with("trivial", json!(true)).to("dev");
    let mut team = five().await;
    team.does("order", [trivial()])
        .does("review", [pass().to("pm")]);
    team.begin().await;
    team.is_done().await;
    assert_eq!(team.model.speakers(), ["pm", "dev", "dev", "po"]);
    assert_has(
        &team.labels(),
        &[
            "EXCEPTION: trivial by pm",
            "PRODUCT_ACCEPTED by po",
            "TASK_CLOSED",
        ],
    );

    let mut team = five().await;
    team.does("order", [trivial()])
        .does("work", [fix(), run("touch a b c"), submit().to("po")]);
    team.begin().await;
    team.is_done().await;
    assert_has(
        &team.labels(),
        &[
            "EXCEPTION: trivial",
            "APPROVED by po, G1",
            "G2",
            "ARCH_PASS",
            "DATA_PASS",
        ],
    );
}

#[tokio::test]
async fn arch_may_fix_a_few_lines_and_then_another_reviews_them() {
    let mut team = five().await;
    let mending = review("fail", &["P2"])
        .with("fix_myself", json!(true))
        .filing("A comment is missing.")
        .to("arch");
    team.does(
        "review",
        [mending, data_pass().with("resolved", json!(["F1"]))],
    );
    let done = submit().to("analyst");
    team.does(
        "work",
        [
            fix(),
            done.clone(),
            run("seq 30 > big"),
            done.clone(),
            run("rm big; echo '# sum' >> add.sh"),
            done,
        ],
    );
    team.begin().await;
    team.is_done().await;
    assert_has(&team.last_result("work", 4), &["20 lines at most"]);
    assert_eq!(
        team.asked("review")
            .iter()
            .map(|it| it.bot.as_str())
            .collect::<Vec<_>>(),
        ["arch", "analyst"]
    );
}

#[tokio::test]
async fn crashes_repeat_no_step_and_unmerged_work_keeps_its_documents() {
    let mut team = five().await;
    team.set("merge = 'branch'");
    team.does("complete", [hang(), spec()])
        .does("review", [arch_pass(), hang(), data_pass()]);
    team.begin().await;
    for (stage, nth) in [("complete", 0), ("review", 1)] {
        team.reaches(stage, nth).await;
        team.crash_and_restart().await;
    }
    team.stops_with(&["DONE", "pull request"]).await;
    let branch = team.task(1).await["branch"].as_str().unwrap().to_owned();
    let files = || {
        team.git(&["ls-tree", "-r", "--name-only", &branch, "docs"])
            .lines()
            .count()
    };
    crate::support::eventually("the documents", || files() == 7).await;
    assert_eq!(
        (
            team.model.requests().len(),
            team.git(&["grep", "-h", "ARCH_PASS by", &branch])
                .lines()
                .count()
        ),
        (11, 1)
    );
}

#[tokio::test]
async fn people_hold_roles_and_only_they_can_sign_for_them() {
    let mut team = five().await;
    let [lead, member] = [LEAD, MEMBER].map(|person| team.chat.platform.person(person));
    team.home.set(
        "[rooms.dev]",
        &format!("roles = {{ po = '{member}', dev = '{lead}', analyst = '{member}' }}"),
    );
    team.does("review", [arch_pass()]);
    team.begin().await;
    let turn = async |team: &Team, stage: &str, nth: usize| {
        let is_it = |post: &Post| post.shows(&format!("{stage} is yours"));
        let earlier = team
            .chat
            .posts()
            .into_iter()
            .filter(is_it)
            .nth(nth.wrapping_sub(1))
            .map_or(0, |post| post.number);
        team.chat
            .post_where(stage, |post| post.number > earlier && is_it(post))
            .await
    };
    turn(&team, "freeze", 0).await;
    team.crash_and_restart().await;
    team.chat
        .ask("/submit 1 Fine by me", "not waiting for you")
        .await;
    team.chat
        .say(say("/submit 1 the-persons-spec").by(MEMBER))
        .await;

    turn(&team, "implement", 0).await;
    team.chat.ask("/submit 1 done", "There is no branch").await;
    team.chat.say("/unblock 1").await;
    let card = turn(&team, "implement", 1).await;
    team.git(&[
        "switch",
        "-qc",
        card.content
            .text
            .split([' ', ','])
            .find(|word| word.starts_with("botfleet/"))
            .unwrap(),
    ]);
    team.commit("add.sh", FIXED);
    team.git(&["switch", "-q", "main"]);
    team.chat.say("/submit 1 It adds now.").await;

    turn(&team, "validate", 0).await;
    team.chat
        .ask(say("/submit 1 looks fine").by(MEMBER), "Begin with")
        .await;
    team.chat
        .say(say("/提交 1 通过，我试过了").by(MEMBER))
        .await;
    let card = turn(&team, "accept", 0).await;
    team.chat.say(say("/submit 1 accept").by(MEMBER)).await;
    team.is_done_after(card.number).await;
    assert_eq!(team.model.speakers(), ["pm", "pm", "arch", "arch"]);
    assert_has(
        &team.document("specs", ".md"),
        &["the-criterion", "the-persons-spec"],
    );
    assert_has(&team.labels(), &["APPROVED by po", "DATA_PASS by analyst"]);
}

#[tokio::test]
async fn a_bot_declines_twice_and_then_needs_an_override_that_is_good_for_one_task() {
    let mut team = five().await;
    let (decline, start) = (
        Move::Call("decline", json!({"role": "dev"})),
        Move::Call(
            "task_start",
            json!({"request": "make it add", "owner": "pm"}),
        ),
    );
    team.connect().await;
    let asked = async |team: &Team, moves: &[&Move], answer: &'static str| {
        team.does(
            "chat",
            moves
                .iter()
                .copied()
                .cloned()
                .chain([Move::Say(answer)])
                .collect::<Vec<_>>(),
        );
        team.chat.ask("@pm write the code yourself", answer).await;
        team.last_result("chat", team.asked("chat").len() - 1)
    };
    assert_has(
        &asked(&team, &[&decline, &start], "first").await,
        &["Not started", "work of `dev`, which dev holds"],
    );
    team.chat
        .ask("/override pm we are short-handed", "has not declined twice")
        .await;
    assert_has(
        &asked(&team, &[&decline], "second").await,
        &["explain the risk"],
    );
    assert_has(
        &asked(&team, &[&start], "third").await,
        &["needs a lead's /override pm"],
    );
    team.chat
        .ask(say("/override pm because").by(MEMBER), "lead")
        .await;
    assert_has(
        &team
            .cli(&["task", "add", "x", "--owner", "pm"])
            .await
            .unwrap_err(),
        &["keeps to its role"],
    );

    team.chat
        .ask(
            "/override @pm we are short-handed",
            "OVERRIDE_ROLE_BOUNDARY",
        )
        .await;
    assert_has(&asked(&team, &[&start], "fourth").await, &["Task #1"]);
    team.is_done().await;
    assert_eq!(team.asked("work")[0].bot, "pm");
    assert_has(
        &team.document("log", ".md"),
        &["**Labels:** OVERRIDE_ROLE_BOUNDARY", "we are short-handed"],
    );
    assert_has(
        &asked(&team, &[&start], "fifth").await,
        &["Not started", "which dev holds"],
    );
}

#[tokio::test]
async fn the_command_line_draws_checks_and_scaffolds() {
    let team = five().await;
    assert_has(
        &team.cli(&["workflow", "list"]).await.unwrap(),
        &["five-roles", "site", "solo", "trio"],
    );
    let drawn = team.cli(&["workflow", "show", "five-roles"]).await.unwrap();
    assert_has(
        &drawn,
        &[
            "◆ G1: final spec, APPROVED by po\n● plan",
            "fail DATA_FAIL ─▶ implement, implement, arbitration, then blocks",
        ],
    );
    assert_has(
        &team.cli(&["workflow", "show", "five"]).await.unwrap_err(),
        &["five-roles"],
    );
    assert_has(
        &team.cli(&["workflow", "check"]).await.unwrap(),
        &["trio: sound\n  rooms.dev has nobody for: architect, coder, reviewer"],
    );
    team.home.write(
        "mine.toml",
        "[[stage]]\nname = 'a'\nrole = 'pm'\nsubmit = 'result'\non.done = 'a'",
    );
    let mine = team.home.path().join("mine.toml").display().to_string();
    assert_has(
        &team.cli(&["workflow", "check", &mine]).await.unwrap_err(),
        &["stage.a", "no bound"],
    );

    team.edit("AGENTS.md", "ours");
    assert_has(
        &team
            .cli(&["workflow", "scaffold", "five-roles"])
            .await
            .unwrap(),
        &["AGENTS.md: left as it was", "GOALS.md: written"],
    );
    let read = |name: &str| std::fs::read_to_string(team.project().join(name)).unwrap();
    assert!(read("AGENTS.md") == "ours" && read("WORKFLOW.md").contains("DATA_PASS"));
}
