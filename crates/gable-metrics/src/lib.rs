//! The formula language, the metric catalogues, and what is concluded from them.
