//! Results as documents, and documents as text.
