//! Judges a plan by plainly written rules.
