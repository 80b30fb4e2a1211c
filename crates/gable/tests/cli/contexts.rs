//! What encloses each launch and sample.
