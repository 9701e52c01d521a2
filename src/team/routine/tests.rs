//! Tests a routine on a fake clock, under a gateway that may be down for a while.

use std::mem::take;
use std::time::Duration;

use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::state::{Due, MAX_LATENESS, MAX_RECORDS, PauseReason, Routine, RunOutcome};
use super::{RoutineTransaction, reschedule};
use crate::base::random;
use crate::base::time::{DAY, MINUTE, Timestamp};
use crate::config::{BotId, ChatId, RoutineOrigin, RoutineSpec, Schedule};
use crate::store::Store;
use crate::team::room::RoutineOutcome;

/// A time in 2026, written like `06-01 09:00`.
fn at(utc: &str) -> Timestamp {
    let time: jiff::Timestamp = format!("2026-{utc}Z").parse().unwrap();
    Timestamp(time.as_millisecond())
}

fn spec(schedule: &str) -> RoutineSpec {
    let schedule = Schedule::parse(schedule).unwrap();
    RoutineSpec::new(BotId::new("a"), "", schedule, "Look.").unwrap()
}

fn paused_spec(schedule: &str) -> RoutineSpec {
    RoutineSpec {
        paused: true,
        ..spec(schedule)
    }
}

/// Fires one routine's timer, and notes what comes of it.
struct FakeGateway {
    routine: Routine,
    zone: TimeZone,
    now: Timestamp,
    runs: Vec<Timestamp>,
    /// The missed times of which the chat would be told.
    announced_misses: Vec<Timestamp>,
}

impl FakeGateway {
    fn new(schedule: &str, zone: &str, now: Timestamp) -> Self {
        let zone = TimeZone::get(zone).unwrap();
        let routine = Routine::new(spec(schedule), None, now, &zone);
        Self {
            routine,
            zone,
            now,
            runs: Vec::new(),
            announced_misses: Vec::new(),
        }
    }

    fn run_until(&mut self, end: Timestamp) {
        while let Some(due) = self.routine.next.filter(|due| *due <= end) {
            self.now = self.now.max(due);
            match self.routine.advance_to(self.now, &self.zone) {
                Due::Now => self.runs.push(self.now),
                Due::Missed(due) => self.announced_misses.push(due),
                Due::NotYet => panic!("its timer fired for nothing"),
            }
            let again = self.routine.advance_to(self.now, &self.zone);
            assert_eq!(again, Due::NotYet, "a timer may fire twice");
        }
        self.now = end;
    }

    /// Only what is stored survives a restart, and each start reads the configuration again.
    fn restart_at(&mut self, now: Timestamp) {
        self.now = now;
        let stored = serde_json::to_string(&self.routine).unwrap();
        self.routine = serde_json::from_str(&stored).unwrap();
        let spec = self.routine.spec.clone();
        self.routine.update(spec, now, &self.zone);
    }

    fn outcomes(&self) -> Vec<(RunOutcome, u32)> {
        let records = self.routine.records.iter();
        records
            .map(|record| (record.outcome, record.times))
            .collect()
    }
}

/// `uptimes` holds a start and an end for each period in which the gateway runs. All times are UTC.
#[track_caller]
fn check(
    schedule: &str,
    zone: &str,
    uptimes: &[&str],
    expected_runs: &[&str],
    expected_misses: &[&str],
) -> FakeGateway {
    let mut gateway = FakeGateway::new(schedule, zone, at(uptimes[0]));
    for period in uptimes.chunks(2) {
        gateway.restart_at(at(period[0]));
        gateway.run_until(at(period[1]));
    }
    assert_eq!(format_all(&gateway.runs), expected_runs);
    assert_eq!(format_all(&gateway.announced_misses), expected_misses);
    gateway
}

fn format_all(times: &[Timestamp]) -> Vec<String> {
    times
        .iter()
        .map(|time| time.format(&TimeZone::UTC, "%m-%d %R"))
        .collect()
}

