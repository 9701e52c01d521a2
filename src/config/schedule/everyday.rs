//! Reads schedules as people say them, such as `weekdays at 9am` and `每周一 09:00`.
//!
//! Chinese puts no space between the days and the time, so the text is split at every place. It
//! counts only if all splits that make sense agree: `每周一二十点` has two readings, and is refused.

use std::collections::BTreeSet;

use jiff::civil::{Date, Time};

const DAY_NAMES: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];
const CHINESE_DIGITS: &str = "零一二三四五六七八九";
const WEEK_WORDS: [&str; 3] = ["星期", "礼拜", "周"];
/// Each with the hours of the 24-hour clock that it can mean.
const PARTS_OF_THE_DAY: [(&str, (i8, i8)); 10] = [
    ("凌晨", (0, 6)),
    ("早上", (3, 11)),
    ("早晨", (3, 11)),
    ("上午", (3, 11)),
    ("中午", (11, 14)),
    ("下午", (12, 19)),
    ("傍晚", (16, 20)),
    ("晚上", (17, 23)),
    ("早", (3, 11)),
    ("晚", (17, 23)),
];

/// The cron expression for a text in lower case.
pub fn to_cron(text: &str) -> Option<String> {
    if let Some(minute) = minute_of_each_hour(text) {
        return Some(format!("{minute} * * * *"));
    }
    let (days, time) = split(text, repeating_days)?;
    // A day's midnight may be its start or its end.
    if text.contains("midnight") && days != "* * *" {
        return None;
    }
    Some(format!("{} {} {days}", time.minute(), time.hour()))
}

/// The one time that `tomorrow at 9am` or `周五下午3点` means. A bare weekday is the next such day.
pub fn to_date_and_time(text: &str, today: Date, now: Time) -> Option<(Date, Time)> {
    if text.contains("midnight") {
        return None;
    }
    let ((mut days_ahead, is_weekday), time) = split(text, |day| days_until(day, today))?;
    if is_weekday && days_ahead == 0 && time <= now {
        days_ahead = 7;
    }
    let date = today.checked_add(jiff::Span::new().days(days_ahead));
    Some((date.ok()?, time))
}

/// The one way to read `text` as days and a time of day, in either order.
fn split<Days: Ord>(text: &str, read_days: impl Fn(&str) -> Option<Days>) -> Option<(Days, Time)> {
    let mut readings = BTreeSet::new();
    for (position, _) in text.char_indices() {
        let (before, after) = text.split_at(position);
        let is_digit = |c: char| c.is_ascii_digit();
        if before.ends_with(is_digit) && after.starts_with(is_digit) {
            continue;
        }
        for (days, time) in [(before, after), (after, before)] {
            if let Some(time) = time_of_day(time)
                && let Some(days) = read_days(days.trim_matches([' ', ',', '的']))
            {
                readings.insert((days, time));
            }
        }
    }
    let only = readings.pop_first();
    only.filter(|_| readings.is_empty())
}

fn strip_any<'a>(text: &'a str, prefixes: &[&str]) -> Option<&'a str> {
    let rest = prefixes.iter().find_map(|word| text.strip_prefix(word))?;
    Some(rest.trim_start())
}

fn minute_of_each_hour(text: &str) -> Option<i8> {
    let words = ["每小时", "每个小时", "every hour at", "hourly at"];
    let rest = strip_any(text, &words)?.trim_start_matches(['的', '第', ':']);
    let minute = number(rest.trim_end_matches(['分', '钟']))?;
    (minute < 60).then_some(minute)
}

/// The last three fields of a cron expression.
fn repeating_days(text: &str) -> Option<String> {
    let every = strip_any(text, &["every ", "each ", "每个", "每逢", "每"]);
    let rest = every.or(text.strip_prefix("on ")).unwrap_or(text);
    let weekdays = match rest {
        "day" | "天" | "日" if every.is_some() => "*".into(),
        "daily" | "everyday" => "*".into(),
        "weekday" | "weekdays" | "workday" | "workdays" | "工作日" => "1-5".into(),
        "weekend" | "weekends" | "周末" if every.is_some() || rest == "weekends" => "6,7".into(),
        _ => {
            if let Some(day) = every.and_then(day_of_each_month) {
                return Some(format!("{day} * *"));
            }
            let days = weekdays(rest)?;
            // "Monday" and "Saturday and Sunday" may mean once. "Mondays" and "Mon-Fri" do not.
            let is_range = rest.contains(['-', '到', '至', '~']) || rest.contains(" to ");
            if every.is_none() && !is_range && !rest.ends_with("days") {
                return None;
            }
            Vec::from_iter(days.iter().map(i8::to_string)).join(",")
        }
    };
    Some(format!("* * {weekdays}"))
}

