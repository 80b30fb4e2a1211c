//! A page in a headless browser, driven with real mouse and key events.

mod chromium;
mod driver;
mod firefox;

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use chromium::Chromium;
use driver::{Driver, Mouse};
use firefox::Firefox;

/// A browser that the tests can drive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Brand {
    /// `chromium`.
    Chromium,
    /// `firefox-esr`.
    Firefox,
}

/// A page in a browser. Dropping it fails the test if [`Browser::problems`] has any left.
pub struct Browser {
    driver: Box<dyn Driver>,
    brand: Brand,
    _profile: TempDir,
}

impl Browser {
    /// Opens a file in Chromium, or returns `None` if that is not installed.
    pub fn open(page: &Path) -> Option<Self> {
        let mut browser = Self::start(Brand::Chromium)?;
        browser.visit(page);
        Some(browser)
    }

    /// An empty window of 1440 by 900, or `None` if the browser is not installed.
    pub fn start(brand: Brand) -> Option<Self> {
        let profile = tempfile::tempdir().unwrap();
        let mut driver: Box<dyn Driver> = match brand {
            Brand::Chromium => {
                Box::new(Chromium::start(&crate::program("chromium")?, profile.path()))
            }
            Brand::Firefox => {
                Box::new(Firefox::start(&crate::program("firefox-esr")?, profile.path()))
            }
        };
        driver.resize(1440, 900);
        Some(Self { driver, brand, _profile: profile })
    }

    /// Opens another file in the same window.
    pub fn visit(&mut self, page: &Path) {
        self.visit_at(page, "");
    }

    /// Loads a file anew with an address, such as `#view=timeline`, and waits for its scripts.
    pub fn visit_at(&mut self, page: &Path, address: &str) {
        let url = format!("file://{}{address}", page.canonicalize().unwrap().display());
        // Another address of the open page would not load it again.
        self.driver.navigate("about:blank");
        self.driver.navigate(&url);
        self.wait_for("'ready' in document.documentElement.dataset");
    }

    /// Waits until some JavaScript is true.
    #[track_caller]
    pub fn wait_for(&mut self, condition: &str) {
        self.eval(&format!(
            "new Promise((done, fail) => {{
                setTimeout(() => fail(new Error('it never came true')), 60000);
                const look = () => ({condition}) ? done() : requestAnimationFrame(look);
                look();
            }})"
        ));
        self.settle();
    }

    /// Goes back, or forward, by so many addresses of the same page.
    pub fn travel(&mut self, steps: i32) {
        self.eval(&format!(
            "new Promise(done => {{ addEventListener('popstate', () => done(), {{ once: true }}); history.go({steps}); }})"
        ));
        self.settle();
    }

    /// Takes the exceptions, console messages and requests that there have been.
    pub fn problems(&mut self) -> Vec<String> {
        self.settle();
        std::mem::take(self.driver.problems())
    }

    /// The value of some JavaScript, or of the promise that it gives.
    #[track_caller]
    pub fn eval(&mut self, script: &str) -> Value {
        match self.driver.eval(script) {
            Ok(value) => value,
            Err(thrown) => panic!("{script}: {thrown}, after {:?}", self.driver.problems()),
        }
    }

    /// Waits until what the page drew in answer to the last event is on the screen.
    fn settle(&mut self) {
        self.eval("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))");
    }

    /// The value of `script`, in which `found` is the elements that match and are not hidden.
    #[track_caller]
    pub fn with_shown(&mut self, selector: &str, script: &str) -> Value {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        self.eval(&format!(
            "{{ const found = {all}.filter(one => one.checkVisibility()); {script} }}"
        ))
    }

    /// The text of the first element that matches and is not hidden.
    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        self.with_shown(selector, "found[0].textContent").as_str().unwrap().to_owned()
    }

    /// The text of each.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        serde_json::from_value(self.with_shown(selector, "found.map(one => one.textContent)"))
            .unwrap()
    }

    /// How many there are.
    #[track_caller]
    pub fn count(&mut self, selector: &str) -> u64 {
        self.with_shown(selector, "found.length").as_u64().unwrap()
    }

    /// Scrolls to the first if it is out of view, and returns its middle.
    #[track_caller]
    pub fn middle_of(&mut self, selector: &str) -> (f64, f64) {
        self.middle_of_one(selector, "found[0]")
    }

    #[track_caller]
    fn middle_of_one(&mut self, selector: &str, chosen: &str) -> (f64, f64) {
        let script = format!(
            "const one = {chosen}; one.scrollIntoView({{ block: 'center', inline: 'nearest' }});
             const box = one.getClientRects()[0]; [box.x + box.width / 2, box.y + box.height / 2]"
        );
        serde_json::from_value(self.with_shown(selector, &script)).unwrap()
    }

    /// Moves the mouse to a place in the window.
    pub fn hover_at(&mut self, place: (f64, f64)) {
        self.driver.mouse(&[(Mouse::Move, place)]);
        self.settle();
    }

    /// Presses the left button at one place and lets go at another; at the same, it is a click.
    pub fn drag(&mut self, from: (f64, f64), to: (f64, f64)) {
        let moving = (from != to).then_some((Mouse::MovePressed, to));
        let actions = [(Mouse::Move, from), (Mouse::Press, from)].into_iter().chain(moving);
        self.driver.mouse(&Vec::from_iter(actions.chain([(Mouse::Release, to)])));
        self.settle();
    }

    /// Clicks the middle of an element.
    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        let middle = self.middle_of(selector);
        self.drag(middle, middle);
    }

    /// Clicks the first that holds this text.
    #[track_caller]
    pub fn click_text(&mut self, selector: &str, text: &str) {
        let chosen = format!("found.find(one => one.textContent.includes({}))", json!(text));
        let middle = self.middle_of_one(selector, &chosen);
        self.drag(middle, middle);
    }

    /// Turns the wheel by some pixels, with or without the control key; up is negative.
    pub fn wheel(&mut self, place: (f64, f64), pixels: f64, has_control: bool) {
        self.driver.mouse(&[(Mouse::Wheel { pixels, has_control }, place)]);
        self.settle();
    }

    /// Presses keys, which are named as in `KeyboardEvent.key` and have spaces between them.
    pub fn press(&mut self, keys: &str) {
        keys.split(' ').for_each(|key| self.driver.press(key));
        self.settle();
    }

    /// Pastes over the text of an input.
    #[track_caller]
    pub fn type_into(&mut self, selector: &str, text: &str) {
        let paste = format!("document.execCommand('insertText', false, {})", json!(text));
        self.with_shown(selector, &format!("found[0].focus(); found[0].select(); {paste}"));
        self.settle();
    }

    /// Changes the size of the window.
    pub fn resize(&mut self, width: u32, height: u32) {
        self.driver.resize(width, height);
        self.wait_for(&format!("innerWidth === {width}"));
    }

    /// Saves the window as `NAME-BROWSER.png` in the directory that `GABLE_TEST_SCREENSHOTS` names, if any.
    pub fn screenshot(&mut self, name: &str) {
        let Some(directory) = std::env::var_os("GABLE_TEST_SCREENSHOTS") else { return };
        let image = BASE64_STANDARD.decode(self.driver.screenshot()).unwrap();
        std::fs::write(Path::new(&directory).join(format!("{name}-{:?}.png", self.brand)), image)
            .unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let problems = if std::thread::panicking() { Vec::new() } else { self.problems() };
        assert!(problems.is_empty(), "the page had problems: {problems:#?}");
    }
}
