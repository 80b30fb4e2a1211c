//! Verdicts, which rest on times, and so are checked on a recording.
