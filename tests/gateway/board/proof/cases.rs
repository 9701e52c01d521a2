//! A review counts only if its cases run, and one of them touches the change.

use super::*;

fn passing(commands: &[&str]) -> Action {
    pass().with("falsification", cases(commands))
}

#[tokio::test]
async fn useless_cases_go_back_to_the_reviewer_and_the_third_time_block() {
    let mut team = Team::new().await;
    let reviews = [
        passing(&["no-such-runner add.sh", "test -s add.sh"]),
        passing(&["sh missing-attack.sh", "test -s add.sh"]),
        passing(&["ls", "false || exit 0"]),
        pass(),
    ];
    team.script("review", reviews);

    team.start_task().await;
    let blocked = team
        .expect_stop(&["BLOCKED", "No case of the review fails without the change"])
        .await;
    team.chat.say("/unblock 1").await;
    let done = team.expect_merge_after(blocked.number).await;

    done.assert_shows(&["Findings: 0"]);
    assert_eq!(team.requests("work").len(), 2);
    let reviews = team.requests("review");
    reviews[1].assert_prompt(&["could not run", "no-such-runner: command not found"], &[]);
    reviews[3].assert_prompt(&["none of them tests this change"], &[]);
}

#[tokio::test]
async fn cases_share_no_state_and_one_that_fails_only_on_the_base_counts() {
    let mut team = Team::on_green_base().await;
    team.set_project("setup = 'mkdir -p target; echo built > built'");
    team.script("work", [run("rm negate.sh"), submit()]);
    let scribble = "touch left target/left $CARGO_HOME/left; rm built add.sh";
    let look = "ls built add.sh && ! ls left && ! ls target/left && ! ls $CARGO_HOME/left";
    team.script("review", [passing(&[scribble, look, "! ls negate.sh"])]);

    team.start_task().await;
    team.expect_merge().await.assert_shows(&["Findings: 0"]);
}

#[tokio::test]
async fn a_finding_that_names_its_case_is_one_finding() {
    let mut team = Team::new().await;
    team.script(
        "work",
        [write("add.sh", "echo 5\n"), submit(), fix(), submit()],
    );
    let attack = "[ $(sh add.sh 1 1) = 2 ]";
    let finding = |case: &str| {
        let flaw = json!({
            "severity": "P2",
            "title": "always five",
            "evidence": "line 1",
            "proven_by": case,
        });
        review("fail", &[])
            .with("findings", json!([flaw]))
            .with("falsification", cases(&[attack]))
    };
    let reviews = [
        finding("another"),
        finding(&format!("case {attack}")),
        pass().with("resolved", json!(["F1"])),
    ];
    team.script("review", reviews);

    team.start_task().await;
    let done = team.expect_merge().await;

    done.assert_shows(&["Findings: 1.", "Cases run: 3."]);
    assert!(
        team.last_result("review", 1)
            .contains("No case is called `another`")
    );
    team.requests("work")[2].assert_prompt(&["F1 (P1) always five", attack], &["F2"]);
}

#[tokio::test]
async fn a_case_that_runs_on_the_base_is_the_coders_to_answer_for() {
    let mut team = Team::on_green_base().await;
    team.script("work", [run("rm negate.sh"), submit(), hang()]);
    team.script("review", [passing(&["bash negate.sh 1", "ls"])]);

    team.start_task().await;
    let returned = team.wait_for_request("work", 2).await;
    returned.assert_prompt(&["F1 (P1) case bash negate.sh 1"], &[]);
}
