//! One self-contained page that works offline: the shell that every view's page shares.
//!
//! Markup is written with `maud`, which escapes whatever is put into it. Scripts are ES modules
//! that import each other as `gable/PATH`, where PATH is relative to this crate's `src`.

mod document;

use std::fmt::Display;
use std::hash::{DefaultHasher, Hash, Hasher};

use maud::{DOCTYPE, Markup, PreEscaped, html};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

pub use document::{blocks, prose, table};
pub(crate) use document::{spans, tooltip, tree};

/// The browser refuses every request, whatever a later change to a page might ask for.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline' data:; img-src data:";
/// What has a meaning of its own in a `data:` URL.
const RESERVED: &AsciiSet = &CONTROLS.add(b'%').add(b'#').add(b'?');

/// A JavaScript module of this crate.
#[derive(Clone, Copy, Debug)]
pub struct Script {
    /// Its path under `src`.
    pub path: &'static str,
    /// Its text.
    pub source: &'static str,
}

/// The [`Script`] at this path under `src`.
macro_rules! script {
    ($path:literal) => {
        $crate::html::Script {
            path: $path,
            source: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/", $path)),
        }
    };
}
pub(crate) use script;

const SHELL: [Script; 5] = [
    self::script!("html/dom.js"),
    self::script!("html/matching.js"),
    self::script!("html/address.js"),
    self::script!("html/shell.js"),
    self::script!("html/tables.js"),
];

/// One screen of a page. The address chooses it with `view=`.
#[derive(Debug)]
pub struct View {
    /// What the address calls it.
    pub id: &'static str,
    /// How the bar shows it.
    pub entry: Entry,
    /// What it holds.
    pub body: Markup,
}

/// The place of a [`View`] in the bar.
#[derive(Clone, Copy, Debug)]
pub enum Entry {
    /// It has a link with this text.
    Link(&'static str),
    /// It is a detail of the view with this id.
    Under(&'static str),
}

/// The address of a view, with more of its keys and their values.
pub fn address(view: &str, keys: &[(&str, &dyn Display)]) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b',').remove(b'_').remove(b'.');
    keys.iter().fold(format!("#view={view}"), |address, (key, value)| {
        format!("{address}&{key}={}", utf8_percent_encode(&value.to_string(), ESCAPED))
    })
}

/// A part that shows only while the address has this value for a key. If the address has none, that
/// of the key's first pane in the page is taken.
pub fn pane(key: &str, value: impl Display, body: &Markup) -> Markup {
    html! { div data-key=(key) data-value=(value) hidden { (body) } }
}

/// A page. A view sets the fields that it needs.
#[derive(Debug, Default)]
pub struct Page {
    /// The title of the tab and of the page.
    pub title: String,
    /// Its screens. It opens on the first.
    pub views: Vec<View>,
    /// The view's own controls in the bar.
    pub controls: Markup,
    /// Style sheets, after the shell's.
    pub styles: Vec<&'static str>,
    /// Modules. Each is run once the page has been read.
    pub scripts: Vec<Script>,
    /// What [`data`] made, for those modules.
    pub data: Vec<Markup>,
}

impl Page {
    /// Adds a view.
    pub fn add(&mut self, id: &'static str, entry: Entry, body: Markup) {
        self.views.push(View { id, entry, body });
    }

    /// Addresses number kernels and lines, so they carry this to show which page they are of.
    fn fingerprint(&self) -> String {
        let mut hasher = DefaultHasher::new();
        let bodies = self.views.iter().map(|view| &view.body);
        bodies.chain(&self.data).for_each(|markup| markup.0.hash(&mut hasher));
        format!("{:06x}", hasher.finish() >> 40)
    }