fn day_of_each_month(text: &str) -> Option<i8> {
    let day = match strip_any(text, &["月的", "月"]) {
        Some(rest) => rest.strip_suffix(['号', '日'])?,
        None => {
            let ordinal = strip_any(text, &["month on the"])?;
            let mut endings = ["st", "nd", "rd", "th"].iter();
            endings.find_map(|ending| ordinal.strip_suffix(ending))?
        }
    };
    number(day).filter(|day| (1..=31).contains(day))
}

/// Reads a list of days and ranges, such as `mon-wed and fri` or `周一三五`. Monday is 1.
fn weekdays(text: &str) -> Option<BTreeSet<i8>> {
    let mut words = text.replace('-', " to ");
    if strip_any(text, &WEEK_WORDS).is_some() {
        for week in WEEK_WORDS {
            words = words.replace(week, "");
        }
        words = words
            .replace("to", "到")
            .chars()
            .flat_map(|c| [c, ' '])
            .collect();
    } else if !text.is_ascii() || text.contains(|c: char| c.is_ascii_digit()) {
        return None;
    }

    let mut days = BTreeSet::new();
    let mut previous = None;
    let mut is_range = false;
    for word in words.split([' ', ',', '、', '/']) {
        match word {
            "" | "and" | "和" => {}
            "to" | "through" | "到" | "至" | "~" => is_range = true,
            name => {
                let day = weekday(name)?;
                let first = if is_range { previous? } else { day };
                if first > day {
                    return None;
                }
                days.extend(first..=day);
                previous = Some(day);
                is_range = false;
            }
        }
    }
    (!is_range && !days.is_empty()).then_some(days)
}

fn weekday(name: &str) -> Option<i8> {
    if name == "日" || name == "天" {
        return Some(7);
    }
    let singular = name.strip_suffix('s').unwrap_or(name);
    let mut days = (1..).zip(DAY_NAMES);
    let english = days.find(|(_, full)| singular.len() >= 3 && full.starts_with(singular));
    let day = english.map(|(day, _)| day).or_else(|| number(name));
    day.filter(|day| (1..=7).contains(day))
}

/// How many days from `today` the day is, and whether it was named as a day of the week.
fn days_until(text: &str, today: Date) -> Option<(i8, bool)> {
    let days = match text {
        "today" | "今天" => 0,
        "tomorrow" | "明天" => 1,
        "后天" => 2,
        _ => {
            let next_week = text.strip_prefix('下');
            let name = next_week.or(strip_any(text, &["on "])).unwrap_or(text);
            let days = weekdays(name).filter(|days| days.len() == 1 && !name.ends_with("days"))?;
            let ahead = days.first()? - today.weekday().to_monday_one_offset();
            return Some(match next_week {
                Some(_) => (ahead + 7, false),
                None => (ahead.rem_euclid(7), true),
            });
        }
    };
    Some((days, false))
}

fn time_of_day(text: &str) -> Option<Time> {
    let text = text.trim_matches([' ', ',']);
    let text = text.strip_prefix("at ").unwrap_or(text);
    match text {
        "noon" => return Time::new(12, 0, 0, 0).ok(),
        "midnight" => return Some(Time::midnight()),
        _ => {}
    }

    let (clock, hours) = strip_part_of_the_day(text);
    let (hour, minute) = match clock.trim().split_once([':', '点', '时']) {
        Some((hour, minute)) if clock.contains(':') && minute.len() == 2 => (hour, number(minute)?),
        Some(_) if clock.contains(':') => return None,
        Some((hour, "" | "整" | "钟")) => (hour, 0),
        Some((hour, "半")) => (hour, 30),
        Some((hour, minute)) => (hour, number(minute.strip_suffix('分').unwrap_or(minute))?),
        // A bare number may be anything, such as a day of the month.
        None if hours.is_some() && clock.is_ascii() => (clock, 0),
        None => return None,
    };
    let mut hour = number(hour)?;
    // With a colon it is the 24-hour clock, but `3点` is mostly said of the afternoon.
    if hours.is_none() && !clock.contains(':') && (1..=6).contains(&hour) {
        return None;
    }
    if let Some((first, last)) = hours {
        let mut meanings = [hour, hour + 12]
            .into_iter()
            .chain((hour == 12).then_some(0));
        hour = meanings.find(|hour| (first..=last).contains(hour))?;
    }
    Time::new(hour, minute, 0, 0).ok()
}

