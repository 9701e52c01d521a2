//! Routines that are defined in `fleet.toml`, by `/routine` or by a bot's tool. Schedules are
//! tested on a fake clock in `src/team/routine`.

use serde_json::json;

use crate::support::scripts::{answer_by_cue, calling, talkative};
use crate::support::{
    Ending, Fleet, Gate, LEAD, Layout, MEMBER, Place, Platform, Reply, Request, Script, assert_has,
    on_both, poll_until, say,
};

/// A routine for `fleet.toml`. The two built-in routines are 1 and 2, so a test's first is 3.
fn routine_table(bot: &str, schedule: &str, prompt: &str) -> String {
    format!("[[routines]]\nbot = {bot:?}\nschedule = {schedule:?}\nprompt = {prompt:?}\n")
}

async fn start(layout: impl Into<Layout>, script: impl Script, tables: &str) -> Fleet {
    let mut fleet = Fleet::prepare(layout, script).await;
    fleet.home.replace(
        "language = \"en\"",
        "language = \"en\"\ntimezone = \"Asia/Shanghai\"",
    );
    fleet.home.append(tables);
    fleet.connect().await;
    fleet
}

/// Asks until the routine's own page shows `needle`, since nothing announces a run that is silent.
async fn wait_until_routine_shows(fleet: &Fleet, id: u64, needle: &str) {
    let command = format!("/routine show {id}");
    poll_until(needle, async || {
        let page = fleet.chat.ask(command.clone(), "Times are in").await;
        page.shows(needle)
    })
    .await;
}

fn request_count(fleet: &Fleet, bot: &str) -> usize {
    let speakers = fleet.model.speakers();
    speakers.iter().filter(|speaker| *speaker == bot).count()
}

async fn wait_until_skipped(fleet: &Fleet, reason: &str) {
    fleet
        .gateway()
        .logged(&["a routine was skipped", reason])
        .await;
}

on_both!(a_routine_runs_in_its_bot_chat_and_reports_to_the_room);
async fn a_routine_runs_in_its_bot_chat_and_reports_to_the_room(platform: Platform) {
    let tables =
        routine_table("A_Architect", "every 2s", "ping-1") + "title = '<b>巡检</b>'\nroom = 'dev'";
    let fleet = start(platform, answer_by_cue, &tables).await;

    let post = fleet.chat.shown("pong-1").await;
    assert_eq!(post.account, "a_architect");
    assert_eq!(post.chat, fleet.chat.group());
    post.assert_shows(&["<b>巡检</b>"]);

    // The room hears the report, but not the routine's prompt.
    fleet.chat.say("<@hermes> ping-2").await;
    let request = fleet.model.request("hermes", 0).await;
    request.assert_prompt(&["pong-1"], &["ping-1"]);

    // A later run remembers its own reports, but does not hear the room.
    let later = request_count(&fleet, "a_architect").max(1);
    let request = fleet.model.request("a_architect", later).await;
    request.assert_prompt(&["pong-1"], &["ping-2"]);
}

#[tokio::test]
async fn a_pass_shows_nothing_even_after_slow_work_and_a_remark() {
    let gate = Gate::default();
    let model_gate = gate.clone();
    let script = move |request: &Request| match (&*request.bot, request.nth) {
        ("b_coder", 0) => Reply::text("let-me-look").and_call("task_show", "{}"),
        ("b_coder", _) => Reply::after(&model_gate).then("(pass)"),
        _ => Reply::endless(),
    };
    let routine = routine_table("b_coder", "@yearly", "look");
    let fleet = start(Platform::Feishu, script, &routine).await;

    fleet.chat.say("/routine run 3").await;
    fleet.model.request("b_coder", 1).await;
    // A turn that began later has had the time to show its card.
    fleet.chat.say("<@hermes> think").await;
    fleet.chat.live_card().await;
    gate.open();
    wait_until_routine_shows(&fleet, 3, "nothing to say").await;

    let posts = fleet.chat.state.read(|state| state.posts.clone());
    assert!(posts.iter().all(|post| post.account != "b_coder"));
}

