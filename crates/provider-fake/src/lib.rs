//! A simulated cloud and simulated kubelets.
