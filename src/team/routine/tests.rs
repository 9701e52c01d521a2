//! A routine on a pretend clock, under a gateway that may be down.

use std::time::Duration;

use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::state::{GRACE, MAX_RECORDS, Outcome, Pause, Routine, Wake};
use crate::base::time::{DAY, MINUTE, Timestamp};
use crate::config::{Agenda, BotId, ChatId, Schedule};
use crate::team::room::End;

fn at(utc: &str) -> Timestamp {
    Timestamp(
        format!("2026-{utc}Z")
            .parse::<jiff::Timestamp>()
            .unwrap()
            .as_millisecond(),
    )
}

fn agenda(schedule: &str) -> Agenda {
    Agenda::new(
        BotId::new("a"),
        "",
        Schedule::parse(schedule).unwrap(),
        "Look.",
    )
    .unwrap()
}

struct Gateway {
    routine: Routine,
    zone: TimeZone,
    now: Timestamp,
    runs: Vec<Timestamp>,
    told_of: Vec<Timestamp>,
}

impl Gateway {
    fn new(schedule: &str, zone: &str, now: Timestamp) -> Self {
        let zone = TimeZone::get(zone).unwrap();
        let routine = Routine::new(agenda(schedule), None, now, &zone);
        Self {
            routine,
            zone,
            now,
            runs: Vec::new(),
            told_of: Vec::new(),
        }
    }

    fn run_until(&mut self, end: Timestamp) {
        while let Some(due) = self.routine.next.filter(|due| *due <= end) {
            self.now = self.now.max(due);
            match self.routine.wake(self.now, &self.zone) {
                Wake::Run => self.runs.push(self.now),
                Wake::Missed(due) => self.told_of.push(due),
                Wake::NotYet => panic!("its timer came for nothing"),
            }
            assert_eq!(
                self.routine.wake(self.now, &self.zone),
                Wake::NotYet,
                "a timer may come twice"
            );
        }
        self.now = end;
    }

    /// Only what is stored outlasts it, and each start reads the home again.
    fn restart_at(&mut self, now: Timestamp) {
        self.now = now;
        self.routine =
            serde_json::from_str(&serde_json::to_string(&self.routine).unwrap()).unwrap();
        self.routine
            .revise(self.routine.agenda.clone(), now, &self.zone);
    }

    fn outcomes(&self) -> Vec<(Outcome, u32)> {
        self.routine
            .records
            .iter()
            .map(|record| (record.outcome, record.times))
            .collect()
    }
}

/// `life` is the start, each end with the start after it, and the last end. All times are UTC.
#[track_caller]
fn check(schedule: &str, zone: &str, life: &[&str], runs: &[&str], told_of: &[&str]) -> Gateway {
    let mut gateway = Gateway::new(schedule, zone, at(life[0]));
    for span in life.chunks(2) {
        gateway.restart_at(at(span[0]));
        gateway.run_until(at(span[1]));
    }
    let shown = |times: &[Timestamp]| {
        times
            .iter()
            .map(|it| it.format(&TimeZone::UTC, "%m-%d %R"))
            .collect::<Vec<_>>()
    };
    assert_eq!(shown(&gateway.runs), runs);
    assert_eq!(shown(&gateway.told_of), told_of);
    gateway
}

#[test]
fn nine_in_shanghai_is_one_in_utc_and_comes_once_whenever_the_gateway_restarts() {
    let day = |down, up, run| {
        let gateway = check(
            "0 9 * * *",
            "Asia/Shanghai",
            &["06-01 00:00", down, up, "06-01 23:00"],
            &[run],
            &[],
        );
        assert_eq!(
            (gateway.routine.next, gateway.outcomes()),
            (Some(at("06-02 01:00")), vec![])
        );
    };
    day("06-01 00:30", "06-01 00:30", "06-01 01:00");
    day("06-01 01:30", "06-01 01:30", "06-01 01:00");
    day("06-01 01:00", "06-01 01:00", "06-01 01:00");
    day("06-01 00:30", "06-01 01:30", "06-01 01:30");
}

