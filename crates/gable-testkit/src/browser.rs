//! Headless Chromium, driven over its DevTools pipe with real mouse and key events.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Ends a test whose browser hangs; a busy machine stays far below it.
const PATIENCE: Duration = Duration::from_secs(180);
const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync --hide-scrollbars \
    --disable-dev-shm-usage";

/// A page in a browser. Dropping it fails the test if [`Browser::problems`] has any left.
pub struct Browser {
    process: Child,
    messages: Receiver<Value>,
    last_id: u64,
    session: Option<Value>,
    has_loaded: bool,
    problems: Vec<String>,
    _profile: TempDir,
}

impl Browser {
    /// Opens a file in a window of 1440 by 900, or returns `None` if there is no `chromium`.
    pub fn open(page: &Path) -> Option<Self> {
        let mut browser = Self::start(&crate::program("chromium")?);
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": target["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.resize(1440, 900);
        browser.visit(page);
        Some(browser)
    }

    fn start(chromium: &Path) -> Self {
        let profile = tempfile::tempdir().unwrap();
        // Chromium wants the pipe on descriptors 3 and 4, and will not sandbox itself as root.
        let is_root = profile.path().metadata().unwrap().uid() == 0;
        let mut process = Command::new("sh")
            .args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#])
            .arg(chromium)
            .args(FLAGS.split_whitespace().chain(is_root.then_some("--no-sandbox")))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (sender, messages) = channel();
        let replies = BufReader::new(process.stdout.take().unwrap()).split(0);
        std::thread::spawn(move || {
            let mut replies = replies.map_while(|bytes| serde_json::from_slice(&bytes.ok()?).ok());
            replies.try_for_each(|reply| sender.send(reply))
        });
        let session = None;
        let problems = Vec::new();
        Self {
            process,
            messages,
            last_id: 0,
            session,
            has_loaded: false,
            problems,
            _profile: profile,
        }
    }

    /// Opens another file in the same window.
    pub fn visit(&mut self, page: &Path) {
        let url = format!("file://{}", page.canonicalize().unwrap().display());
        self.has_loaded = false;
        self.call("Page.navigate", json!({ "url": url }));
        while !self.has_loaded {
            self.receive();
        }
        self.settle();
    }