#[test]
fn a_daily_routine_runs_once_in_its_time_zone_whenever_the_gateway_restarts() {
    // Nine o'clock in Shanghai is one o'clock in UTC.
    let cases = [
        ("06-01 00:30", "06-01 00:30", "06-01 01:00"),
        ("06-01 01:30", "06-01 01:30", "06-01 01:00"),
        ("06-01 01:00", "06-01 01:00", "06-01 01:00"),
        ("06-01 00:30", "06-01 01:30", "06-01 01:30"),
    ];
    for (down, up, run) in cases {
        let uptimes = ["06-01 00:00", down, up, "06-01 23:00"];
        let gateway = check("0 9 * * *", "Asia/Shanghai", &uptimes, &[run], &[]);
        assert_eq!(gateway.routine.next, Some(at("06-02 01:00")));
        assert_eq!(gateway.outcomes(), []);
    }
}

#[test]
fn after_downtime_a_routine_catches_up_once_or_records_a_miss_if_it_is_too_late() {
    /// The gateway stops five minutes after its start, and runs again from `up` to `end`.
    #[track_caller]
    fn outcomes(
        schedule: &str,
        [up, end]: [&str; 2],
        runs: &[&str],
        misses: &[&str],
    ) -> Vec<(RunOutcome, u32)> {
        let uptimes = ["06-01 00:00", "06-01 00:05", up, end];
        check(schedule, "Asia/Shanghai", &uptimes, runs, misses).outcomes()
    }
    let missed = [(RunOutcome::Missed, 1)];

    let daily = "0 9 * * *";
    let uptime = ["06-01 03:00", "06-01 23:00"];
    assert_eq!(outcomes(daily, uptime, &["06-01 03:00"], &[]), []);
    let uptime = ["06-01 03:01", "06-02 02:00"];
    let recorded = outcomes(daily, uptime, &["06-02 01:00"], &["06-01 01:00"]);
    assert_eq!(recorded, missed);

    // Lateness counts from the last time that was due, and the earlier ones are recorded.
    let uptime = ["06-05 01:30", "06-05 23:00"];
    assert_eq!(outcomes(daily, uptime, &["06-05 01:30"], &[]), missed);
    let uptime = ["06-05 01:33", "06-05 01:45"];
    let runs = ["06-05 01:33", "06-05 01:40"];
    assert_eq!(outcomes("every 10m", uptime, &runs, &[]), missed);

    let once = "2026-06-01 09:00";
    let uptime = ["06-01 02:00", "12-31 00:00"];
    assert_eq!(outcomes(once, uptime, &["06-01 02:00"], &[]), []);
    let uptime = ["06-02 02:00", "12-31 00:00"];
    assert_eq!(outcomes(once, uptime, &[], &["06-01 01:00"]), missed);
}

#[test]
fn a_time_that_daylight_saving_skips_runs_once_just_after_the_gap() {
    let zone = "Europe/Berlin";
    let runs = ["03-28 01:30", "03-29 01:00", "03-30 00:30"];
    let uptimes = ["03-28 00:00", "03-30 12:00"];
    check("30 2 * * *", zone, &uptimes, &runs, &[]);
    let uptimes = ["03-28 00:00", "03-29 01:10", "03-29 01:20", "03-30 12:00"];
    check("30 2 * * *", zone, &uptimes, &runs, &[]);

    let runs = ["03-28 08:00", "03-29 07:00"];
    let uptimes = ["03-28 00:00", "03-29 12:00"];
    check("0 9 * * *", zone, &uptimes, &runs, &[]);
}

#[test]
fn a_time_that_daylight_saving_repeats_runs_once_even_with_a_restart_between_the_two() {
    let schedule = "30 2 * * *";
    let zone = "Europe/Berlin";
    let runs = ["10-24 00:30", "10-25 00:30", "10-26 01:30"];
    check(schedule, zone, &["10-24 00:00", "10-26 12:00"], &runs, &[]);
    let uptimes = ["10-24 00:00", "10-25 00:45", "10-25 01:15", "10-26 12:00"];
    check(schedule, zone, &uptimes, &runs, &[]);

    // After catching up in the repeated hour, it must not run again at that hour's own 02:30.
    let uptimes = ["10-25 00:00", "10-25 00:15", "10-25 01:15", "10-25 12:00"];
    check(schedule, zone, &uptimes, &["10-25 01:15"], &[]);
}

