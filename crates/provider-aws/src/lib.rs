//! Launches nodes on EC2.
