//! Reading a moment in the past as people type it, in the local time zone.

use jiff::{
    Span, Timestamp, ZonedDateTime,
    civil::{Date, DateTime, Time},
    tz::TimeZone,
};

use super::error::{Error, ErrorKind, Result};

const EXAMPLES: &str =
    "Write it as 15:10, \"10 minutes ago\", \"yesterday 18:00\" or 2026-03-01T15:10:00Z.";

/// What a day that has no time of day stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WholeDay {
    /// Its first moment.
    Start,
    /// Nothing, since any moment of it could be meant.
    Ambiguous,
}

/// The moment that `text` names, in milliseconds since 1970.
pub fn parse_moment(text: &str, whole_day: WholeDay) -> Result<i64> {
    let now = Timestamp::now().to_zoned_datetime(TimeZone::system());
    parse_at(text, whole_day, &now).map(|moment| moment.as_millisecond())
}

fn parse_at(text: &str, whole_day: WholeDay, now: &ZonedDateTime) -> Result<Timestamp> {
    let wrong = |kind, why: &str, hint: &str| {
        Error::new(kind, format!("the time `{text}` {why}")).with_hint(hint)
    };
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    // `9:15:30` could be a span too, and means the time of day.
    let span = words.parse::<Span>().ok().filter(|_| !words.contains(':'));
    let moment = if let Ok(exact) = words.parse::<Timestamp>() {
        exact
    } else if let Some(span) = span {
        let earlier = now.checked_sub(span.abs());
        earlier.map_err(|_| wrong(ErrorKind::BadInput, "is too long ago", EXAMPLES))?.timestamp()
    } else {
        let (day, time) = day_and_time(&words, now.date())
            .ok_or_else(|| wrong(ErrorKind::BadInput, "cannot be read", EXAMPLES))?;
        if time.is_none() && whole_day == WholeDay::Ambiguous {
            let hint = format!("Add the time of day, as in \"{words} 18:00\".");
            return Err(wrong(ErrorKind::Ambiguous, "is a whole day", &hint));
        }
        let local =
            now.time_zone().to_ambiguous_zoned_datetime(day.to_datetime(time.unwrap_or_default()));
        let zoned = if time.is_some() { local.unambiguous() } else { local.compatible() };
        let changed_clocks = |_| {
            let hint = "Give it with its offset, as in 2026-10-25T02:30:00+02:00.";
            wrong(ErrorKind::Ambiguous, "came twice or never, since the clocks changed", hint)
        };
        zoned.map_err(changed_clocks)?.timestamp()
    };
    if moment > now.timestamp() {
        let hint = "For an earlier day, write it as \"yesterday 18:00\" or \"2026-03-01 18:00\".";
        return Err(wrong(ErrorKind::BadInput, "has not come yet", hint));
    }
    Ok(moment)
}

fn day_and_time(words: &str, today: Date) -> Option<(Date, Option<Time>)> {
    if let Some(time) = time_of_day(words) {
        return Some((today, Some(time)));
    }
    let (first, rest) = words.split_once(' ').unwrap_or((words, ""));
    let day = match first {
        "today" => today,
        "yesterday" => today.yesterday().ok()?,
        _ if first.contains('t') => {
            let both: DateTime = words.parse().ok()?;
            return Some((both.date(), Some(both.time())));
        }
        _ => Date::strptime("%Y-%m-%d", first).ok()?,
    };
    Some((day, if rest.is_empty() { None } else { Some(time_of_day(rest)?) }))
}

fn time_of_day(words: &str) -> Option<Time> {
    let words = words.replace(' ', "");
    let formats = ["%H:%M", "%H:%M:%S", "%I%p", "%I:%M%p"];
    formats.iter().find_map(|format| Time::strptime(format, &words).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It is noon in Berlin, on the day on which 02:30 came twice.
    fn parse(text: &str, whole_day: WholeDay) -> Result<String> {
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let now = "2026-10-25T11:00:00Z".parse::<Timestamp>().unwrap().to_zoned_datetime(berlin);
        parse_at(text, whole_day, &now).map(|moment| moment.to_string())
    }

    #[test]
    fn each_way_of_typing_a_time_is_read() {
        for (text, expected) in [
            ("10:15", "2026-10-25T09:15:00Z"),
            (" 9:15:30 ", "2026-10-25T08:15:30Z"),
            ("10 minutes ago", "2026-10-25T10:50:00Z"),
            ("2h", "2026-10-25T09:00:00Z"),
            ("Yesterday  18:00", "2026-10-24T16:00:00Z"),
            ("yesterday 6 PM", "2026-10-24T16:00:00Z"),
            ("yesterday", "2026-10-23T22:00:00Z"),
            ("2026-10-01 08:00", "2026-10-01T06:00:00Z"),
            ("2026-10-01T08:00", "2026-10-01T06:00:00Z"),
            ("2026-10-01T08:00:00-05:00", "2026-10-01T13:00:00Z"),
        ] {
            assert_eq!(parse(text, WholeDay::Start).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn a_time_that_is_unclear_or_to_come_is_refused() {
        for (text, why) in [
            ("02:30", "came twice"),
            ("yesterday", "a whole day"),
            ("15:10", "has not come"),
            ("5", "cannot be read"),
            ("", "cannot be read"),
            ("25:00", "cannot be read"),
            ("03/04/2026 10:00", "cannot be read"),
            ("19000 years ago", "too long ago"),
        ] {
            let refusal = parse(text, WholeDay::Ambiguous).unwrap_err().to_string();
            assert!(refusal.contains(why), "{text}: {refusal}");
        }
    }
}