#[test]
fn a_routine_is_rescheduled_after_the_clock_was_set_back() {
    let zone = TimeZone::UTC;
    let now = Timestamp(1_800_000_000_000);
    let mut routine = Routine::new(spec("every 1h"), None, now + DAY, &zone);
    routine.update(spec("every 1h"), now, &zone);
    assert_eq!(routine.next, Some(now + 60 * MINUTE));
}

#[tokio::test]
async fn a_stored_routine_is_rescheduled_after_the_clock_was_set_back() {
    let config = crate::config::tests::load(&[], &[]).unwrap();
    let (store, _job_runner) = Store::sqlite(&config.home.join("db"), "one").unwrap();
    let tomorrow = Timestamp::now() + DAY;
    let routine = Routine::new(spec("every 2m"), None, tomorrow, &config.timezone);

    let mut transaction = store.begin();
    let mut routines = RoutineTransaction::new(&mut transaction, &config);
    let mut index = routines.load_index().await.unwrap();
    let number = index.add(RoutineOrigin::Chat);
    routines.save_index(&index);
    routines.save(number, &routine);
    transaction.commit().await.unwrap();

    reschedule(&store, &config).await.unwrap();

    let mut transaction = store.begin();
    let mut routines = RoutineTransaction::new(&mut transaction, &config);
    let routine = routines.load(number).await.unwrap().unwrap();
    assert!(routine.next.unwrap() <= Timestamp::now() + 2 * MINUTE);
}

/// Starts and ends a run for each of `outcomes`. Returns for each whether it paused the routine.
fn run_and_end(routine: &mut Routine, now: Timestamp, outcomes: &[RoutineOutcome]) -> Vec<bool> {
    let mut pauses = Vec::new();
    for outcome in outcomes {
        let run_id = random::id();
        routine.record_start(now, ChatId::console(), run_id.clone());
        pauses.push(routine.record_end(&run_id, *outcome));
    }
    pauses
}

#[test]
fn only_three_failures_in_a_row_pause_a_routine_and_resuming_resets_the_count() {
    use RoutineOutcome::{Failed, Passed, Postponed, Stopped};
    let zone = TimeZone::UTC;
    let now = at("06-01 00:00");
    let mut routine = Routine::new(spec("every 1h"), None, now, &zone);

    let outcomes = [Failed, Failed, Passed, Failed, Stopped, Postponed, Failed];
    assert_eq!(run_and_end(&mut routine, now, &outcomes), [false; 7]);
    let pauses = run_and_end(&mut routine, now, &[Failed, Failed]);
    assert_eq!(pauses, [true, false], "the chat is told once");
    assert_eq!(routine.pause, Some(PauseReason::Failing));
    assert_eq!(routine.advance_to(now + DAY, &zone), Due::NotYet);

    routine.resume(now + DAY, &zone);
    assert_eq!(run_and_end(&mut routine, now, &[Failed; 2]), [false; 2]);
    assert_eq!(routine.next, Some(at("06-02 01:00")));
    assert_eq!(routine.records.len(), MAX_RECORDS);
}

#[test]
fn skips_in_a_row_share_a_record_and_leave_the_run_its_own() {
    let now = at("06-01 00:00");
    let mut gateway = FakeGateway::new("every 1s", "UTC", now);
    let routine = &mut gateway.routine;
    routine.record_start(now, ChatId::console(), "one".into());
    for _ in 0..50 {
        routine.record_skip(now, RunOutcome::Busy);
    }
    routine.record_end("one", RoutineOutcome::Spoke);

    let expected = [(RunOutcome::Spoke, 1), (RunOutcome::Busy, 50)];
    assert_eq!(gateway.outcomes(), expected);
}

