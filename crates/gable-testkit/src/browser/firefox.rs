//! Headless Firefox, driven by WebDriver BiDi.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::channel;

use serde_json::{Value, json};
use tungstenite::WebSocket;

use super::driver::{Driver, KEYS, Mouse, PATIENCE, Place};

/// It looks no name up, so none of its own services reaches the network, and it starts few processes.
const PREFERENCES: &str = r#"
user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 0);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("dom.ipc.processPrelaunch.enabled", false);
user_pref("fission.autostart", false);
user_pref("general.smoothScroll", false);
user_pref("ui.useOverlayScrollbars", 0);
"#;
const CONTROL_KEY: char = '\u{e009}';

pub(super) struct Firefox {
    _process: Killed,
    socket: WebSocket<TcpStream>,
    last_id: u64,
    context: Value,
    problems: Vec<String>,
}

/// Firefox outlives its driver, and its other processes end with this one.
struct Killed(Child);

impl Drop for Killed {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A value of the protocol as plain JSON.
fn plain(remote: &Value) -> Value {
    let items = || remote["value"].as_array().into_iter().flatten();
    match remote["type"].as_str() {
        Some("array") => items().map(plain).collect(),
        Some("object") => items().map(|it| (it[0].as_str().unwrap(), plain(&it[1]))).collect(),
        _ => remote["value"].clone(),
    }
}

impl Firefox {
    pub fn start(program: &Path, profile: &Path) -> Self {
        std::fs::write(profile.join("user.js"), PREFERENCES).unwrap();
        let mut command = Command::new(program);
        command.args(["--headless", "--no-remote", "--remote-debugging-port", "0", "--profile"]);
        command.arg(profile).env("HOME", profile).stdin(Stdio::null()).stdout(Stdio::null());
        let mut process = Killed(command.stderr(Stdio::piped()).spawn().unwrap());
        let lines = BufReader::new(process.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let (sender, ports) = channel();
        std::thread::spawn(move || {
            let port =
                |line: String| line.split_once("listening on ws://127.0.0.1:")?.1.parse().ok();
            lines.filter_map(port).for_each(|port: u16| _ = sender.send(port));
        });
        let port = ports.recv_timeout(PATIENCE).expect("Firefox did not start");
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        let (socket, _) =
            tungstenite::client(format!("ws://127.0.0.1:{port}/session"), stream).unwrap();
        let problems = Vec::new();
        let mut browser =
            Self { _process: process, socket, last_id: 0, context: Value::Null, problems };
        browser.call("session.new", json!({ "capabilities": {} }));
        browser.context =
            browser.call("browsingContext.create", json!({ "type": "tab" }))["context"].take();
        let events = ["log.entryAdded", "network.beforeRequestSent"];
        browser
            .call("session.subscribe", json!({ "events": events, "contexts": [browser.context] }));
        browser
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.last_id += 1;
        let call = json!({ "id": self.last_id, "method": method, "params": parameters });
        self.socket.send(call.to_string().into()).unwrap();
        loop {
            let message = self.socket.read().expect("the browser stopped answering");
            let mut message: Value = serde_json::from_slice(&message.into_data()).unwrap();
            if message["id"] == self.last_id {
                assert!(message["error"].is_null(), "{method}: {}", message["message"]);
                return message["result"].take();
            }
            let details = &message["params"];
            let url = details["request"]["url"].as_str().filter(|url| !url.starts_with("data:"));
            let url = url.filter(|_| details["navigation"].is_null());
            self.problems.extend(url.map(|url| format!("a request for {url}")));
            self.problems.extend(details["text"].as_str().map(str::to_owned));
        }
    }

    fn perform(&mut self, kind: &str, actions: Vec<Value>) {
        let source = json!({ "type": kind, "id": kind, "actions": actions });
        self.call("input.performActions", json!({ "context": self.context, "actions": [source] }));
    }

    fn key(&mut self, motions: &[&str], key: char) {
        self.perform(
            "key",
            motions.iter().map(|kind| json!({ "type": kind, "value": key })).collect(),
        );
    }
}

impl Driver for Firefox {
    fn navigate(&mut self, url: &str) {
        self.call(
            "browsingContext.navigate",
            json!({ "context": self.context, "url": url, "wait": "complete" }),
        );
    }

    fn eval(&mut self, script: &str) -> Result<Value, String> {
        let target = json!({ "context": self.context });
        let reply = self.call(
            "script.evaluate",
            json!({ "expression": script, "target": target, "awaitPromise": true }),
        );
        match &reply["exceptionDetails"] {
            Value::Null => Ok(plain(&reply["result"])),
            thrown => Err(thrown["text"].to_string()),
        }
    }

    fn mouse(&mut self, actions: &[(Mouse, Place)]) {
        let mut motions = Vec::new();
        for &(action, (x, y)) in actions {
            match action {
                Mouse::Move | Mouse::MovePressed => {
                    motions.push(json!({ "type": "pointerMove", "x": x, "y": y }))
                }
                Mouse::Press => motions.push(json!({ "type": "pointerDown", "button": 0 })),
                Mouse::Release => motions.push(json!({ "type": "pointerUp", "button": 0 })),
                Mouse::Wheel { pixels, has_control } => {
                    let [x, y, pixels] = [x, y, pixels].map(|number| number.round() as i64);
                    let held = usize::from(has_control);
                    self.key(&["keyDown"][..held], CONTROL_KEY);
                    self.perform("wheel", vec![json!({ "type": "scroll", "x": x, "y": y, "deltaX": 0, "deltaY": pixels })]);
                    self.key(&["keyUp"][..held], CONTROL_KEY);
                }
            }
        }
        self.perform("pointer", motions);
    }

    fn press(&mut self, key: &str) {
        let special = KEYS.iter().find(|(name, ..)| *name == key).map(|&(.., code)| code);
        self.key(&["keyDown", "keyUp"], special.or(key.chars().next()).unwrap());
    }

    fn resize(&mut self, width: u32, height: u32) {
        let viewport = json!({ "width": width, "height": height });
        self.call(
            "browsingContext.setViewport",
            json!({ "context": self.context, "viewport": viewport }),
        );
    }

    fn screenshot(&mut self) -> String {
        let reply =
            self.call("browsingContext.captureScreenshot", json!({ "context": self.context }));
        reply["data"].as_str().unwrap().to_owned()
    }

    fn problems(&mut self) -> &mut Vec<String> {
        &mut self.problems
    }
}
