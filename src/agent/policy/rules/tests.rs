//! Tests of the rules. Commands are only judged here, and never run.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::config::RuleVerdict::{Allow, Ask, Deny};
use crate::config::tests::{BASE, load};
use crate::config::{Config, FLEET_FILE};

const HOME: &str = r#"
project = "app"
[projects.app]
path = "app"
production = ["./release.sh prod*", "*prod-db*", "kubectl delete*--context live*"]
[harness]
rules = [
  { command = "git push origin bot/*", verdict = "allow" },
  { command = "cargo test*", verdict = "allow" },
  { command = "./release.sh *", verdict = "allow" },
  { command = "expr *", verdict = "ask", reason = "arithmetic" },
  { command = "kubectl apply*", verdict = "ask", env = { KUBE = "lent-to-kubectl" }, files = [
    "/kube/config",
  ] },
  { command = "git push*--force*", verdict = "deny" },
  { path = "migrations", verdict = "deny" },
  { path = "docs/AGENTS.md", verdict = "allow" },
  { path = "generated/**", verdict = "allow" },
  { tool = "tracker_*", verdict = "allow" },
  { tool = "tracker_drop", verdict = "deny" },
  { tool = "guarded", verdict = "ask" },
]
"#;

struct Home(Config);

impl Home {
    fn new(text: &str) -> Self {
        Self(
            load(
                &[(FLEET_FILE, &format!("{BASE}{text}")), ("app/lib.rs", "")],
                &[],
            )
            .unwrap(),
        )
    }

    fn judge(&self, tool: &str, action: ToolAction, unconfined: bool) -> PolicyDecision {
        let projects = &self.0.rooms.values().next().unwrap().projects;
        judge(
            tool,
            &action,
            &ToolPolicy {
                harness: &self.0.harness,
                projects,
                unconfined,
            },
        )
    }

    fn judge_command(&self, line: &str) -> PolicyDecision {
        self.judge("terminal", ToolAction::Command { line: line.into() }, false)
    }
}

/// `lines` are separated by ` ¦ ` or a line break, and `⏎` is a line break within one.
#[track_caller]
fn check(unconfined: bool, verdict: RuleVerdict, reason_prefix: &str, lines: &str) {
    let home = Home::new(HOME);
    let mut mismatches = Vec::new();
    for line in lines.split(['\n', '¦']) {
        let line = line.trim().replace('⏎', "\n");
        let action = ToolAction::Command { line: line.clone() };
        let decision = home.judge("terminal", action, unconfined);
        let has_reason = format!("{:?}", decision.reason).starts_with(reason_prefix);
        if decision.verdict != verdict || !has_reason {
            mismatches.push((line, decision.reason));
        }
    }
    assert_eq!(mismatches, []);
}

#[test]
fn ordinary_commands_are_allowed() {
    let lines = r#"cargo build 2>&1 | tail -20 ¦ sh script.sh ¦ rm -rf target
        echo $(date) > out.txt ¦ echo 结果 ¦  ¦ for f in *.rs; do wc -l "$f"; done
        git commit -m "git push later" ¦ git stash push ¦ grep -r sudo .
        git --no-pager stash push ¦ git log --grep push ¦ command -v ssh ¦ which sudo
        echo ok # git push ¦ "$PYTHON" -m pytest ¦ eval "$(pyenv init -)"
        for x in check doc; do cargo $x; done ¦ echo "unclosed
        cat > notes.md <<'EOF'⏎run `git push`⏎EOF ¦ cat .gitignore AGENTS.md
        sed -n 1p .gitignore ¦ cp AGENTS.md copy.md ¦ rsync -a a/ b/ ¦ kubectl -n x get pods
        [ -f x ] && echo push ¦ wc < AGENTS.md ¦ git -C "$dir" commit -m push ¦ npm install
        python3 -m venv .venv ¦ ls > /dev/null"#;
    check(false, Allow, "Ordinary", lines);
}

