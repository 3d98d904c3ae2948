//! The history as people read it.

use std::io::{self, Write};

use jiff::Timestamp;
use tenon_history::{EvictedPod, Record};
use tenon_manifests::Printable;

use super::filter::Topic;
use crate::columns;
use crate::output::Palette;
use crate::words::{counted, span};

pub(super) fn write(
    out: &mut dyn Write,
    records: &[Record],
    topic: &Topic,
    oldest: Option<Timestamp>,
    palette: Palette,
) -> io::Result<()> {
    let rows = records.iter().flat_map(|record| {
        let node = record.instance.node.as_ref().or(record.instance.node_claim.as_ref());
        let node = node.or(record.instance.provider_id.as_ref()).map_or("-", String::as_str);
        let own =
            row([&format!("{:.0}", record.time), &record.action.to_string(), node, &record.cause, &record.reason]);
        let pods = record.pods.iter().filter(|pod| topic.picks(pod)).map(|pod| row(["", "", "", "", &describe(pod)]));
        std::iter::once(own).chain(pods).collect::<Vec<_>>()
    });
    let table = (!records.is_empty())
        .then(|| columns::lines(["TIME", "ACTION", "NODE", "CAUSE", "REASON"], rows, |_| false, palette));
    let reach = oldest.map(|oldest| format!(" The oldest in the history is of {oldest:.0}.")).unwrap_or_default();
    columns::write(out, table, &[format!("{}.{reach}", counted(records.len(), "record"))], palette)
}

fn row(cells: [&str; 5]) -> Vec<String> {
    cells.iter().map(|cell| Printable(cell).to_string()).collect()
}

fn describe(pod: &EvictedPod) -> String {
    let fate = match (&pod.successor, &pod.to) {
        (Some(successor), Some(node)) => {
            let ready =
                pod.ready_seconds.map_or("not seen Ready".into(), |seconds| format!("Ready after {}", span(seconds)));
            format!("{successor} on {node}, {ready}")
        }
        _ => "no successor seen".into(),
    };
    format!("  {}/{}: {fate}", pod.namespace(), pod.name)
}