#[tokio::test]
async fn leads_manage_routines_in_the_chat_and_members_may_look_and_pause() {
    let fleet = start(Platform::Feishu, answer_by_cue, "").await;
    let chat = &fleet.chat;

    let add = "/routine add @b_coder 0 9 * * 1 | ping-1 | tail";
    chat.ask(say(add).by(MEMBER), "Only a lead").await;
    let reply = chat
        .ask("/routine add Mondays | look", "is not a schedule")
        .await;
    reply.assert_shows(&["0 9 * * 1", "every 30m"]);
    chat.ask("/routine add 2020-01-01 09:00 | look", "has passed")
        .await;
    chat.ask("/routine add every 5m |", "1 to 8000").await;

    let reply = chat.ask(add, "Added").await;
    reply.assert_shows(&["3. [bot:b_coder] ping-1 | tail", " 09:00", "Asia/Shanghai"]);

    // The same command again, heard by each account in turn, adds nothing.
    for copy in 0..3 {
        chat.deliver(&chat.compose(add).copies[copy..=copy]).await;
    }
    let reply = chat.ask(say("/定时").by(MEMBER), "Next run").await;
    reply.assert_shows(&["Weekly architecture", "Off", "Asia/Shanghai"]);
    assert_eq!(
        chat.showing("does that already").len(),
        3,
        "whichever account hears it"
    );

    // A member sees the room's routines only in the room, and may pause but not run them.
    chat.ask(say("/routine").by(MEMBER).to(Place::Direct), "no routines")
        .await;
    chat.ask(
        say("/routine pause 3").by(MEMBER).to(Place::Direct),
        "no routine 3",
    )
    .await;
    chat.ask(say("/定时 暂停 3").by(MEMBER), "Paused").await;
    chat.ask(say("/routine run 3").by(MEMBER), "Only a lead")
        .await;

    chat.ask("/routine run now 3", "pong-1").await;
    chat.ask("/routine resume 3", "Next run").await;
    chat.ask("/routine remove 3", "Removed").await;
    chat.ask("/routine run 3", "no routine 3").await;

    // A routine that runs once.
    chat.ask("/routine add in 1s | ping-2", "4. [bot:hermes]")
        .await;
    chat.shown("pong-2").await;
    wait_until_routine_shows(&fleet, 4, "Over").await;
    assert_eq!(fleet.model.speakers(), ["b_coder", "hermes"]);
}

#[tokio::test]
async fn the_fifty_first_routine_is_refused_and_pages_of_the_longest_ones_fit_their_cards() {
    let fleet = start(Layout::shared(Platform::Feishu), answer_by_cue, "").await;

    let schedule = format!("{}0 9 1 1 *", "0,".repeat(40));
    for number in 0..50 {
        let prompt = format!("{number} {}", "长".repeat(99));
        let add = format!("/routine add @arch {schedule} | {prompt}");
        fleet.chat.ask(add, "Added").await;
    }

    fleet
        .chat
        .ask("/routine add every 1h | one more", "There may be 50")
        .await;
    let reply = fleet.chat.ask("/routine list 8", "48. [bot:").await;
    reply.assert_shows(&["More: /routine list 9"]);
    fleet.chat.ask("/routine list 99", "52. [bot:").await;
}

#[tokio::test]
async fn a_built_in_routine_reports_where_it_is_switched_on_and_is_given_the_board() {
    let script = |request: &Request| {
        if request.new_input().contains("is due") {
            Reply::text("the-report")
        } else {
            Reply::endless()
        }
    };
    let fleet = start(Platform::Feishu, script, "").await;

    let reply = fleet
        .chat
        .ask(say("/routine resume 2").to(Place::Direct), "Next run")
        .await;
    reply.assert_shows(&["18:00"]);
    let reply = fleet.chat.ask("/routine", "Weekly").await;
    assert!(!reply.shows("Daily"));

    fleet.chat.ask("/task write the-essay", "the-essay").await;
    let report = fleet
        .chat
        .ask(say("/routine run 2").to(Place::Direct), "the-report")
        .await;
    assert_ne!(report.chat, fleet.chat.group());
    let asked = fleet
        .model
        .request_where("the routine", 0, |request| {
            request.new_input().contains("is due")
        })
        .await;
    assert_has(
        &asked.new_input(),
        &["Report on the board", "#1 write the-essay"],
    );

    // Removing a built-in routine only switches it off.
    fleet
        .chat
        .say(say("/routine remove 2").to(Place::Direct))
        .await;
    fleet.chat.ask("/routine show 2", "Off").await;
}