#[test]
fn downtime_gives_one_catch_up_within_the_grace_and_otherwise_a_recorded_miss() {
    let down_until = |schedule, up, end, runs: &[&str], told_of: &[&str]| {
        check(
            schedule,
            "Asia/Shanghai",
            &["06-01 00:00", "06-01 00:05", up, end],
            runs,
            told_of,
        )
        .outcomes()
    };
    let missed = [(Outcome::Missed, 1)];
    assert_eq!(
        down_until(
            "0 9 * * *",
            "06-01 03:00",
            "06-01 23:00",
            &["06-01 03:00"],
            &[]
        ),
        []
    );
    assert_eq!(
        down_until(
            "0 9 * * *",
            "06-01 03:01",
            "06-02 02:00",
            &["06-02 01:00"],
            &["06-01 01:00"]
        ),
        missed
    );
    // The grace counts from the last time that was due, and the earlier ones are on record.
    assert_eq!(
        down_until(
            "0 9 * * *",
            "06-05 01:30",
            "06-05 23:00",
            &["06-05 01:30"],
            &[]
        ),
        missed
    );
    assert_eq!(
        down_until(
            "every 10m",
            "06-05 01:33",
            "06-05 01:45",
            &["06-05 01:33", "06-05 01:40"],
            &[]
        ),
        missed
    );
    assert_eq!(
        down_until(
            "2026-06-01 09:00",
            "06-01 02:00",
            "12-31 00:00",
            &["06-01 02:00"],
            &[]
        ),
        []
    );
    assert_eq!(
        down_until(
            "2026-06-01 09:00",
            "06-02 02:00",
            "12-31 00:00",
            &[],
            &["06-01 01:00"]
        ),
        missed
    );
}

#[test]
fn a_time_that_spring_skips_runs_once_just_after_the_gap() {
    let runs = ["03-28 01:30", "03-29 01:00", "03-30 00:30"];
    check(
        "30 2 * * *",
        "Europe/Berlin",
        &["03-28 00:00", "03-30 12:00"],
        &runs,
        &[],
    );
    check(
        "30 2 * * *",
        "Europe/Berlin",
        &["03-28 00:00", "03-29 01:10", "03-29 01:20", "03-30 12:00"],
        &runs,
        &[],
    );
    check(
        "0 9 * * *",
        "Europe/Berlin",
        &["03-28 00:00", "03-29 12:00"],
        &["03-28 08:00", "03-29 07:00"],
        &[],
    );
}

#[test]
fn a_time_that_autumn_repeats_runs_once_also_with_a_restart_between_the_two() {
    let (schedule, zone, runs) = (
        "30 2 * * *",
        "Europe/Berlin",
        ["10-24 00:30", "10-25 00:30", "10-26 01:30"],
    );
    check(schedule, zone, &["10-24 00:00", "10-26 12:00"], &runs, &[]);
    check(
        schedule,
        zone,
        &["10-24 00:00", "10-25 00:45", "10-25 01:15", "10-26 12:00"],
        &runs,
        &[],
    );
    // Caught up in the repeated hour, it must not come again at that hour's own 02:30.
    check(
        schedule,
        zone,
        &["10-25 00:00", "10-25 00:15", "10-25 01:15", "10-25 12:00"],
        &["10-25 01:15"],
        &[],
    );
}

#[test]
fn a_run_that_was_planned_by_a_clock_that_was_ahead_is_planned_anew() {
    let (zone, now) = (TimeZone::UTC, Timestamp(1_800_000_000_000));
    let agenda = agenda("every 1h");
    let mut routine = Routine::new(agenda.clone(), None, now + DAY, &zone);
    routine.revise(agenda, now, &zone);
    assert_eq!(routine.next, Some(now + 60 * MINUTE));
}

#[test]
fn only_three_failures_in_a_row_pause_it_and_resuming_forgives_them() {
    let Gateway {
        mut routine,
        zone,
        now,
        ..
    } = Gateway::new("every 1h", "UTC", at("06-01 00:00"));
    let ends = |routine: &mut Routine, ends: &[End]| {
        let run = |end: &End| {
            let cause = crate::base::random::id();
            routine.begin(now, ChatId::console(), cause.clone());
            routine.end(&cause, *end)
        };
        ends.iter().map(run).collect::<Vec<_>>()
    };
    use End::{Failed, Passed, Postponed, Stopped};
    assert_eq!(
        ends(
            &mut routine,
            &[Failed, Failed, Passed, Failed, Stopped, Postponed, Failed]
        ),
        [false; 7]
    );
    assert_eq!(
        ends(&mut routine, &[Failed, Failed]),
        [true, false],
        "the chat is told once"
    );
    assert_eq!(
        (routine.pause, routine.wake(now + DAY, &zone)),
        (Some(Pause::Failing), Wake::NotYet)
    );
    routine.resume(now + DAY, &zone);
    assert_eq!(
        (ends(&mut routine, &[Failed, Failed]), routine.next),
        (vec![false; 2], Some(at("06-02 01:00")))
    );
    assert_eq!(routine.records.len(), MAX_RECORDS);
}

