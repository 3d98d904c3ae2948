//! Reads manifests and catalog files.
