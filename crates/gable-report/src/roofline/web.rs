//! The scene in a page, where `plot.js` draws it as SVG.

use gable_metrics::roofline::DataType;
use maud::{Markup, html};

use super::Scene;
use crate::html::{self, Entry, Page, script};
use crate::numbers::counted;

/// A page with the plot and a table of its points.
pub fn page(scene: &Scene) -> String {
    let mut page = Page { title: scene.title(), ..Page::default() };
    let plot = embed(&mut page, scene, &scene.types, false);
    let mut points = crate::Document::default();
    super::terminal::add_points(&mut points, scene);
    let body = html! { div .card { (plot) } (html::blocks(&points)) };
    page.add("roofline", Entry::Link("Roofline"), body);
    page.render()
}

/// Gives the page what the plot needs, and returns the plot's markup. It starts with the roofs of
/// the `shown` types; if it `follows`, it turns to the type of each kernel that is selected.
pub(crate) fn embed(page: &mut Page, scene: &Scene, shown: &[&str], follows: bool) -> Markup {
    page.styles.push(include_str!("plot.css"));
    page.scripts.extend([
        script!("html/selection.js"),
        script!("roofline/drawing.js"),
        script!("roofline/plot.js"),
    ]);
    page.data.push(html::data("scene", scene));
    let is_integer = |name: &str| DataType::named(name).is_some_and(DataType::is_integer);
    let absent: Vec<_> =
        scene.subjects.iter().filter_map(|one| Some((one, one.absence.as_ref()?))).collect();
    html! {
        div .plot-controls {
            fieldset #types data-follows[follows] aria-label="Data types" {
                @for name in &scene.types {
                    label {
                        input type="checkbox" autocomplete="off" value=(name) checked[shown.contains(name)] data-integer[is_integer(name)];
                        (name)
                    }
                }
            }
            fieldset #levels aria-label="Memory levels" {
                @for level in &scene.levels {
                    label class={ "level-" (level.index) } {
                        input type="checkbox" autocomplete="off" value=(level.index) checked;
                        (level.label)
                    }
                }
            }
            input #point-search type="search" placeholder="Find a kernel" aria-label="Find kernels on the roofline";
            div .zoom {
                button type="button" data-key="+" aria-label="Zoom in" { "+" }
                button type="button" data-key="-" aria-label="Zoom out" { "−" }
                button type="button" data-key="0" { "Fit" }
            }
        }
        div #plot tabindex="0" role="img"
            aria-label="Roofline plot. Plus and minus zoom, the arrow keys move, 0 shows all, and N and P select the next and the previous point." {}
        p #plot-note .faint aria-live="polite" {}
        @for note in &scene.notes { p .faint { (html::prose(note)) } }
        @if !absent.is_empty() {
            details #absent {
                summary .faint { (counted(absent.len(), "kernel is", "kernels are")) " not plotted" }
                ul { @for (subject, why) in absent {
                    li { b { (subject.tag) } " " code { (subject.name) } ": " (html::prose(why)) }
                } }
            }
        }
    }
}
