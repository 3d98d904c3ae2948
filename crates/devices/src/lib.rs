//! Which of one node's devices kube-scheduler would allocate to a pod's resource claims. It is pure.
//!
//! ```text
//! tree         parses a selector, and prepares it so that its cost is counted as it runs
//! functions    what Kubernetes adds to CEL: quantities and semantic versions
//! selector     whether one device passes one selector
//! allocation   the search for devices that meet all requests and constraints
//! ```

mod allocation;
mod functions;
mod selector;
mod tree;

pub use allocation::{AllocationError, Alternative, Count, DeviceRequests, MOST_IN_A_CLAIM, Pick};
pub use selector::{Selector, SelectorError};