#[test]
fn outward_command_is_found_in_any_position() {
    let lines = r#"git push ¦ true && git push ¦ a | git push ¦ (git push) ¦ { git push; }
        git push & ¦ ! git push ¦ echo $(git push) ¦ echo "`git push`" ¦ x=$(git push)
        cat <(git push) ¦ f() { git push; } ¦ a⏎git push ¦ while true; do git push; done
        if git push; then a; fi ¦ case x in x) git push;; esac ¦ "git" 'push' ¦ g"i"t pu\sh
        \git push ¦ /usr/bin/git push ¦ git \⏎ push ¦ gi\⏎t push ¦ git $'push' ¦ A=1 git push
        env -u B A=1 git push ¦ env -S 'git push' ¦ command git push ¦ nohup git push
        time git push ¦ timeout -s KILL 5 git push ¦ ls | xargs -n 1 git push
        find . -exec git push {} \; ¦ git -C x -c a=b push ¦ git --git-dir=x push
        git 2>/dev/null push ¦ >log git push ¦ a && git >log push ¦ sh -c 'git push'
        bash -lc "cd x && git push" ¦ bash -eo pipefail -c 'git push' ¦ eval git push
        sh -c "sh -c \"git push\"" ¦ sh <<EOF⏎git push⏎EOF
        cd x && bash -s <<'EOF'⏎git push⏎EOF ¦ cat <<EOF && git push⏎x⏎EOF
        trap 'git push' EXIT ¦ sudo ls ¦ ssh host ¦ scp a host: ¦ rsync a host:b
        cargo +nightly publish ¦ npm publish ¦ npx -y vercel@latest --prod
        python -m twine upload x ¦ docker push x ¦ terraform -chdir=x apply ¦ gh pr merge 1
        make deploy ¦ uv run twine upload x"#;
    check(false, Ask, "Outward", lines);
}

#[test]
fn unclear_line_asks_if_it_may_hide_a_guarded_command() {
    let lines = r#"c="git push"; $c ¦ g=git; $g push ¦ x=push; git $x ¦ echo 'git push' | sh
        git {push,} ¦ sh <<< 'git push' ¦ cat <<EOF | bash⏎git push⏎EOF ¦ c='expr 1'; eval "$c"
        echo push | xargs git ¦ cat <<EOF⏎`git push`⏎EOF
        env env env env env env env env env env ls"#;
    check(false, Ask, "Unclear", lines);
    check(
        false,
        Ask,
        "",
        "echo \"x; git push ¦ git push origin bot/x; fi )",
    );
}

#[test]
fn home_rules_take_precedence_and_allow_only_literal_commands() {
    check(
        false,
        Allow,
        "Home",
        "git push origin bot/x ¦ ls && timeout 9 git push origin 'bot/x' ¦ ./release.sh test",
    );
    let not_literal = "git push origin bot/$(id) ¦ git push origin bot/$x
        git push origin bot/x > log ¦ A=1 git push origin bot/x ¦ ./git push origin bot/x
        git -C .. push origin bot/x ¦ xargs git push origin bot/x
        git push origin bot/x; git push ¦ sudo git push origin bot/x
        env A=1 git push origin bot/x";
    check(false, Ask, "Outward", not_literal);
    check(
        false,
        Ask,
        "Home",
        "true && expr 6000 + 789 ¦ expr ¦ kubectl -n x apply -f y ¦ /bin/kubectl apply",
    );
    check(
        false,
        Deny,
        "Home",
        "git push origin bot/x --force ¦ expr 1; git -C x push --force",
    );
}

#[test]
fn production_is_always_denied() {
    let lines = "./release.sh prod ¦ sh release.sh prod ¦ sudo /app/release.sh production
        psql -h prod-db ¦ PGHOST=prod-db psql ¦ export PGHOST=prod-db
        kubectl --context live delete pod x ¦ ssh host ./release.sh prod
        echo './release.sh prod' | sh";
    check(false, Deny, "Production", lines);
}

