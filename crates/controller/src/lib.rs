//! The batcher and the reconcilers.