on_both!(a_routine_reports_to_a_leads_direct_chat_and_to_no_members);
async fn a_routine_reports_to_a_leads_direct_chat_and_to_no_members(platform: Platform) {
    let routine_for = |person, prompt| {
        routine_table("hermes", "@yearly", prompt)
            + &format!("direct = {:?}\n", platform.person(person))
    };
    let tables = [
        routine_for(LEAD, "ping-1"),
        routine_for(MEMBER, "ping-2"),
        routine_for(LEAD, "ponder"),
    ];
    let fleet = start(platform, answer_by_cue, &tables.concat()).await;

    let direct = |text| say(text).to(Place::Direct);
    let listing = fleet.chat.ask(direct("/routine"), "ping-1").await;
    let report = fleet.chat.ask(direct("/routine run 3"), "pong-1").await;
    assert_eq!(report.chat, listing.chat);

    fleet
        .chat
        .ask(direct("/routine run 4"), "only a lead's direct chat")
        .await;

    // A stop in the direct chat reaches a run that reports there.
    fleet.chat.say(direct("/routine run 5")).await;
    fleet.model.request("hermes", 1).await;
    fleet.chat.ask(direct("stop"), "Was running: hermes").await;
}

#[tokio::test]
async fn a_bot_adds_or_removes_a_routine_only_when_a_lead_agrees() {
    let add = |schedule| {
        let arguments = json!({
            "action": "add",
            "bot": "arch",
            "title": "巡检",
            "schedule": schedule,
            "prompt": "inspect-it",
        });
        ("routine", arguments)
    };
    let remove = || ("routine", json!({"action": "remove", "id": 3}));
    let calls = [
        add("Mondays"),
        add("0 9 * * 1"),
        ("routine", json!({"action": "list"})),
        remove(),
        remove(),
    ];
    // Even a rule that allows the tool does not spare it the approval.
    let allow = "[[harness.rules]]\ntool = 'routine'\nverdict = 'allow'\nreason = 'trusted'";
    let mut fleet = start(Platform::Feishu, calling(calls), allow).await;

    let question = say("<@hermes> every Monday at nine, inspect it").by(MEMBER);
    let card = fleet.chat.ask(question, "asks to use routine").await;
    assert_has(
        &card.content.code,
        &[
            "[bot:a_architect] 巡检",
            "0 9 * * 1 (Asia/Shanghai)",
            "inspect-it",
        ],
    );
    let reply = fleet.chat.ask("/routine", "Weekly").await;
    assert!(!reply.shows("巡检"));
    fleet.crash_and_restart().await;
    fleet.chat.press(LEAD, &card, "Allow").await;

    let second = fleet
        .chat
        .post_where("the second request", |post| {
            post.content.code.contains("remove 3.")
        })
        .await;
    fleet.chat.press(LEAD, &second, "Deny").await;
    fleet.chat.shown("finished").await;

    let expected = [
        "every 30m",
        "next run",
        "3. [bot:a_architect] 巡检",
        "denied",
        "do not ask again",
    ];
    let results = fleet.model.results();
    assert_eq!(results.len(), expected.len());
    for (result, needle) in results.iter().zip(expected) {
        assert_has(result, &[needle]);
    }
    fleet.chat.ask("/routine", "巡检").await;
}

#[tokio::test]
async fn each_run_gets_the_rooms_caps_afresh() {
    let script = |request: &Request| talkative(request).then(" @hermes @b_coder");
    let mut fleet = Fleet::prepare(Platform::Feishu, script).await;
    fleet.home.set("[rooms.dev]", "max_messages = 3");
    fleet
        .home
        .append(&routine_table("a_architect", "@yearly", "argue"));
    fleet.connect().await;

    for runs in 1..=2 {
        fleet.chat.ask("/routine run 3", "cap of 3 messages").await;
        assert_eq!(fleet.chat.showing("opinion-").len(), 3 * runs);
    }
}

