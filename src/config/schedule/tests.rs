//! Tests of how schedules are read, and of when they are due.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn at(instant: &str) -> Timestamp {
    Timestamp(instant.parse::<jiff::Timestamp>().unwrap().as_millisecond())
}

/// The next `count` due times, on the zone's own clock.
fn due_times(typed: &str, zone: &str, from: &str, count: usize) -> String {
    let zone = TimeZone::get(zone).unwrap();
    let now = at(from);
    let schedule = Schedule::parse_at(typed, now, &zone).unwrap_or_else(|_| panic!("{typed}"));
    assert_eq!(
        Schedule::parse(&schedule.to_string()).as_ref(),
        Ok(&schedule),
        "it must survive the store"
    );
    let times = std::iter::successors(Some(now), |last| schedule.next(now, *last, &zone))
        .skip(1)
        .take(count);
    times
        .map(|time| {
            time.format(&zone, "%m-%d %T%:z")
                .replace(":00+", "+")
                .replace(":00-", "-")
        })
        .collect::<Vec<_>>()
        .join(", ")
}

#[test]
fn schedules_are_read_as_people_write_them() {
    let cases = [
        ("0 9 * * 1", "12-28 09:00+08:00, 01-04 09:00+08:00"),
        ("`0　9 ＊ * MON`", "12-28 09:00+08:00, 01-04 09:00+08:00"),
        ("0 9 * * 7", "12-27 09:00+08:00, 01-03 09:00+08:00"),
        (
            "*/20 * * * * *",
            "12-25 10:00:20+08:00, 12-25 10:00:40+08:00",
        ),
        ("@daily", "12-26 00:00+08:00, 12-27 00:00+08:00"),
        ("Every 30m", "12-25 10:30+08:00, 12-25 11:00+08:00"),
        (
            "every 1h 30 minutes",
            "12-25 11:30+08:00, 12-25 13:00+08:00",
        ),
        ("every 5s", "12-25 10:00:05+08:00, 12-25 10:00:10+08:00"),
        ("every hour", "12-25 11:00+08:00, 12-25 12:00+08:00"),
        ("每隔 2 天", "12-27 10:00+08:00, 12-29 10:00+08:00"),
        ("每30分钟", "12-25 10:30+08:00, 12-25 11:00+08:00"),
        ("every day at 9:05", "12-26 09:05+08:00, 12-27 09:05+08:00"),
        ("每天18：00", "12-25 18:00+08:00, 12-26 18:00+08:00"),
        ("2026-12-31 9:00", "12-31 09:00+08:00"),
        ("2026-12-31T09:00:00", "12-31 09:00+08:00"),
        ("2026-12-31T09:00:00Z", "12-31 17:00+08:00"),
        ("2026-12-24 09:00", ""),
        ("in 90 min", "12-25 11:30+08:00"),
        ("10分钟后", "12-25 10:10+08:00"),
        ("today 15:00", "12-25 15:00+08:00"),
        ("明天 8:30", "12-26 08:30+08:00"),
        ("Tomorrow at 9am", "12-26 09:00+08:00"),
        ("周五下午3点", "12-25 15:00+08:00"),
        ("on Friday at 9am", "01-01 09:00+08:00"),
        ("下周三 10:00", "12-30 10:00+08:00"),
        ("Weekdays at 9am", "12-28 09:00+08:00, 12-29 09:00+08:00"),
        ("每周日9点", "12-27 09:00+08:00, 01-03 09:00+08:00"),
        ("每小时30分", "12-25 10:30+08:00, 12-25 11:30+08:00"),
        ("每1小时30分", "12-25 11:30+08:00, 12-25 13:00+08:00"),
    ];
    for (typed, expected) in cases {
        assert_eq!(
            due_times(typed, "Asia/Shanghai", "2026-12-25T02:00Z", 2),
            expected,
            "{typed}"
        );
    }
}

#[test]
fn what_is_unclear_or_never_comes_is_refused() {
    let bad = "|soon|09:00|30m|in 30m|every|every 0s|every -5m|every 5m ago|every 500ms|every \
               1.5s|every 2 months|every 400d|every 09:00:00|every monday|every day 25:00|0 9 * \
               *|61 * * * *|*/0 * * * *|0 0 30 2 *|@reboot|2026-12-31|2026-02-30 09:00|\
               every hour 30m|每天30分";
    let too_long = format!("{}0 9 * * *", "0,".repeat(60));
    for typed in bad.split('|').chain([too_long.as_str()]) {
        assert_eq!(Schedule::parse(typed), Err(InvalidSchedule), "{typed}");
    }
}

#[test]
fn a_stored_interval_opens_although_its_words_are_refused_now() {
    let stored: Schedule = serde_json::from_str("\"every hour 30m\"").unwrap();
    assert_eq!(stored.timing, Timing::Every(Duration::from_secs(90 * 60)));
}

#[test]
fn due_times_follow_daylight_saving_changes() {
    let spring = "2026-03-08T05:45Z";
    let autumn = "2026-11-01T04:45Z";
    let cases = [
        (
            "30 2 * * *",
            spring,
            "03-08 03:00-04:00, 03-09 02:30-04:00, 03-10 02:30-04:00",
        ),
        (
            "30 2,14 * * *",
            spring,
            "03-08 03:00-04:00, 03-08 14:30-04:00, 03-09 02:30-04:00",
        ),
        ("2026-03-08 02:30", spring, "03-08 03:30-04:00"),
        (
            "30 1 * * *",
            autumn,
            "11-01 01:30-04:00, 11-02 01:30-05:00, 11-03 01:30-05:00",
        ),
        (
            "30 * * * *",
            autumn,
            "11-01 01:30-04:00, 11-01 01:30-05:00, 11-01 02:30-05:00",
        ),
        ("2026-11-01 01:30", autumn, "11-01 01:30-04:00"),
        (
            "every 1h",
            autumn,
            "11-01 01:45-04:00, 11-01 01:45-05:00, 11-01 02:45-05:00",
        ),
    ];
    for (typed, from, expected) in cases {
        assert_eq!(
            due_times(typed, "America/New_York", from, 3),
            expected,
            "{typed}"
        );
    }
}

/// Texts like a cron expression, texts like an interval, and anything else.
const ANY_SCHEDULE: &str = concat!(
    r"(([*?LW#/,+\-]|[0-9]{1,3}|MON|周|é){1,3} |\* |\* ){5,6}",
    r"|(every|in|每|明天) ?[0-9]{0,20}[a-z分钟:. ]{0,6}",
    r"|\PC{0,20}",
);

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_is_refused_or_due_later(typed in ANY_SCHEDULE) {
        let now = at("2026-12-25T02:00:00.5Z");
        let zone = TimeZone::get("Europe/Berlin").unwrap();
        if let Ok(schedule) = Schedule::parse_at(&typed, now, &zone) {
            let next = schedule.next(now, now, &zone);
            prop_assert!(next.is_none_or(|next| next > now));
        }
    }
}