#[test]
fn skips_in_a_row_share_a_record_and_leave_the_run_its_own() {
    let mut gateway = Gateway::new("every 1s", "UTC", at("06-01 00:00"));
    gateway
        .routine
        .begin(gateway.now, ChatId::console(), "one".into());
    (0..50).for_each(|_| gateway.routine.skip(gateway.now, Outcome::Busy));
    gateway.routine.end("one", End::Spoke);
    assert_eq!(
        gateway.outcomes(),
        [(Outcome::Spoke, 1), (Outcome::Busy, 50)]
    );
}

#[test]
fn an_edit_moves_the_next_run_only_if_it_concerns_the_time() {
    let (start, now) = (at("06-01 00:00"), at("06-01 00:20"));
    let [utc, shanghai] = ["UTC", "Asia/Shanghai"].map(|name| TimeZone::get(name).unwrap());
    let cases = [
        (
            "every 1h",
            Agenda {
                prompt: "Other.".into(),
                ..agenda("every 1h")
            },
            &shanghai,
            Some("06-01 01:00"),
        ),
        ("every 1h", agenda("every 2h"), &utc, Some("06-01 02:20")),
        (
            "0 9 * * *",
            agenda("0 9 * * *"),
            &shanghai,
            Some("06-01 01:00"),
        ),
        (
            "0 9 * * *",
            Agenda {
                paused: true,
                ..agenda("0 8 * * *")
            },
            &utc,
            None,
        ),
    ];
    for (old, new, zone, next) in cases {
        let mut routine = Routine::new(agenda(old), None, start, &utc);
        routine.revise(new, now, zone);
        assert_eq!(routine.next, next.map(at), "{old}");
    }
    let off = Agenda {
        paused: true,
        ..agenda("0 9 * * *")
    };
    let mut routine = Routine::new(off.clone(), None, start, &utc);
    routine.resume(start, &utc);
    routine.revise(off, now, &utc);
    assert_eq!(
        routine.next,
        Some(at("06-01 09:00")),
        "a reload does not undo a person's resume"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    /// A gateway that is never down says what was due.
    #[test]
    fn downtime_never_causes_a_burst_or_a_silent_skip(
        schedule in prop::sample::select(vec!["30 2 * * *", "0 9,21 * * 1-5", "15 * * * *", "every 50m", "every 7h"]),
        zone in prop::sample::select(vec!["Asia/Shanghai", "Europe/Berlin", "Australia/Lord_Howe"]),
        start in prop::sample::select(vec!["03-27 00:00", "04-03 00:00", "10-02 00:00", "10-23 00:00"]),
        spells in prop::collection::vec((0..1500u32, 0..1500u32), 1..6),
    ) {
        let [mut steady, mut shaky] = [(); 2].map(|()| Gateway::new(schedule, zone, at(start)));
        for (up, down) in spells {
            for (minutes, is_up) in [(up, true), (down, false)] {
                let end = shaky.now + MINUTE * minutes;
                steady.run_until(end);
                if !is_up {
                    shaky.restart_at(end);
                }
                shaky.run_until(end);
                let (due, ran) = (std::mem::take(&mut steady.runs), std::mem::take(&mut shaky.runs));
                let (told, recorded) = (std::mem::take(&mut shaky.told_of), std::mem::take(&mut shaky.routine.records));
                if is_up {
                    prop_assert_eq!((ran, told.len(), recorded.len()), (due, 0, 0));
                } else {
                    let catches_up = due.last().is_some_and(|last| (Duration::ZERO..=GRACE).contains(&end.since(*last)));
                    prop_assert_eq!(ran.len(), usize::from(catches_up));
                    prop_assert_eq!(recorded.len(), usize::from(due.len() > ran.len()));
                    prop_assert_eq!(told.first(), due.first().filter(|_| !catches_up));
                }
                prop_assert_eq!(shaky.routine.next, steady.routine.next);
            }
        }
    }
}

#[tokio::test]
async fn a_routine_that_was_planned_by_a_clock_that_was_ahead_is_planned_anew() {
    let config = crate::config::tests::load(&[], &[]).unwrap();
    let (store, _worker) = crate::store::Store::sqlite(&config.home.join("db"), "one").unwrap();
    let mut transaction = store.begin();
    let mut desk = super::Desk::new(&mut transaction, &config);
    let mut index = desk.index().await.unwrap();
    let number = index.add(crate::config::Origin::Chat);
    desk.save_index(&index);
    desk.save(
        number,
        &Routine::new(
            agenda("every 2m"),
            None,
            Timestamp::now() + DAY,
            &config.timezone,
        ),
    );
    transaction.commit().await.unwrap();

    super::replan(&store, &config).await.unwrap();
    let routine = super::Desk::new(&mut store.begin(), &config)
        .load(number)
        .await
        .unwrap()
        .unwrap();
    assert!(routine.next.unwrap() <= Timestamp::now() + 2 * MINUTE);
}
