//! The history of launches and removals: its records, and the ring of pages that holds them within a fixed size.
//!
//! A page is a ConfigMap with one record on each line. A record may be written again when more is known, and then
//! replaces its earlier version. So a write that is repeated after a crash makes no second record.
//!
//! Nothing here does I/O or reads a clock.

mod page;
mod record;
mod ring;

pub use page::{LABEL, Page, RECORDS_KEY, VERSION, VERSION_KEY, is_page_name, merge, page_name};
pub use record::{Action, EvictedPod, Instance, Record, Workloads, describe_workloads, workload_name};
pub use ring::{PageWrite, Ring, Size};
