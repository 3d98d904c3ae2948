//! Tenon, with its own two providers.

use std::process::ExitCode;

use tenon::Provider;
use tenon::providers::{Aws, Fake};

/// Watches and plans make many small allocations, on which the C library's allocator spends a fifth of a simulation's time.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> ExitCode {
    tenon::run(&[Provider::of::<Aws>(), Provider::of::<Fake>()])
}