#[test]
fn an_edit_moves_the_next_run_only_if_it_concerns_the_time() {
    let utc = TimeZone::get("UTC").unwrap();
    let shanghai = TimeZone::get("Asia/Shanghai").unwrap();
    let other_prompt = RoutineSpec {
        prompt: "Other.".into(),
        ..spec("every 1h")
    };
    let daily = "0 9 * * *";
    let cases = [
        ("every 1h", other_prompt, &shanghai, Some("06-01 01:00")),
        ("every 1h", spec("every 2h"), &utc, Some("06-01 02:20")),
        (daily, spec(daily), &shanghai, Some("06-01 01:00")),
        (daily, paused_spec("0 8 * * *"), &utc, None),
    ];
    for (old_schedule, new_spec, new_zone, next) in cases {
        let mut routine = Routine::new(spec(old_schedule), None, at("06-01 00:00"), &utc);
        routine.update(new_spec, at("06-01 00:20"), new_zone);
        assert_eq!(routine.next, next.map(at), "{old_schedule}");
    }
}

#[test]
fn a_reload_does_not_undo_a_resume() {
    let utc = TimeZone::get("UTC").unwrap();
    let start = at("06-01 00:00");
    let mut routine = Routine::new(paused_spec("0 9 * * *"), None, start, &utc);
    routine.resume(start, &utc);
    routine.update(paused_spec("0 9 * * *"), at("06-01 00:20"), &utc);
    assert_eq!(routine.next, Some(at("06-01 09:00")));
}

/// Lets `minutes` pass, during which `tested` is up or down, and compares it with `always_up`.
fn check_period(always_up: &mut FakeGateway, tested: &mut FakeGateway, minutes: u32, is_up: bool) {
    let end = tested.now + MINUTE * minutes;
    always_up.run_until(end);
    if !is_up {
        tested.restart_at(end);
    }
    tested.run_until(end);

    let due = take(&mut always_up.runs);
    let runs = take(&mut tested.runs);
    let announced = take(&mut tested.announced_misses);
    let recorded = take(&mut tested.routine.records);
    assert_eq!(tested.routine.next, always_up.routine.next);
    if is_up {
        assert_eq!(runs, due);
        assert!(announced.is_empty() && recorded.is_empty());
        return;
    }

    let lateness = due.last().map(|last| end.since(*last));
    if lateness.is_some_and(|lateness| (Duration::ZERO..=MAX_LATENESS).contains(&lateness)) {
        assert_eq!(runs.len(), 1);
        assert!(announced.is_empty());
    } else {
        assert!(runs.is_empty());
        assert_eq!(announced.first(), due.first());
    }
    assert_eq!(recorded.len(), usize::from(due.len() > runs.len()));
}

const SCHEDULES: &[&str] = &[
    "30 2 * * *",
    "0 9,21 * * 1-5",
    "15 * * * *",
    "every 50m",
    "every 7h",
];
const ZONES: &[&str] = &["Asia/Shanghai", "Europe/Berlin", "Australia/Lord_Howe"];
/// Each is just before one of the zones changes its clocks.
const STARTS: &[&str] = &["03-27 00:00", "04-03 00:00", "10-02 00:00", "10-23 00:00"];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn downtime_never_causes_a_burst_or_a_silent_skip(
        schedule in select(SCHEDULES),
        zone in select(ZONES),
        start in select(STARTS),
        periods in prop::collection::vec((0..1500u32, 0..1500u32), 1..6),
    ) {
        let mut always_up = FakeGateway::new(schedule, zone, at(start));
        let mut tested = FakeGateway::new(schedule, zone, at(start));
        for (minutes_up, minutes_down) in periods {
            check_period(&mut always_up, &mut tested, minutes_up, true);
            check_period(&mut always_up, &mut tested, minutes_down, false);
        }
    }
}
