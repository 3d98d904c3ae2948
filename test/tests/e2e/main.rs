//! The end-to-end tests. They are one program, since each more would take as long again to link.

#[cfg(feature = "aws")]
mod aws;
mod caps;
mod commitments;
mod constraints;
mod crd_parity;
mod demand;
mod devices;
mod disruption;
mod ec2_node_class;
mod fake_cloud;
mod fake_conformance;
mod fake_faults;
mod history;
mod hold;
mod launching;
mod operating;
mod pools;
mod production;
mod read_only;
mod refusal;
mod removal;
mod replay;
mod set_up;
mod volumes;
