//! Its backend is in `gable_collect`.
