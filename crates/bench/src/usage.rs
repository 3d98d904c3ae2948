//! What Linux says that a running process has used.

use std::fs;
use std::path::PathBuf;

use crate::Error;

/// The unit of times in `/proc`, whatever the kernel's own tick.
const TICKS_PER_SECOND: f64 = 100.0;

/// User and system time, over all threads.
pub(crate) fn cpu_seconds(process: u32) -> Result<f64, Error> {
    read(process, "stat", |text| {
        // The program's name comes before these fields, and may hold spaces.
        let times = text.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        times.map(|ticks| Some(ticks.parse::<f64>().ok()? / TICKS_PER_SECOND)).sum()
    })
}

/// The most resident memory so far.
pub(crate) fn peak_mib(process: u32) -> Result<f64, Error> {
    read(process, "status", |text| {
        let kib = text.split_once("VmHWM:")?.1.split_whitespace().next()?;
        Some(kib.parse::<f64>().ok()? / 1024.0)
    })
}

fn read(process: u32, file: &str, parse: impl Fn(&str) -> Option<f64>) -> Result<f64, Error> {
    let path = PathBuf::from(format!("/proc/{process}/{file}"));
    let text = fs::read_to_string(&path).map_err(Error::in_file(&path))?;
    parse(&text).ok_or("lacks the figure; has the program exited?").map_err(Error::in_file(&path))
}
