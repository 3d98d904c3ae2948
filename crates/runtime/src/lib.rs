//! What any reconciler needs and kube lacks.
