//! A plan as one page, with no script and nothing to fetch.

use std::collections::BTreeMap;
use std::io::{self, Write};

use tenon_model::{LabelSource, Pod, keys};

use super::picture::{NodeChange, Side, Tile};
use super::report::Report;
use super::{effect, table};
use crate::page::{self, Escaped};
use crate::prices::Cost;
use crate::words::{HOURS_PER_MONTH, counted, grouped, money, share};

/// The most nodes drawn on each side. Those that change come first.
const MOST_TILES: usize = 300;
const MOST_LISTED: usize = 24;

/// A colour for each workload, the largest first.
struct Hues(BTreeMap<String, usize>);

impl Hues {
    fn of(&self, pod: &Pod) -> usize {
        self.0.get(&workload(pod)).copied().unwrap_or(0)
    }
}

/// Pods do not name their Deployments, so this is the label that most do, or else the name without its last part.
fn workload(pod: &Pod) -> String {
    let label =
        ["app.kubernetes.io/name", "app", "k8s-app", "job-name"].iter().find_map(|key| pod.profile.labels.label(key));
    let stem = pod.name.rsplit_once('-').map_or(&*pod.name, |(stem, _)| stem);
    format!("{}/{}", pod.profile.namespace, label.unwrap_or(stem))
}

fn by_workload<'a>(pods: impl Iterator<Item = &'a Pod>) -> Vec<(String, usize)> {
    let mut counts = BTreeMap::<String, usize>::new();
    pods.filter(|pod| pod.profile.daemon_set.is_none()).for_each(|pod| *counts.entry(workload(pod)).or_default() += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts
}

pub(super) fn write(
    out: &mut dyn Write,
    report: &Report<'_>,
    [before, after]: &[Side; 2],
    has_list_prices: bool,
) -> io::Result<()> {
    page::head(out, "Tenon plan", include_str!("page.css"))?;
    page::conclusions(out, &table::conclusions(report))?;
    if before.tiles.iter().chain(&after.tiles).any(|tile| tile.price.is_some_and(|cost| cost.is_guessed)) {
        writeln!(out, "<p class=\"dim\">A price with ~ before it is a guess.</p>")?;
    }
    if has_list_prices {
        writeln!(out, "<p class=\"dim\">These are {}.</p>", Escaped(&crate::catalog::source()))?;
    }
    for (heading, groups) in [
        ("Unschedulable", table::unschedulable(report)),
        ("Short of room", report.headroom.shortfalls()),
        (effect::STRANDED, effect::stranded(report.edit.as_ref())),
        ("Edits", effect::edits(report.edit.as_ref())),
        (effect::KEPT, table::kept(report)),
        ("Would drift", table::drifted(report)),
        ("May grow", table::autoscaled(report)),
        ("Not counted", table::not_counted(report)),
    ] {
        page::alert(out, heading, &groups)?;
    }
    let workloads = by_workload(before.tiles.iter().flat_map(|tile| &tile.node.pods).chain(&before.pending));
    // Steps of the golden angle keep neighbours far apart.
    let hues =
        Hues(workloads.iter().enumerate().map(|(rank, (name, _))| (name.clone(), (210 + rank * 137) % 360)).collect());
    chips(out, &workloads, &hues)?;
    writeln!(
        out,
        "<p class=\"dim\">A block is a pod, as wide as its request; point at it for its name. Grey is a DaemonSet, \
        and pale is a pod that stays where it is."
    )?;
    if !report.moves.is_empty() {
        writeln!(out, "Evicted pods are drawn where they fit, and kube-scheduler may choose otherwise.")?;
    }
    writeln!(out, "</p><main>")?;
    side(out, "Before", before, &hues)?;
    side(out, "After", after, &hues)?;
    writeln!(out, "</main>\n</html>")
}

fn chips(out: &mut dyn Write, workloads: &[(String, usize)], hues: &Hues) -> io::Result<()> {
    write!(out, "<ul class=\"chips\">")?;
    for (name, count) in workloads.iter().take(MOST_LISTED) {
        let hue = hues.0.get(name).unwrap_or(&0);
        write!(out, "<li style=\"--h:{hue}\">{} × {}</li>", Escaped(name), grouped(count))?;
    }
    if workloads.len() > MOST_LISTED {
        write!(out, "<li class=\"more\">and {} more</li>", grouped(workloads.len() - MOST_LISTED))?;
    }
    writeln!(out, "</ul>")
}

fn side(out: &mut dyn Write, heading: &str, side: &Side, hues: &Hues) -> io::Result<()> {
    let cost: Cost = side.tiles.iter().filter_map(|tile| tile.price).sum();
    let (mark, hourly, effective) = (cost.mark(), cost.parts.list.dollars(), cost.effective_clause());
    let (nodes, monthly) = (counted(side.tiles.len(), "node"), money(hourly * HOURS_PER_MONTH, 2));
    let unpriced = match side.tiles.iter().filter(|tile| tile.price.is_none()).count() {
        0 => String::new(),
        count => format!(" · {} without a price", grouped(count)),
    };
    writeln!(
        out,
        "<section><h2>{heading}</h2><p>{nodes} · {mark}${} an hour · {mark}${monthly} a month{effective}{unpriced}</p>",
        money(hourly, 4)
    )?;
    if !side.pending.is_empty() {
        writeln!(out, "<div class=\"pending\"><b>{} without a node</b>", counted(side.pending.len(), "pod"))?;
        chips(out, &by_workload(side.pending.iter()), hues)?;
        writeln!(out, "</div>")?;
    }
    let mut tiles: Vec<&Tile> = side.tiles.iter().collect();
    tiles.sort_by_key(|tile| tile.change);
    writeln!(out, "<div class=\"nodes\">")?;
    tiles.iter().take(MOST_TILES).try_for_each(|each| tile(out, each, hues))?;
    writeln!(out, "</div>")?;
    if tiles.len() > MOST_TILES {
        writeln!(out, "<p class=\"dim\">and {}</p>", counted(tiles.len() - MOST_TILES, "more node"))?;
    }
    writeln!(out, "</section>")
}

fn tile(out: &mut dyn Write, Tile { node, price, change, residents }: &Tile, hues: &Hues) -> io::Result<()> {
    let change = match change {
        NodeChange::Launched => "launched",
        NodeChange::Removed => "removed",
        NodeChange::Filled | NodeChange::Kept => "kept",
    };
    let price =
        price.map(|cost| format!("{}${}/h", cost.mark(), money(cost.parts.list.dollars(), 4))).unwrap_or_default();
    let kind = Escaped(node.label(keys::INSTANCE_TYPE).unwrap_or("unknown type"));
    writeln!(out, "<article class=\"{change}\"><h3>{kind} <small>{change}</small><span>{price}</span></h3>")?;
    let facts = [keys::NODE_POOL, keys::CAPACITY_TYPE, keys::ZONE].iter().filter_map(|key| node.label(key));
    writeln!(
        out,
        "<p class=\"dim\">{}</p>",
        Escaped(&[&*node.name].into_iter().chain(facts).collect::<Vec<_>>().join(" · "))
    )?;
    for (title, resource) in [("CPU", keys::CPU), ("Memory", keys::MEMORY)] {
        write!(out, "<div class=\"row\">{title}<div class=\"bar\">")?;
        for (index, pod) in node.pods.iter().enumerate() {
            let requests = &pod.profile.shape.requests;
            let class = match pod.profile.daemon_set {
                Some(_) => "daemon",
                None if index < *residents && change != "removed" => "stays",
                None => "moves",
            };
            let (width, hue) = (share(requests, &node.allocatable, resource) * 100.0, hues.of(pod));
            let tip = format!("{pod}: {} of {resource}", requests.get(resource));
            write!(out, "<i class=\"{class}\" style=\"width:{width:.2}%;--h:{hue}\" title=\"{}\"></i>", Escaped(&tip))?;
        }
        writeln!(out, "</div>{:.0}%</div>", share(&node.requested, &node.allocatable, resource) * 100.0)?;
    }
    writeln!(out, "</article>")
}