/// Also returns the hours that `pm` or `下午` allows.
fn strip_part_of_the_day(text: &str) -> (&str, Option<(i8, i8)>) {
    for (word, hours) in [
        ("am", (0, 11)),
        ("a.m.", (0, 11)),
        ("pm", (12, 23)),
        ("p.m.", (12, 23)),
    ] {
        if let Some(clock) = text.strip_suffix(word) {
            return (clock, Some(hours));
        }
    }
    for (word, hours) in PARTS_OF_THE_DAY {
        if let Some(clock) = text.strip_prefix(word) {
            return (clock, Some(hours));
        }
    }
    (text, None)
}

/// A number below 100, in digits or in Chinese.
fn number(text: &str) -> Option<i8> {
    let text = text.trim();
    if text.len() <= 2 && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return text.parse().ok();
    }
    let digit = |name: &str| {
        let name = if name == "两" { "二" } else { name };
        let mut digits = (0..).zip(CHINESE_DIGITS.chars());
        digits.find_map(|(value, digit)| name.chars().eq([digit]).then_some(value))
    };
    let Some((tens, ones)) = text.split_once('十') else {
        return digit(text);
    };
    let tens = if tens.is_empty() {
        1
    } else {
        digit(tens).filter(|tens| *tens > 1)?
    };
    let ones = if ones.is_empty() { 0 } else { digit(ones)? };
    Some(tens * 10 + ones)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everyday_words_become_the_cron_expression_that_they_mean() {
        let cases = [
            (
                "0 9 * * *",
                "every day at 9am|daily 09:00|9 am every day|每天9点|每天早上九点",
            ),
            (
                "30 21 * * *",
                "every day at 9:30pm|每天晚上9点半|每日 21:30|每天21点30分",
            ),
            (
                "0 0 * * *",
                "every day at 12am|daily at midnight|每天凌晨12点|每天0点",
            ),
            ("0 12 * * *", "every day at 12pm|daily at noon|每天中午12点"),
            ("0 14 * * *", "每天下午两点|每天下午14点|每天中午2点"),
            (
                "0 9 * * 1-5",
                "weekdays at 9am|every weekday 9:00|工作日9点|每个工作日上午9点",
            ),
            (
                "0 9 * * 1,2,3,4,5",
                "mon-fri at 9am|周一到周五 9点|每周一至五早上9点",
            ),
            (
                "0 9 * * 1",
                "every monday at 9am|mondays 09:00|每周一 09:00|每周一9点|每星期一九点",
            ),
            ("0 11 * * 1", "每周一十一点|每周1 11:00"),
            (
                "0 9 * * 1,3,5",
                "every mon, wed and fri at 9am|每周一、三、五 9点|每周一三五九点",
            ),
            ("0 9 * * 7", "on sundays at 9am|每周日9点|每周天9点"),
            ("0 9 * * 6,7", "weekends at 9am|每周末9点"),
            (
                "0 9 15 * *",
                "every month on the 15th at 9am|每月15号9点|每月十五日 09:00",
            ),
            (
                "30 * * * *",
                "每小时30分|每小时的第30分钟|every hour at :30",
            ),
        ];
        for (cron, texts) in cases {
            for text in texts.split('|') {
                assert_eq!(to_cron(text).as_deref(), Some(cron), "{text}");
            }
        }
    }

    #[test]
    fn words_with_no_one_meaning_are_refused() {
        let texts = "每周一二十点|每天晚上12点|每天上午15点|every day at 13am|every day at 9|每天|\
                     monday at 9am|周五下午3点|every 2 days at 9am|每两周一9点|每隔一天9点|每月9点|\
                     每天9点和18点|every day 9:5|每小时90分|every fri-mon at 9am|每天9小时|每周19:00|\
                     每天3点|周六周日9点|every friday at midnight";
        for text in texts.split('|') {
            assert_eq!(to_cron(text), None, "{text}");
        }
    }
}