    /// The whole file.
    pub fn render(&self) -> String {
        let title = crate::names::printable(&self.title);
        let page = html! {
            (DOCTYPE)
            html lang="en" data-fingerprint=(self.fingerprint()) {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    title { (title) " · gable" }
                    link rel="icon" href="data:,";
                    style { (PreEscaped(include_str!("shell.css"))) }
                    @for sheet in &self.styles { style { (PreEscaped(sheet)) } }
                }
                body {
                    header .bar {
                        span .brand { "gable" }
                        h1 title=(title) { (title) }
                        nav aria-label="Views" hidden[self.views.len() < 2] {
                            @for view in &self.views {
                                @if let Entry::Link(label) = view.entry {
                                    a href=(address(view.id, &[])) data-view=(view.id) { (label) }
                                }
                            }
                        }
                        (self.controls)
                        button #theme type="button" aria-label="Switch between light and dark" { "◐" }
                    }
                    main { @for (place, view) in self.views.iter().enumerate() {
                        @let under = match view.entry { Entry::Link(_) => view.id, Entry::Under(id) => id };
                        section id=(view.id) data-key="view" data-value=(view.id) data-under=(under)
                            tabindex="-1" hidden[place > 0] { (view.body) }
                    } }
                    div #tooltip role="tooltip" hidden {}
                    @for data in &self.data { (data) }
                    (self.modules())
                }
            }
        };
        page.into_string()
    }

    fn modules(&self) -> Markup {
        let scripts = || SHELL.iter().chain(&self.scripts);
        let imports = scripts().map(|script| {
            let source = utf8_percent_encode(script.source, RESERVED);
            let url = format!("data:text/javascript;charset=utf-8,{source}");
            (format!("gable/{}", script.path), url.into())
        });
        let map = serde_json::json!({ "imports": imports.collect::<serde_json::Map<_, _>>() });
        html! {
            script type="importmap" { (inert_json(&map)) }
            script type="module" {
                @for script in scripts() { (PreEscaped(format!("import 'gable/{}';", script.path))) }
                (PreEscaped("import { begin } from 'gable/html/address.js'; begin();"))
            }
        }
    }
}

/// A value for a page's scripts, which read it with `pageData(id)`.
pub fn data(id: &str, value: &impl Serialize) -> Markup {
    html! { script type="application/json" id=(id) { (inert_json(value)) } }
}

/// JSON that cannot end the element it is in. Only a map whose keys are not text has no JSON.
fn inert_json(value: &impl Serialize) -> Markup {
    let json = serde_json::to_string(value).unwrap_or_else(|_| "null".to_owned());
    PreEscaped(json.replace('<', "\\u003c"))
}

#[cfg(test)]
mod tests {
    use gable_testkit::Browser;
    use serde_json::json;

    use super::*;
    use crate::ColumnKind::{Name, Number};
    use crate::{Cell, Document};

    const HOSTILE: &str = "</script><img src=x onerror=\"alert(1)\"><!--'&amp;";
    const TIMES: &str = "[...document.querySelectorAll('tbody tr:not([hidden]) .number')].map(cell => cell.textContent)";

    #[test]
    fn a_page_sorts_searches_and_keeps_text_as_text() {
        let mut document = Document::default();
        document.heading(1, HOSTILE);
        document.paragraph(crate::Style::Plain, "Try `gable <b>`.");
        let row = |name: &str, time: Cell| vec![Cell::text(name), time];
        let rows = (1..=12).map(|ms| row("copy", Cell::number(ms.into(), format!("{ms} ms"))));
        let odd = [row(HOSTILE, Cell::number(0.5, "500 µs")), row("lost", Cell::text("n/a"))];
        document.table([Name.titled("Kernel"), Number.titled("Time")], odd.into_iter().chain(rows));
        let mut page =
            Page { title: HOSTILE.into(), data: vec![data("given", &HOSTILE)], ..Page::default() };
        page.add("overview", Entry::Link("Overview"), blocks(&document));
        let file = tempfile::Builder::new().suffix(".html").tempfile().unwrap();
        std::fs::write(&file, page.render()).unwrap();
        let Some(mut browser) = Browser::open(file.path()) else { return };

        assert_eq!(browser.text("h2"), HOSTILE);
        assert_eq!([browser.text("p"), browser.text("p code")], ["Try gable <b>.", "gable <b>"]);
        assert_eq!(
            browser.eval("import('gable/html/dom.js').then(dom => dom.pageData('given'))"),
            HOSTILE
        );

        browser.click("th.number button");
        assert_eq!(browser.eval(&format!("{TIMES}.slice(-3)")), json!(["1 ms", "500 µs", "n/a"]));
        browser.press("Enter");
        assert_eq!(browser.eval(&format!("{TIMES}.slice(-2)")), json!(["12 ms", "n/a"]));

        browser.type_into(".search input", "ONERROR");
        assert_eq!(browser.eval(TIMES), json!(["500 µs"]));
        assert_eq!(browser.text(".search output"), "1 of 14");

        let background = "getComputedStyle(document.body).backgroundColor";
        let light = browser.eval(background);
        browser.click("#theme");
        assert_ne!(browser.eval(background), light);
        assert_eq!(browser.problems(), [""; 0]);

        // The harness notices what it is there to notice.
        browser.eval("console.error('oops'); document.body.append(Object.assign(new Image(), { src: 'absent.png' }))");
        let problems = browser.problems().join("\n");
        assert!(problems.contains("oops") && problems.contains("absent.png"), "{problems}");
    }
}
