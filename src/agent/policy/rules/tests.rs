//! Commands are only judged here. None is run.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::config::Verdict::{Allow, Ask, Deny};
use crate::config::tests::{BASE, load};
use crate::config::{Config, FILE};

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
  { command = "kubectl apply*", verdict = "ask", env = { KUBE = "lent-to-kubectl" }, files = ["/kube/config"] },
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
        Self(load(&[(FILE, &format!("{BASE}{text}")), ("app/lib.rs", "")], &[]).unwrap())
    }

    fn judge(&self, tool: &str, action: Action, unconfined: bool) -> Ruling {
        let projects = &self.0.rooms.values().next().unwrap().projects;
        judge(
            tool,
            &action,
            &Policy {
                harness: &self.0.harness,
                projects,
                unconfined,
            },
        )
    }

    fn run(&self, line: &str) -> Ruling {
        self.judge("terminal", Action::Command { line: line.into() }, false)
    }
}

/// `lines` are separated by ` ¦ ` or a line break, and `⏎` is a line break within one.
#[track_caller]
fn check(unconfined: bool, verdict: Verdict, kind: &str, lines: &str) {
    let home = Home::new(HOME);
    let lines = lines
        .split(['\n', '¦'])
        .map(|line| line.trim().replace('⏎', "\n"));
    let rulings = lines.map(|line| {
        (
            home.judge(
                "terminal",
                Action::Command { line: line.clone() },
                unconfined,
            ),
            line,
        )
    });
    let is_right = |ruling: &Ruling| {
        ruling.verdict == verdict && format!("{:?}", ruling.reason).starts_with(kind)
    };
    let wrong: Vec<_> = rulings
        .filter(|(ruling, _)| !is_right(ruling))
        .map(|(r, line)| (line, r.reason))
        .collect();
    assert_eq!(wrong, []);
}

#[test]
fn ordinary_work_is_not_nagged() {
    let lines = r#"cargo build 2>&1 | tail -20 ¦ sh script.sh ¦ rm -rf target ¦ echo $(date) > out.txt ¦ echo 结果 ¦
        for f in *.rs; do wc -l "$f"; done ¦ git commit -m "git push later" ¦ git stash push ¦ grep -r sudo .
        git --no-pager stash push ¦ git log --grep push ¦ command -v ssh ¦ which sudo ¦ echo ok # git push
        "$PYTHON" -m pytest ¦ eval "$(pyenv init -)" ¦ for x in check doc; do cargo $x; done ¦ echo "unclosed
        cat > notes.md <<'EOF'⏎run `git push`⏎EOF ¦ cat .gitignore AGENTS.md ¦ sed -n 1p .gitignore
        cp AGENTS.md copy.md ¦ rsync -a a/ b/ ¦ kubectl -n x get pods ¦ [ -f x ] && echo push ¦ wc < AGENTS.md
        git -C "$dir" commit -m push ¦ npm install ¦ python3 -m venv .venv ¦ ls > /dev/null"#;
    check(false, Allow, "Ordinary", lines);
}

#[test]
fn an_outward_part_is_found_wherever_it_stands() {
    let lines = r#"git push ¦ true && git push ¦ a | git push ¦ (git push) ¦ { git push; } ¦ git push & ¦ ! git push
        echo $(git push) ¦ echo "`git push`" ¦ x=$(git push) ¦ cat <(git push) ¦ f() { git push; } ¦ a⏎git push
        while true; do git push; done ¦ if git push; then a; fi ¦ case x in x) git push;; esac
        "git" 'push' ¦ g"i"t pu\sh ¦ \git push ¦ /usr/bin/git push ¦ git \⏎ push ¦ gi\⏎t push ¦ git $'push'
        A=1 git push ¦ env -u B A=1 git push ¦ env -S 'git push' ¦ command git push ¦ nohup git push
        time git push ¦ timeout -s KILL 5 git push ¦ ls | xargs -n 1 git push ¦ find . -exec git push {} \;
        git -C x -c a=b push ¦ git --git-dir=x push ¦ git 2>/dev/null push ¦ >log git push ¦ a && git >log push
        sh -c 'git push' ¦ bash -lc "cd x && git push" ¦ bash -eo pipefail -c 'git push' ¦ eval git push
        sh -c "sh -c \"git push\"" ¦ sh <<EOF⏎git push⏎EOF ¦ cd x && bash -s <<'EOF'⏎git push⏎EOF
        cat <<EOF && git push⏎x⏎EOF ¦ trap 'git push' EXIT ¦ sudo ls ¦ ssh host ¦ scp a host: ¦ rsync a host:b
        cargo +nightly publish ¦ npm publish ¦ npx -y vercel@latest --prod ¦ python -m twine upload x
        docker push x ¦ terraform -chdir=x apply ¦ gh pr merge 1 ¦ make deploy ¦ uv run twine upload x"#;
    check(false, Ask, "Outward", lines);
}

