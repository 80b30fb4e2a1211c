//! The windows of time in which a trace is collected.

use std::time::Duration;

/// Waits for `delay`, then collects for `length`, and does both `repeat` times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    /// The time before each window.
    pub delay: Duration,
    /// The length of each window; never zero.
    pub length: Duration,
    /// How many windows there are; 0 for no end.
    pub repeat: u32,
}

impl Period {
    /// Reads `DELAY:LENGTH:REPEAT`, whose times count in `unit`s.
    pub fn parse(text: &str, unit: Duration) -> Option<Self> {
        let [delay, length, repeat] = text.split(':').map(str::trim).collect::<Vec<_>>()[..] else {
            return None;
        };
        let time = |count: &str| {
            Duration::try_from_secs_f64(count.parse::<f64>().ok()? * unit.as_secs_f64()).ok()
        };
        let period =
            Self { delay: time(delay)?, length: time(length)?, repeat: repeat.parse().ok()? };
        (!period.length.is_zero()).then_some(period)
    }
}

/// Whether to collect at `elapsed`, and for how long that holds. Periods follow one another.
pub(super) fn state_at(periods: &[Period], elapsed: Duration) -> (bool, Duration) {
    let mut elapsed_ns = elapsed.as_nanos();
    for period in periods {
        let delay_ns = period.delay.as_nanos();
        let cycle_ns = delay_ns + period.length.as_nanos();
        let all_ns = cycle_ns.saturating_mul(period.repeat.into());
        if period.repeat == 0 || elapsed_ns < all_ns {
            let within_ns = elapsed_ns % cycle_ns;
            let collecting = within_ns >= delay_ns;
            let left_ns = if collecting { cycle_ns } else { delay_ns } - within_ns;
            return (collecting, Duration::from_nanos(left_ns.try_into().unwrap_or(u64::MAX)));
        }
        elapsed_ns -= all_ns;
    }
    (periods.is_empty(), Duration::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn periods_repeat_and_then_give_way_to_the_next() {
        let pattern = |texts: &[&str]| {
            let periods: Vec<_> =
                texts.iter().map(|text| Period::parse(text, SECOND).unwrap()).collect();
            let state = |second| if state_at(&periods, SECOND * second).0 { '#' } else { '.' };
            (0..12).map(state).collect::<String>()
        };
        assert_eq!(pattern(&["2:1:2", "1:3:1"]), "..#..#.###..");
        assert_eq!(pattern(&["1:2:0"]), ".##.##.##.##");
        assert_eq!(pattern(&[]), "############");
    }

    #[test]
    fn state_says_how_long_it_holds() {
        let period = [Period::parse("0.5:2:1", SECOND).unwrap()];
        assert_eq!(state_at(&period, SECOND / 4), (false, SECOND / 4));
        assert_eq!(state_at(&period, SECOND), (true, SECOND * 3 / 2));
    }

    #[test]
    fn malformed_periods_are_refused() {
        for text in
            ["", "1:2", "1:2:3:4", "1:0:1", "-1:1:1", "a:1:1", "1:1:0.5", "nan:1:1", "1e99:1:1"]
        {
            assert_eq!(Period::parse(text, SECOND), None, "{text}");
        }
    }
}