#[tokio::test]
async fn a_run_may_start_a_task() {
    let script = |request: &Request| match request.nth {
        0 => Reply::call("task_start", json!({"request": "write the-digest"})),
        _ => Reply::endless(),
    };
    let routine = routine_table("hermes", "every 1s", "start it");
    let fleet = start(Platform::Feishu, script, &routine).await;

    fleet.chat.shown("#1 write the-digest").await;
}

#[tokio::test]
async fn a_run_never_overlaps_itself_and_a_halt_ends_it_and_leaves_no_backlog() {
    let routine = routine_table("b_coder", "every 1s", "ponder");
    let mut fleet = start(Platform::Feishu, answer_by_cue, &routine).await;

    wait_until_skipped(&fleet, "Busy").await;
    fleet.model.request("b_coder", 0).await;
    fleet.chat.ask("/routine run 3", "has not ended").await;

    let reply = fleet.chat.ask("/halt", "Was running: b_coder").await;
    assert!(!reply.shows("Was waiting"));
    assert_eq!(fleet.model.ending("b_coder", 0).await, Ending::Dropped);

    fleet.crash_and_restart().await;
    wait_until_skipped(&fleet, "Halted").await;
    wait_until_routine_shows(&fleet, 3, "halted ×").await;
    fleet.chat.ask("/routine run 3", "halted").await;
    assert_eq!(fleet.model.requests().len(), 1);

    fleet.chat.say("/resume").await;
    fleet.model.request("b_coder", 1).await;
    wait_until_skipped(&fleet, "Busy").await;
    let reply = fleet.chat.ask("/stop", "Was running: b_coder").await;
    assert!(!reply.shows("Was waiting"));
    // A stop ends the run, and not the routine.
    fleet.model.request("b_coder", 2).await;
}

#[tokio::test]
async fn a_spent_budget_holds_one_run_back_and_no_more() {
    let tables = routine_table("b_coder", "every 1s", "ping-1") + "[budget]\ndaily_tokens = 50";
    let fleet = start(Platform::Feishu, answer_by_cue, &tables).await;

    fleet.chat.shown("is spent").await;
    wait_until_routine_shows(&fleet, 3, "busy ×").await;
    fleet.chat.ask("/routine pause 3", "Paused").await;
    assert_eq!(fleet.model.requests().len(), 1);
    assert_eq!(fleet.chat.showing("is spent").len(), 1);

    fleet.chat.say("/budget +1M").await;
    assert_has(
        &fleet.model.request("b_coder", 1).await.new_input(),
        &["ping-1"],
    );
    fleet.wait_until_idle().await;
    assert_eq!(fleet.model.requests().len(), 2);
}

#[tokio::test]
async fn a_failing_routine_is_paused_visibly_and_stops_no_other() {
    let script = |request: &Request| match &*request.bot {
        "b_coder" => Reply::error(400, "invalid_request_error", "no"),
        _ => Reply::text("(pass)"),
    };
    // A routine cannot report to a member's direct chat.
    let undeliverable = routine_table("hermes", "every 1s", "nowhere")
        + &format!("direct = {:?}", Platform::Feishu.person(MEMBER));
    let tables = [
        routine_table("b_coder", "every 1s", "doomed"),
        routine_table("a_architect", "every 1s", "sound"),
        undeliverable,
    ];
    let fleet = start(Platform::Feishu, script, &tables.concat()).await;

    let notice = fleet.chat.shown("doomed is paused").await;
    fleet
        .chat
        .shown("[bot:b_coder] doomed could not answer")
        .await;
    let direct_notice = fleet.chat.shown("nowhere is paused").await;
    assert_ne!(direct_notice.chat, notice.chat, "a lead is told directly");
    fleet.wait_until_idle().await;

    // The healthy routine runs twice more, and the paused ones do not.
    let failures = request_count(&fleet, "b_coder");
    let healthy_runs = request_count(&fleet, "a_architect");
    fleet.model.request("a_architect", healthy_runs + 1).await;
    assert_eq!(request_count(&fleet, "b_coder"), failures);
    assert_eq!(request_count(&fleet, "hermes"), 0);

    fleet.chat.press(LEAD, &notice, "Resume").await;
    fleet.model.request("b_coder", failures).await;
    // On Feishu an app can mention only someone whom it has heard, as it has by now.
    let second_notice = fleet
        .chat
        .post_where("the second notice", |post| {
            post.number > notice.number && post.shows("doomed is paused")
        })
        .await;
    assert_eq!(second_notice.content.pings.len(), 1);
}