#[test]
fn what_cannot_be_followed_asks_if_something_guarded_may_be_in_it() {
    let lines = r#"c="git push"; $c ¦ g=git; $g push ¦ x=push; git $x ¦ echo 'git push' | sh ¦ git {push,}
        sh <<< 'git push' ¦ cat <<EOF | bash⏎git push⏎EOF ¦ c='expr 1'; eval "$c" ¦ echo push | xargs git
        cat <<EOF⏎`git push`⏎EOF ¦ env env env env env env env env env env ls"#;
    check(false, Ask, "Unclear", lines);
    check(
        false,
        Ask,
        "",
        "echo \"x; git push ¦ git push origin bot/x; fi )",
    );
}

#[test]
fn a_homes_rules_come_first_and_only_plain_parts_are_allowed() {
    check(
        false,
        Allow,
        "Home",
        "git push origin bot/x ¦ ls && timeout 9 git push origin 'bot/x' ¦ ./release.sh test",
    );
    let not_plain = "git push origin bot/$(id) ¦ git push origin bot/$x ¦ git push origin bot/x > \
                     log
        A=1 git push origin bot/x ¦ ./git push origin bot/x ¦ git -C .. push origin bot/x ¦ xargs \
                     git push origin bot/x
        git push origin bot/x; git push ¦ sudo git push origin bot/x ¦ env A=1 git push origin \
                     bot/x";
    check(false, Ask, "Outward", not_plain);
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
    let lines = "./release.sh prod ¦ sh release.sh prod ¦ sudo /app/release.sh production ¦ psql \
                 -h prod-db
        PGHOST=prod-db psql ¦ export PGHOST=prod-db ¦ kubectl --context live delete pod x
        ssh host ./release.sh prod ¦ echo './release.sh prod' | sh";
    check(false, Deny, "Production", lines);
}

#[test]
fn a_commands_writes_count() {
    let lines = "echo x >> .gitignore ¦ echo x >'./a/../AGENTS.md' ¦ a | tee -a sub/.gitignore ¦ \
                 > agents.md
        sed -i s/a/b/ .gitlab-ci.yml ¦ cp x .github/workflows/ci.yml ¦ cp x/AGENTS.md . ¦ mv \
                 .gitignore old
        cp -t .github/workflows x ¦ cd .github && echo > workflows/ci.yml ¦ cat > AGENTS.md \
                 <<EOF⏎x⏎EOF
        cat <<EOF > AGENTS.md⏎x⏎EOF ¦ rm .gitignore ¦ echo > $PWD/.gitignore ¦ { a; } &> \
                 Jenkinsfile";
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
fn without_a_sandbox_only_plain_reading_inside_is_unasked() {
    check(
        true,
        Allow,
        "",
        "ls -la ¦ cd src && grep -rn 'a.*b' . | head -5 ¦ find . -name '*.rs' ¦ cargo test -q",
    );
    let lines = r#"cargo build ¦ cat /etc/hosts ¦ cat ~/x ¦ cat a/../../x ¦ cat "$HOME/x" ¦ cat $(a) ¦ cat .*/x ¦ cd
        cd - ¦ cd "" ¦ cat '/'x ¦ cat \/x ¦ cat {/x,y} ¦ cat .{.,}/x ¦ grep -f/x y ¦ grep --file=/x y ¦ cat < /x ¦ ls > x
        find . -delete ¦ rg --pre x y ¦ ./ls ¦ PATH=. ls ¦ PATH=.; ls ¦ ls() { cat x; } ¦ git status ¦ ls "
        sh -c ls ¦ cargo test; rm x ¦ cat $'\x2fx' ¦ cat .\⏎./x ¦ wc --files0-from=x"#;
    check(true, Ask, "NoSandbox", lines);
    check(true, Ask, "Outward", "rm x; git push");
}

#[test]
fn only_matching_ask_rules_lend() {
    let home = Home::new(HOME);
    let lends = home.run("kubectl apply -f a && kubectl apply -f b").lends;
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
        assert_eq!(home.run(line).lends, Credentials::default(), "{line}");
    }
}