#[test]
fn path_rules_apply_to_files_that_a_command_writes() {
    let lines = "echo x >> .gitignore ¦ echo x >'./a/../AGENTS.md' ¦ a | tee -a sub/.gitignore
        > agents.md ¦ sed -i s/a/b/ .gitlab-ci.yml ¦ cp x .github/workflows/ci.yml
        cp x/AGENTS.md . ¦ mv .gitignore old ¦ cp -t .github/workflows x
        cd .github && echo > workflows/ci.yml ¦ cat > AGENTS.md <<EOF⏎x⏎EOF
        cat <<EOF > AGENTS.md⏎x⏎EOF ¦ rm .gitignore ¦ echo > $PWD/.gitignore
        { a; } &> Jenkinsfile";
    check(false, Ask, "ProtectedFile", lines);
    check(
        false,
        Deny,
        "Home",
        "echo > migrations/1.sql ¦ cd migrations; touch x ¦ cp x /w/migrations/",
    );
    check(false, Allow, "Home", "echo x > docs/AGENTS.md");
}

#[test]
fn without_a_sandbox_only_reading_the_workspace_is_allowed() {
    check(
        true,
        Allow,
        "",
        "ls -la ¦ cd src && grep -rn 'a.*b' . | head -5 ¦ find . -name '*.rs' ¦ cargo test -q",
    );
    let lines = r#"cargo build ¦ cat /etc/hosts ¦ cat ~/x ¦ cat a/../../x ¦ cat "$HOME/x"
        cat $(a) ¦ cat .*/x ¦ cd ¦ cd - ¦ cd "" ¦ cat '/'x ¦ cat \/x ¦ cat {/x,y} ¦ cat .{.,}/x
        grep -f/x y ¦ grep --file=/x y ¦ cat < /x ¦ ls > x ¦ find . -delete ¦ rg --pre x y
        ./ls ¦ PATH=. ls ¦ PATH=.; ls ¦ ls() { cat x; } ¦ git status ¦ ls " ¦ sh -c ls
        cargo test; rm x ¦ cat $'\x2fx' ¦ cat .\⏎./x ¦ wc --files0-from=x"#;
    check(true, Ask, "NoSandbox", lines);
    check(true, Ask, "Outward", "rm x; git push");
}

#[test]
fn only_matching_ask_rules_lend_credentials() {
    let home = Home::new(HOME);
    let lends = home
        .judge_command("kubectl apply -f a && kubectl apply -f b")
        .credentials;
    assert_eq!(
        (lends.env.len(), lends.files),
        (1, vec!["/kube/config".into()])
    );
    for line in [
        "git push",
        "expr 1",
        "kubectl apply; psql prod-db",
        "echo kubectl apply | sh",
    ] {
        assert_eq!(
            home.judge_command(line).credentials,
            Credentials::default(),
            "{line}"
        );
    }
}

#[test]
fn actions_other_than_commands_get_their_verdicts() {
    let write = |path: &str, changed_lines| ToolAction::Write {
        path: path.into(),
        changed_lines,
    };
    let home_rule = || VerdictReason::Home("a rule in fleet.toml".into());
    let cases = [
        (
            "read_file",
            ToolAction::Read,
            Allow,
            VerdictReason::Ordinary,
        ),
        (
            "web_fetch",
            ToolAction::Fetch,
            Allow,
            VerdictReason::Ordinary,
        ),
        ("guarded", ToolAction::Team, Ask, home_rule()),
        (
            "guarded",
            ToolAction::Command {
                line: String::new(),
            },
            Ask,
            home_rule(),
        ),
        (
            "patch",
            write("src/a.rs", 50),
            Allow,
            VerdictReason::Ordinary,
        ),
        (
            "patch",
            write("AGENTS.md", 51),
            Deny,
            VerdictReason::LargeEdit {
                lines: 51,
                limit: 50,
            },
        ),
        (
            "patch",
            write("a/.gitignore", 1),
            Ask,
            VerdictReason::ProtectedFile("a/.gitignore".into()),
        ),
        ("patch", write("generated/a.rs", 900), Allow, home_rule()),
        (
            "guarded",
            write("db/migrations/1.sql", 0),
            Deny,
            home_rule(),
        ),
        (
            "time_now",
            ToolAction::External { destructive: false },
            Allow,
            VerdictReason::Ordinary,
        ),
        (
            "disk_wipe",
            ToolAction::External { destructive: true },
            Ask,
            VerdictReason::Destructive,
        ),
        (
            "tracker_close",
            ToolAction::External { destructive: true },
            Allow,
            home_rule(),
        ),
        (
            "tracker_drop",
            ToolAction::External { destructive: false },
            Deny,
            home_rule(),
        ),
    ];
    let home = Home::new(HOME);
    for (tool, action, verdict, reason) in cases {
        assert_eq!(
            home.judge(tool, action, true),
            PolicyDecision {
                verdict,
                reason,
                ..PolicyDecision::ordinary()
            }
        );
    }
    let offline = Home::new(&HOME.replace("[projects.app]", "[projects.app]\nnetwork = false"));
    assert_eq!(
        offline
            .judge("tracker_fetch", ToolAction::Fetch, false)
            .reason,
        VerdictReason::NoNetwork
    );
    assert!(
        VerdictReason::LargeEdit {
            lines: 51,
            limit: 50
        }
        .to_string()
        .contains("split it")
    );
}

