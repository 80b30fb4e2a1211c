//! What each browser's protocol has to offer.

use std::time::Duration;

use serde_json::Value;

/// Ends a test whose browser hangs; a busy machine stays far below it.
pub(super) const PATIENCE: Duration = Duration::from_secs(180);

/// A place in the window.
pub(super) type Place = (f64, f64);

/// What the mouse does. Its left button is the one that is pressed.
#[derive(Clone, Copy)]
pub(super) enum Mouse {
    Move,
    Press,
    MovePressed,
    Release,
    Wheel { pixels: f64, has_control: bool },
}

pub(super) trait Driver {
    /// Returns once the document has loaded.
    fn navigate(&mut self, url: &str);
    /// The value of a script or of its promise, or else what it threw.
    fn eval(&mut self, script: &str) -> Result<Value, String>;
    fn mouse(&mut self, actions: &[(Mouse, Place)]);
    /// Presses a key, named as in `KeyboardEvent.key`.
    fn press(&mut self, key: &str);
    fn resize(&mut self, width: u32, height: u32);
    /// A PNG in base64.
    fn screenshot(&mut self) -> String;
    /// The exceptions, console messages and requests so far.
    fn problems(&mut self) -> &mut Vec<String>;
}

/// The keys that are no characters: the name of each, its code on Windows, and that of WebDriver.
pub(super) const KEYS: [(&str, u32, char); 7] = [
    ("Tab", 9, '\u{e004}'),
    ("Enter", 13, '\u{e006}'),
    ("Escape", 27, '\u{e00c}'),
    ("ArrowLeft", 37, '\u{e012}'),
    ("ArrowUp", 38, '\u{e013}'),
    ("ArrowRight", 39, '\u{e014}'),
    ("ArrowDown", 40, '\u{e015}'),
];
