use jiff::civil::{Date, Time, Weekday};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Invalid;
use crate::grammar::{self, CLOSING, Form, OPENING};

const DAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

/// Hours of the week in which pods may start. Pods in flight finish when it closes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Window {
    /// The days on which the window opens, such as Sat, Saturday or Mon-Fri. Defaults to every day.
    #[serde(default = "every_day", skip_serializing_if = "is_every_day")]
    pub days: Vec<String>,
    /// When it opens, as HH:MM on the wall clock.
    start: String,
    /// When it closes, as HH:MM. A time that is not after the start is on the next day.
    end: String,
    /// An IANA time zone, such as Europe/Berlin or UTC.
    time_zone: String,
}

impl Window {
    /// A window that opens every day. The times are `HH:MM` in an IANA time zone, such as
    /// `Europe/Berlin`. An `end` that is not after `start` is on the next day.
    pub fn daily(
        start: impl Into<String>,
        end: impl Into<String>,
        time_zone: impl Into<String>,
    ) -> Self {
        Self {
            days: every_day(),
            start: start.into(),
            end: end.into(),
            time_zone: time_zone.into(),
        }
    }
}

fn every_day() -> Vec<String> {
    vec!["Mon-Sun".to_owned()]
}

fn is_every_day(days: &Vec<String>) -> bool {
    *days == every_day()
}

/// Valid windows. With none, every moment is open.
#[derive(Clone, Debug, Default)]
pub(crate) struct Windows(Vec<Hours>);

#[derive(Clone, Debug)]
struct Hours {
    days: Vec<Weekday>,
    start: Time,
    end: Time,
    zone: TimeZone,
}

impl Windows {
    pub fn new(windows: Option<&[Window]>) -> Result<Self, Invalid> {
        if windows.is_some_and(<[_]>::is_empty) {
            return Err(Invalid::new("windows", "it is empty; leave it out to allow any time"));
        }
        let hours = windows.into_iter().flatten().enumerate().map(|(index, window)| {
            let blame = |field, problem| Invalid::new(format!("windows[{index}].{field}"), problem);
            if window.days.is_empty() {
                return Err(blame("days", "it is empty; leave it out to allow every day".into()));
            }
            let days = window.days.iter().map(|days| weekdays(days)).collect::<Result<Vec<_>, _>>();
            Ok(Hours {
                days: days.map_err(|problem| blame("days", problem))?.concat(),
                start: clock(&OPENING, &window.start).map_err(|problem| blame("start", problem))?,
                end: clock(&CLOSING, &window.end).map_err(|problem| blame("end", problem))?,
                zone: time_zone(&window.time_zone).map_err(|problem| blame("timeZone", problem))?,
            })
        });
        hours.collect::<Result<_, _>>().map(Self)
    }

    /// The next opening, or `None` while a window is open.
    pub(crate) fn closed_until(&self, now: Timestamp) -> Option<Timestamp> {
        let openings =
            self.0.iter().map(|hours| hours.next(now).map_or(Timestamp::MAX, |next| next.0));
        openings.min().filter(|&opening| opening > now)
    }

    /// When a window next closes.
    pub(crate) fn next_closing(&self, now: Timestamp) -> Option<Timestamp> {
        self.0.iter().filter_map(|hours| Some(hours.next(now)?.1)).min()
    }
}

impl Hours {
    /// When the current or else the next occurrence opens and closes.
    fn next(&self, now: Timestamp) -> Option<(Timestamp, Timestamp)> {
        let yesterday = self.zone.to_datetime(now).date().yesterday().ok()?;
        // Two weeks, because a change of clocks can swallow one week's occurrence.
        (yesterday.series(1.day()).take(16))
            .filter(|date| self.days.contains(&date.weekday()))
            .filter_map(|date| self.on(date))
            .find(|&(opens, closes)| opens < closes && now < closes)
    }

    fn on(&self, date: Date) -> Option<(Timestamp, Timestamp)> {
        let last = if self.end > self.start { date } else { date.tomorrow().ok()? };
        let at = |date: Date, time| self.zone.to_timestamp(date.to_datetime(time)).ok();
        Some((at(date, self.start)?, at(last, self.end)?))
    }
}

pub(crate) fn time_zone(name: &str) -> Result<TimeZone, String> {
    let zone = TimeZone::get(name).ok().filter(|zone| !zone.is_unknown());
    zone.ok_or_else(|| format!("{name:?} is not a time zone such as Europe/Berlin"))
}

fn clock(form: &Form, text: &str) -> Result<Time, String> {
    // The form lets only 24:00 through that is no time of day.
    Ok(Time::strptime("%H:%M", form.check(text)?).unwrap_or(Time::midnight()))
}

/// Reads `Sat`, `Sat,Sun` or `Fri-Mon`.
fn weekdays(text: &str) -> Result<Vec<Weekday>, String> {
    let day = |word: &str| {
        let mut days = DAYS.iter().zip(Weekday::Monday.cycle_forward());
        Some(days.find(|(name, _)| word.trim().starts_with(**name))?.1)
    };
    let mut days = Vec::new();
    for range in grammar::DAYS.check(text)?.to_lowercase().split(',') {
        let ends: Vec<Weekday> = range.split('-').filter_map(day).collect();
        for (from, to) in ends.iter().zip(ends.iter().skip(1)) {
            days.extend(from.cycle_forward().take_while(|day| day != to));
        }
        days.extend(ends.last());
    }
    Ok(days)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn closed_until(window: &Window, now: &str) -> Option<String> {
        let windows = Windows::new(Some(std::slice::from_ref(window))).unwrap();
        windows.closed_until(now.parse().unwrap()).map(|opening| opening.to_string())
    }

    #[test]
    fn a_window_over_midnight_belongs_to_the_day_it_opens() {
        let mut friday = Window::daily("22:00", "04:00", "Europe/Berlin");
        friday.days = vec!["fri".into()];
        let opens = Some("2026-01-09T21:00:00Z".to_owned());
        assert_eq!(closed_until(&friday, "2026-01-09T02:00:00Z"), opens);
        assert_eq!(closed_until(&friday, "2026-01-09T21:00:00Z"), None);
        assert_eq!(closed_until(&friday, "2026-01-10T02:59:59Z"), None);
        let next = Some("2026-01-16T21:00:00Z".to_owned());
        assert_eq!(closed_until(&friday, "2026-01-10T03:00:00Z"), next);
    }

    #[test]
    fn days_come_in_lists_and_ranges_and_hours_in_one_digit() {
        let numbers = |text| weekdays(text).unwrap().into_iter().map(Weekday::to_monday_one_offset);
        assert!(numbers("Mon-Fri").eq(1..=5) && numbers("tuesday, SAT - mon").eq([2, 6, 7, 1]));
        assert_eq!(clock(&OPENING, "9:05"), Ok(Time::constant(9, 5, 0, 0)));
        assert!(weekdays("Mon-").is_err() && clock(&OPENING, "24:00").is_err());
    }

    #[test]
    fn windows_follow_the_wall_clock_through_daylight_saving() {
        let night = Window::daily("22:00", "04:00", "Europe/Berlin");
        assert_eq!(closed_until(&night, "2026-10-25T02:30:00Z"), None);
        let summer = Some("2026-03-29T20:00:00Z".to_owned());
        assert_eq!(closed_until(&night, "2026-03-29T02:00:00Z"), summer);
        let swallowed = Window::daily("02:00", "03:00", "Europe/Berlin");
        let next_night = Some("2026-03-30T00:00:00Z".to_owned());
        assert_eq!(closed_until(&swallowed, "2026-03-29T00:30:00Z"), next_night);
    }
}
