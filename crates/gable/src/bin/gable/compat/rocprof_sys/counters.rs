//! `PAPI_EVENTS`, which Linux's perf events serve.

use gable::sampling::{OVERFLOW_EVENTS, Overflow};
use gable::trace::timemory::Component;

use super::variables::{PREFIX, Variables, warn_once};
use crate::errors::usage_error;

/// `None` if this machine lets this user count the event.
pub(super) fn why_uncounted(event: Component) -> Option<std::io::Error> {
    let known = OVERFLOW_EVENTS.into_iter().find(|known| known.0 == event.name)?;
    Overflow::new(known, u32::MAX.into()).err()
}

/// The events that are asked for and can be counted.
pub(super) fn read(variables: &mut Variables) -> anyhow::Result<Vec<Component>> {
    let text = variables.text("PAPI_EVENTS").unwrap_or_default().to_uppercase();
    let mut events = Vec::new();
    let mut lacking = Vec::new();
    for word in text.split([',', ';', ' ']).filter(|word| !word.is_empty()) {
        let name = word.trim_start_matches("PERF::");
        let in_linux = name.replace('-', "_");
        let is_named = |(event, in_papi): &(Component, &str)| {
            let short = event.name.splitn(4, '_').nth(3).unwrap_or_default();
            [event.name, in_papi, short, short.trim_start_matches("CPU_")].contains(&&*in_linux)
        };
        let Some((event, _)) = Component::events().find(is_named) else {
            let known = Component::events().flat_map(|(event, in_papi)| [event.name, in_papi]);
            let problem = gable::no_such("event", name, known.filter(|name| !name.is_empty()));
            return Err(usage_error(format!("{PREFIX}PAPI_EVENTS: {problem}")));
        };
        match why_uncounted(event) {
            Some(_) => lacking.push(word),
            None if events.contains(&event) => {}
            None => events.push(event),
        }
    }
    if !lacking.is_empty() {
        let lacking = lacking.join(", ");
        warn_once(&format!("{PREFIX}PAPI_EVENTS: this machine does not let you count {lacking}"));
    }
    Ok(events)
}