#[test]
fn other_actions() {
    let write = |path: &str, changed_lines| Action::Write {
        path: path.into(),
        changed_lines,
    };
    let home_rule = || Reason::Home("a rule in fleet.toml".into());
    let cases = [
        ("read_file", Action::Read, Allow, Reason::Ordinary),
        ("web_fetch", Action::Fetch, Allow, Reason::Ordinary),
        ("guarded", Action::Team, Ask, home_rule()),
        (
            "guarded",
            Action::Command {
                line: String::new(),
            },
            Ask,
            home_rule(),
        ),
        ("patch", write("src/a.rs", 50), Allow, Reason::Ordinary),
        (
            "patch",
            write("AGENTS.md", 51),
            Deny,
            Reason::LargeEdit {
                lines: 51,
                most: 50,
            },
        ),
        (
            "patch",
            write("a/.gitignore", 1),
            Ask,
            Reason::ProtectedFile("a/.gitignore".into()),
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
            Action::External { destructive: false },
            Allow,
            Reason::Ordinary,
        ),
        (
            "disk_wipe",
            Action::External { destructive: true },
            Ask,
            Reason::Destructive,
        ),
        (
            "tracker_close",
            Action::External { destructive: true },
            Allow,
            home_rule(),
        ),
        (
            "tracker_drop",
            Action::External { destructive: false },
            Deny,
            home_rule(),
        ),
    ];
    let home = Home::new(HOME);
    for (tool, action, verdict, reason) in cases {
        assert_eq!(
            home.judge(tool, action, true),
            Ruling {
                verdict,
                reason,
                ..Ruling::ordinary()
            }
        );
    }
    let offline = Home::new(&HOME.replace("[projects.app]", "[projects.app]\nnetwork = false"));
    assert_eq!(
        offline.judge("tracker_fetch", Action::Fetch, false).reason,
        Reason::NoNetwork
    );
    assert!(
        Reason::LargeEdit {
            lines: 51,
            most: 50
        }
        .to_string()
        .contains("split it")
    );
}

#[test]
fn text_beyond_ascii_is_safe_to_parse_and_kept() {
    let home = Home::new(HOME);
    assert_eq!(home.run("echo {🙂 {1..\u{10ffff}}").verdict, Allow);
    assert_eq!(
        home.run("git push 源 \"分支\"").reason,
        Reason::Outward("git push 源 分支".into())
    );
}

#[test]
fn size_and_depth_are_bounded() {
    let home = Home::new(HOME);
    let most = command::MAX_BYTES;
    assert_eq!(
        home.run(&"x".repeat(most + 1)).reason,
        Reason::LongCommand {
            bytes: most + 1,
            most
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
        assert_eq!(home.run(&line).verdict, Ask);
    }
}

#[test]
fn nothing_panics_and_a_guarded_part_never_makes_a_line_more_lenient() {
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
        let (line, _) = (line.concat(), home.run(&noise));
        for (guarded, least) in [("git push", Ask), ("psql prod-db", Deny)] {
            prop_assert!(home.run(&format!("{guarded}\n{line}")).verdict >= least, "{guarded} before {line:?}");
            // An open here-document takes what follows as text.
            if !line.contains("<<") {
                let after = home.run(&format!("{line} \n\n{guarded}")).verdict;
                // What follows can complete a broken line, and so replace a guess with knowledge.
                let before = if script::Script::parse(&line).murky { Allow } else { home.run(&line).verdict };
                prop_assert!(after >= before.max(least), "{guarded} after {line:?}");
            }
        }
    });
}
