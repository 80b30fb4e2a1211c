//! Headless Chromium, driven over its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use super::driver::{Driver, KEYS, Mouse, PATIENCE, Place};

const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync --hide-scrollbars \
    --disable-dev-shm-usage";

pub(super) struct Chromium {
    process: Child,
    messages: Receiver<Value>,
    last_id: u64,
    session: Option<Value>,
    has_loaded: bool,
    problems: Vec<String>,
}

impl Chromium {
    pub fn start(program: &Path, profile: &Path) -> Self {
        // Chromium wants the pipe on descriptors 3 and 4, and will not sandbox itself as root.
        let is_root = profile.metadata().unwrap().uid() == 0;
        let mut process = Command::new("sh")
            .args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#])
            .arg(program)
            .args(FLAGS.split_whitespace().chain(is_root.then_some("--no-sandbox")))
            .arg(format!("--user-data-dir={}", profile.display()))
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
        let problems = Vec::new();
        let mut browser =
            Self { process, messages, last_id: 0, session: None, has_loaded: false, problems };
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": target["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    /// Calls a method of the DevTools protocol.
    fn call(&mut self, method: &str, parameters: Value) -> Value {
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
}

impl Driver for Chromium {
    fn navigate(&mut self, url: &str) {
        self.has_loaded = false;
        self.call("Page.navigate", json!({ "url": url }));
        while !self.has_loaded {
            self.receive();
        }
    }

    fn eval(&mut self, script: &str) -> Result<Value, String> {
        let request = json!({ "expression": script, "returnByValue": true, "awaitPromise": true });
        let mut reply = self.call("Runtime.evaluate", request);
        match &reply["exceptionDetails"] {
            Value::Null => Ok(reply["result"]["value"].take()),
            thrown => Err(thrown["exception"]["description"].to_string()),
        }
    }

    fn mouse(&mut self, actions: &[(Mouse, Place)]) {
        let left = |kind| json!({ "type": kind, "button": "left", "buttons": 1, "clickCount": 1 });
        for &(action, (x, y)) in actions {
            let mut event = match action {
                Mouse::Move => json!({ "type": "mouseMoved" }),
                Mouse::Press => left("mousePressed"),
                Mouse::MovePressed => left("mouseMoved"),
                Mouse::Release => left("mouseReleased"),
                Mouse::Wheel { pixels, has_control } => {
                    let modifiers = if has_control { 2 } else { 0 };
                    json!({ "type": "mouseWheel", "deltaX": 0, "deltaY": pixels, "modifiers": modifiers })
                }
            };
            event["x"] = x.into();
            event["y"] = y.into();
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    fn press(&mut self, key: &str) {
        let code = KEYS.iter().find(|(name, ..)| *name == key).map(|&(_, code, _)| code);
        let text = match code {
            _ if key == "Enter" => "\r",
            Some(_) => "",
            None => key,
        };
        for kind in ["keyDown", "keyUp"] {
            let event = json!({ "type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code.unwrap_or(0) });
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    fn resize(&mut self, width: u32, height: u32) {
        let size =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", size);
    }

    fn screenshot(&mut self) -> String {
        self.call("Page.captureScreenshot", json!({}))["data"].as_str().unwrap().to_owned()
    }

    fn problems(&mut self) -> &mut Vec<String> {
        &mut self.problems
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        // Chromium exits when its pipe closes. One that hangs has made the test panic.
        drop(self.process.stdin.take());
        if std::thread::panicking() {
            let _ = self.process.kill();
        }
        let _ = self.process.wait();
    }
}