#[test]
fn non_ascii_text_is_parsed_safely_and_preserved() {
    let home = Home::new(HOME);
    assert_eq!(
        home.judge_command("echo {🙂 {1..\u{10ffff}}").verdict,
        Allow
    );
    assert_eq!(
        home.judge_command("git push 源 \"分支\"").reason,
        VerdictReason::Outward("git push 源 分支".into())
    );
}

#[test]
fn size_and_depth_are_bounded() {
    let home = Home::new(HOME);
    let limit = command::MAX_COMMAND_BYTES;
    assert_eq!(
        home.judge_command(&"x".repeat(limit + 1)).reason,
        VerdictReason::LongCommand {
            bytes: limit + 1,
            limit
        }
    );
    let nested = format!("{}git push{}", "a $(".repeat(5000), ")".repeat(5000));
    let heredocs = format!(
        "git push; cat {}<<{}\n",
        "<<E ".repeat(300),
        "E".repeat(2000)
    );
    for line in [
        nested,
        heredocs,
        "a | ".repeat(15_000),
        "eval ".repeat(5000),
        format!("{}git push", "cd a && ".repeat(5000)),
    ] {
        assert_eq!(home.judge_command(&line).verdict, Ask);
    }
}

#[test]
fn adding_a_guarded_command_never_makes_the_verdict_more_lenient() {
    let pieces = "git¦push¦ ¦ ¦ ¦ ¦sh -c ¦eval ¦env ¦sudo ¦expr ¦prod-db¦ls¦cp ¦-t¦cd \
                  ¦a=¦$a¦$(¦(¦)¦{¦}¦'¦\"¦`¦\\¦;¦&&¦|¦\n¦>¦<¦<<E\n¦\nE\n¦#¦if ¦then \
                  ¦fi¦.gitignore¦..¦/¦*¦结¦🙂";
    let line = prop::collection::vec(
        prop::sample::select(pieces.split('¦').collect::<Vec<_>>()),
        0..14,
    );
    let home = Home::new(HOME);
    let config = ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    };
    proptest!(config, |(line in line, noise in any::<String>())| {
        home.judge_command(&noise);
        let line = line.concat();
        for (guarded, minimum) in [("git push", Ask), ("psql prod-db", Deny)] {
            let verdict = home.judge_command(&format!("{guarded}\n{line}")).verdict;
            prop_assert!(verdict >= minimum, "{guarded} before {line:?}");

            // An open here-document takes what follows as text.
            if !line.contains("<<") {
                let after = home.judge_command(&format!("{line} \n\n{guarded}")).verdict;
                // What follows can complete a broken line, and so replace a guess with knowledge.
                let before = if script::ParsedScript::parse(&line).may_hide_commands {
                    Allow
                } else {
                    home.judge_command(&line).verdict
                };
                prop_assert!(after >= before.max(minimum), "{guarded} after {line:?}");
            }
        }
    });
}
