//! Turns the input's NodeOverlays on, and tells of those that have no effect.

use kube::ResourceExt;
use tenon_manifests::{Manifests, NotCounted, Printable};
use tenon_pricing::overlay::Verdict;

use super::catalogs::Catalogs;
use crate::output;

/// One that is not applied is listed as not counted, with the reason that its status would give.
pub(super) fn apply(manifests: &mut Manifests, catalogs: &Catalogs, is_gate_on: bool) {
    let Manifests { cluster, not_counted, .. } = manifests;
    if is_gate_on {
        cluster.enable_overlays();
    }
    cluster.update_overlays(|class| catalogs.of(class));
    let objects = cluster.overlays();
    let ignored = objects.iter().filter_map(|it| Some((it.name_any(), cluster.why_ignored(it)?.to_string())));
    let unreadable =
        objects.unreadable().map(|(name, _)| (name.to_string(), "its spec is missing or cannot be read".into()));
    for (name, reason) in ignored.chain(unreadable) {
        not_counted.insert(NotCounted { kind: "NodeOverlay".into(), namespace: None, name, reason });
    }
    for name in objects.iter().map(|overlay| overlay.name_any()) {
        if cluster.overlaid_catalogs().verdict(&name) == Some(&Verdict::MatchesNothing) {
            output::warn(format_args!("NodeOverlay {} matches no offering of any NodePool", Printable(&name)));
        }
    }
}