#[tokio::test]
async fn a_reload_applies_edits_and_a_bad_one_changes_nothing() {
    let routine = routine_table("b_coder", "@yearly", "ping-1") + "title = 'Ours'";
    let mut fleet = start(Platform::Feishu, answer_by_cue, &routine).await;

    fleet.chat.ask("/routine remove 3", "fleet.toml").await;

    fleet.home.replace("@yearly", "now and then");
    let reply = fleet.chat.ask("/reload", "routines[0].schedule").await;
    reply.assert_shows(&["every 30m"]);
    fleet.chat.ask("/routine", "@yearly").await;

    fleet.home.replace("now and then", "every 1s");
    fleet.home.replace("ping-1", "ping-2");
    fleet.gateway().process.signal("HUP").await;
    fleet.chat.shown("pong-2").await;

    fleet.chat.ask("/routine pause 3", "Paused").await;
    fleet.crash_and_restart().await;
    fleet.chat.ask("/routine show 3", "Paused").await;

    let edited = routine_table("b_coder", "every 1s", "ping-2") + "title = 'Ours'";
    fleet.home.replace(&edited, "");
    fleet.chat.say("/reload").await;
    fleet.chat.ask("/routine show 3", "no routine 3").await;
}

#[tokio::test]
async fn a_backup_carries_routines_and_their_timers() {
    let mut fleet = start(Layout::shared(Platform::Feishu), answer_by_cue, "").await;

    let file = fleet.home.path().join("saved").display().to_string();
    fleet
        .chat
        .ask("/routine add every 2s | ping-1", "Added")
        .await;
    fleet.cli(&["backup", &file]).await.unwrap();
    fleet.chat.ask("/routine remove 3", "Removed").await;
    fleet.terminate().await;

    fleet
        .cli(&["restore", "--backup", &file, "--replace"])
        .await
        .unwrap();
    let before = fleet.model.requests().len();
    fleet.connect().await;

    // A second run shows that the routine keeps to its schedule.
    let request = fleet.model.request("hermes", before + 1).await;
    assert_has(&request.new_input(), &["ping-1"]);
}

#[tokio::test]
async fn after_a_long_downtime_a_miss_is_told_and_a_damaged_routine_stops_no_other() {
    let layout = Layout {
        sqlite: true,
        ..Platform::Feishu.into()
    };
    let mut fleet = start(layout, answer_by_cue, "").await;

    for prompt in ["ping-3", "ping-4", "ping-5"] {
        fleet
            .chat
            .ask(format!("/routine add every 300d | {prompt}"), "Added")
            .await;
    }
    fleet.terminate().await;

    // The gateway's clock cannot be moved, so the due times are.
    let database = rusqlite::Connection::open(fleet.home.path().join("data/fleet.db")).unwrap();
    let set = |id: u32, field: &str, value: &str| {
        let value = format!("'1 ' || json_set(substr(value, 3), '$.{field}', {value})");
        let update = format!("UPDATE documents SET value = {value} WHERE key = 'routine:{id}'");
        let changed_rows = database.execute(&update, []).unwrap();
        assert_eq!(changed_rows, 1);
    };
    // Routine 3 is damaged, 4 is too late to run by itself, and 5 is late but still runs.
    set(3, "agenda.schedule", "'rubbish'");
    set(4, "next", "(unixepoch() - 3 * 3600) * 1000");
    set(5, "next", "(unixepoch() - 3600) * 1000");
    drop(database);

    fleet.connect().await;
    let notice = fleet.chat.shown("ping-4 did not run").await;
    fleet.chat.shown("pong-5").await;
    let reply = fleet.chat.ask("/routine", "3. cannot be read").await;
    reply.assert_shows(&["missed"]);
    assert_eq!(fleet.model.requests().len(), 1);

    fleet.chat.press(LEAD, &notice, "Run now").await;
    fleet.chat.shown("pong-4").await;
    fleet.chat.ask("/routine remove 3", "Removed").await;
}
