//! A trace as one page: its summary, and a timeline to zoom into.

use gable_metrics::timeline::Summary;
use maud::{Markup, html};

use super::Tracks;
use super::flame;
use super::summary::{overview, tables};
use crate::html::{Page, blocks, data, script};
use crate::names::printable;
use crate::numbers::counted;

/// The page of a trace, with at most `top` rows in each table.
pub fn page(title: &str, summary: &Summary, tracks: &Tracks, top: usize) -> Page {
    let body = html! {
        section #overview .card {
            (blocks(&overview(summary)))
            @for warning in &summary.warnings { p .warning { "Warning: " (printable(&warning.message)) } }
        }
        @if !tracks.is_empty() { (timeline(tracks)) }
        (flame::section(&summary.sampled))
        section #tables { (blocks(&tables(summary, top))) }
    };
    let mut page = Page { title: title.to_owned(), body, ..Page::default() };
    if !tracks.is_empty() {
        page.sections =
            vec![("overview", "Overview"), ("timeline", "Timeline"), ("tables", "Tables")];
        page.styles.push(include_str!("timeline/timeline.css"));
        page.scripts = vec![
            script!("trace/timeline/model.js"),
            script!("trace/timeline/paint.js"),
            script!("trace/timeline/timeline.js"),
        ];
        page.data.push(data("tracks", tracks));
    }
    flame::add_parts(&mut page, &summary.sampled);
    page
}

fn timeline(tracks: &Tracks) -> Markup {
    html! {
        section #timeline .card {
            .tools {
                h2 { "Timeline" }
                input type="search" placeholder="Find by name" aria-label="Find events by name";
                output .found .faint {}
                output .window .faint {}
                button .zoom-in type="button" aria-label="Zoom in" { "+" }
                button .zoom-out type="button" aria-label="Zoom out" { "−" }
                button .fit type="button" { "Fit" }
            }
            .lanes tabindex="0" aria-label="Timeline" { .extent { canvas {} } }
            .details aria-live="polite" {}
            p .faint {
                "Drag or A/D to pan. Ctrl+wheel or W/S to zoom. Click an event to link a call and its "
                "work; double-click to zoom to it. Enter in the search goes to the next match."
            }
            @if tracks.left_out > 0 {
                p .warning {
                    (counted(tracks.left_out as usize, "event is", "events are"))
                    " not drawn, being too many or too deeply nested; the tables count them. "
                    "--start and --end choose a part of the trace."
                }
            }
        }
    }
}