    /// Calls a method of the DevTools protocol.
    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({ "id": self.last_id, "method": method, "params": parameters });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        self.process.stdin.as_mut().unwrap().write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut reply = self.receive();
            if reply["id"] == self.last_id {
                assert!(reply["error"].is_null(), "{method}: {}", reply["error"]);
                return reply["result"].take();
            }
        }
    }

    fn receive(&mut self) -> Value {
        let message = self.messages.recv_timeout(PATIENCE).expect("Chromium stopped answering");
        let details = &message["params"];
        match message["method"].as_str().unwrap_or_default() {
            "Page.loadEventFired" => self.has_loaded = true,
            "Network.requestWillBeSent" if details["type"] != "Document" || self.has_loaded => {
                let url = details["request"]["url"].as_str().unwrap_or_default();
                if !url.starts_with("data:") {
                    self.problems.push(format!("a request for {url}"));
                }
            }
            "Runtime.exceptionThrown" => {
                self.problems
                    .push(details["exceptionDetails"]["exception"]["description"].to_string());
            }
            "Runtime.consoleAPICalled" => self.problems.push(details["args"].to_string()),
            "Log.entryAdded" if details["entry"]["level"] != "verbose" => {
                self.problems.push(details["entry"]["text"].to_string());
            }
            _ => {}
        }
        message
    }

    /// Takes the exceptions, console messages and requests that there have been.
    pub fn problems(&mut self) -> Vec<String> {
        self.settle();
        std::mem::take(&mut self.problems)
    }

    /// The value of some JavaScript, or of the promise that it gives.
    #[track_caller]
    pub fn eval(&mut self, script: &str) -> Value {
        let request = json!({ "expression": script, "returnByValue": true, "awaitPromise": true });
        let mut reply = self.call("Runtime.evaluate", request);
        let thrown = &reply["exceptionDetails"];
        let before = &self.problems;
        assert!(
            thrown.is_null(),
            "{script}: {}, after {before:?}",
            thrown["exception"]["description"]
        );
        reply["result"]["value"].take()
    }

    /// Waits until what the page drew in answer to the last event is on the screen.
    fn settle(&mut self) {
        self.eval("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))");
    }

    /// The text of the first element that matches.
    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        let text = self.eval(&format!("document.querySelector({}).textContent", json!(selector)));
        text.as_str().unwrap().to_owned()
    }

    /// How many elements match.
    #[track_caller]
    pub fn count(&mut self, selector: &str) -> u64 {
        self.eval(&format!("document.querySelectorAll({}).length", json!(selector)))
            .as_u64()
            .unwrap()
    }

    /// Scrolls to an element, and returns its middle.
    #[track_caller]
    pub fn middle_of(&mut self, selector: &str) -> (f64, f64) {
        let script = format!(
            "{{ const found = document.querySelector({}); found.scrollIntoView({{ block: 'center' }});
                const box = found.getBoundingClientRect(); [box.x + box.width / 2, box.y + box.height / 2] }}",
            json!(selector)
        );
        serde_json::from_value(self.eval(&script)).unwrap()
    }

    fn mouse(&mut self, kind: &str, (x, y): (f64, f64), mut event: Value) {
        event["type"] = kind.into();
        event["x"] = x.into();
        event["y"] = y.into();
        self.call("Input.dispatchMouseEvent", event);
    }

    /// Moves the mouse to a place in the window.
    pub fn hover_at(&mut self, place: (f64, f64)) {
        self.mouse("mouseMoved", place, json!({}));
        self.settle();
    }

    /// Presses the left button at one place and lets go at another; at the same, it is a click.
    pub fn drag(&mut self, from: (f64, f64), to: (f64, f64)) {
        let left = json!({ "button": "left", "buttons": 1, "clickCount": 1 });
        self.mouse("mouseMoved", from, json!({}));
        self.mouse("mousePressed", from, left.clone());
        self.mouse("mouseMoved", to, left.clone());
        self.mouse("mouseReleased", to, left);
        self.settle();
    }

    /// Clicks the middle of an element.
    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        let middle = self.middle_of(selector);
        self.drag(middle, middle);
    }

    /// Turns the wheel by some pixels, with or without the control key; up is negative.
    pub fn wheel(&mut self, place: (f64, f64), pixels: f64, control: bool) {
        let modifiers = if control { 2 } else { 0 };
        self.mouse(
            "mouseWheel",
            place,
            json!({ "deltaX": 0, "deltaY": pixels, "modifiers": modifiers }),
        );
        self.settle();
    }

    /// Presses a key, named as in `KeyboardEvent.key`.
    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            "Escape" => (27, ""),
            "ArrowLeft" => (37, ""),
            "ArrowUp" => (38, ""),
            "ArrowRight" => (39, ""),
            "ArrowDown" => (40, ""),
            _ => (0, if key.chars().count() == 1 { key } else { "" }),
        };
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({ "type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code });
            self.call("Input.dispatchKeyEvent", event);
        }
        self.settle();
    }

    /// Types over the text of an input.
    #[track_caller]
    pub fn type_into(&mut self, selector: &str, text: &str) {
        self.click(selector);
        self.eval("document.activeElement.select()");
        self.call("Input.insertText", json!({ "text": text }));
        self.settle();
    }

    /// Changes the size of the window.
    pub fn resize(&mut self, width: u32, height: u32) {
        let size =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", size);
        self.settle();
    }

    /// Saves the window as `NAME.png` in the directory that `GABLE_TEST_SCREENSHOTS` names, if any.
    pub fn screenshot(&mut self, name: &str) {
        let Some(directory) = std::env::var_os("GABLE_TEST_SCREENSHOTS") else { return };
        let reply = self.call("Page.captureScreenshot", json!({}));
        let image = BASE64_STANDARD.decode(reply["data"].as_str().unwrap()).unwrap();
        std::fs::write(Path::new(&directory).join(format!("{name}.png")), image).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let problems = if std::thread::panicking() { Vec::new() } else { self.problems() };
        // Chromium exits when its pipe closes. One that hangs has made the test panic.
        drop(self.process.stdin.take());
        if std::thread::panicking() {
            let _ = self.process.kill();
        }
        let _ = self.process.wait();
        assert!(problems.is_empty(), "the page had problems: {problems:#?}");
    }
}
