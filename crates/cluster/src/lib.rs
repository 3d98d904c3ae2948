//! An index of Kubernetes objects that yields snapshots.
