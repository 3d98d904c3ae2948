//! A Kubernetes node autoscaler.

fn main() {}
