//! The timeline of a page.

mod curves;
mod facts;
mod tracks;

use gable_model::demangled;
use maud::{Markup, html};
use serde::Serialize;

use crate::Link;
use crate::html::{Page, data, script};
use crate::names::{printable, shortened};
use crate::numbers::counted;

pub(crate) use tracks::Tracks;
use tracks::{Group, Label};

/// The most columns that a name takes inside its box.
const NAME_WIDTH: usize = 60;

/// What `model.js` reads.
#[derive(Serialize)]
struct Packed<'a> {
    /// Each name in full and shortened.
    names: Vec<(String, String)>,
    labels: &'a [Label],
    /// The text and the address of each that the page can follow.
    links: Vec<Option<(String, String)>>,
    groups: &'a [Group],
    events: &'a str,
}

/// Gives the page what draws the timeline, and returns its place. `anchor` gives the text and the
/// address of what an event leads to.
pub(crate) fn embed(
    page: &mut Page,
    tracks: &Tracks,
    anchor: impl Fn(&Link) -> Option<(String, String)>,
) -> Markup {
    let names = Vec::from_iter(tracks.names.iter().map(String::as_str));
    let full = names.iter().map(|name| printable(&demangled(name)).into_owned());
    let packed = Packed {
        names: full.zip(shortened(&names, NAME_WIDTH)).collect(),
        labels: &tracks.labels,
        links: tracks.links.iter().map(anchor).collect(),
        groups: &tracks.groups,
        events: &tracks.events,
    };
    page.data.push(data("tracks", &packed));
    page.styles.push(include_str!("timeline.css"));
    page.scripts.extend([
        script!("trace/timeline/model.js"),
        script!("trace/timeline/overlay.js"),
        script!("trace/timeline/pixels.js"),
        script!("trace/timeline/paint.js"),
        script!("trace/timeline/scene.js"),
        script!("trace/timeline/details.js"),
        script!("trace/timeline/controls.js"),
    ]);
    html! {
        div .card {
            div .tools {
                input type="search" placeholder="Find by name" aria-label="Find events by name";
                output .found .faint {}
                output .range .accent {}
                output .window .faint {}
                button .zoom-in type="button" aria-label="Zoom in" { "+" }
                button .zoom-out type="button" aria-label="Zoom out" { "−" }
                button .fit type="button" { "Fit" }
            }
            div .lanes tabindex="0" data-focus aria-label="Timeline" {
                div .extent { div .screen { canvas {} div .titles {} } }
            }
            div .details aria-live="polite" {}
            p .faint.help {
                "Drag or A/D to pan, and Ctrl+wheel or W/S to zoom. Drag along the axis, or with Shift, "
                "to measure. ↑/↓ choose a row and Enter unfolds it. N/P choose its next or previous "
                "event, M measures that, [ and ] move the ends, and Z zooms to it."
            }
            @if tracks.left_out > 0 {
                p .warning.help {
                    (counted(tracks.left_out as usize, "event is", "events are"))
                    " not drawn, being too many or too deeply nested; the tables count them. "
                    code { "gable report" } " draws a part of the trace with --start and --end."
                }
            }
        }
    }
}
