//! What the edits in the input do to its fleet, by a simulation.

use std::time::Duration;

use tenon_cluster::PLANNED_PODS;
use tenon_controller::Settings;
use tenon_ec2::EC2NodeClass;
use tenon_ec2::names::drift;
use tenon_manifests::Printable;
use tenon_simulation::engine::replicas::Deployment;
use tenon_simulation::rehearsal::{self, Applied, Effect, Setup, Timing, Unplaced, play_edits};

use crate::input::{Input, InputArgs};
use crate::output::{self, Failure, StatusLine};
use crate::scheduling::SchedulingArgs;
use crate::words::{HOURS_PER_MONTH, counted, money, span};

pub(super) const STRANDED: &str = "No place after the edit";
pub(super) const KEPT: &str = "Drifted, and not replaced";

/// What an EKS node takes. No Job ends, so that only the edit changes the bill.
const TIMING: Timing =
    Timing { boot: Duration::from_secs(40), pod_start: Duration::ZERO, pod_stop: Duration::ZERO, job_run: None };

/// `None` if the input edits nothing, or is too large.
pub(super) fn play(args: &InputArgs, scheduling: &SchedulingArgs, input: &Input) -> Result<Option<Effect>, Failure> {
    let Some(texts) = &input.texts else { return Ok(None) };
    let pods = input.snapshot.nodes.iter().map(|node| node.pods.len()).sum::<usize>() + input.snapshot.pending.len();
    let outcome = if pods as u64 > tenon_manifests::SIMULATED_PODS {
        Err(rehearsal::Error::TooManyPods(pods as u64))
    } else {
        let mut applied = args.parse(texts, &[], true)?.take_objects();
        check_class_references(input, &applied)?;
        // The question is what the image does to the nodes, whichever controller has launched them.
        let images = applied.drifted_classes.values_mut().filter(|reason| **reason == drift::AMI);
        if images.map(|reason| *reason = drift::NODE_CLASS).count() > 0 {
            note_inherited(input);
        }
        let settings = Settings {
            scheduling: scheduling.settings(),
            disruption: scheduling.disruption(),
            default_spreads: scheduling.scheduler_config.default_spreads(),
            static_capacity: scheduling.feature_gates.is_on("StaticCapacity"),
            plans_devices: scheduling.plans_devices(),
            applies_overlays: scheduling.applies_overlays(),
            serves_buffers: scheduling.serves_buffers(),
            serves_requests: scheduling.serves_requests(),
            ..Settings::default()
        };
        let (deployment, taken_at, status) =
            (Deployment::healthy(settings), input.manifests.taken_at, StatusLine::new());
        let setup = Setup { input: applied, deployment, timing: TIMING, taken_at, starts_at: None, seed: 0 };
        play_edits(&setup, &|time| status.show(format_args!("playing the edit out: {}", span(time.as_secs()))))
    };
    match outcome {
        Err(error @ rehearsal::Error::TooManyPods(_)) => {
            output::warn(format_args!("no edit is played out: {error}"));
            Ok(None)
        }
        outcome => Ok(outcome?),
    }
}

/// A stand-in for a class that the cluster is known to lack would launch nodes where the real pool launches none.
fn check_class_references(input: &Input, applied: &Applied) -> Result<(), Failure> {
    let classes = input.manifests.node_classes::<EC2NodeClass>();
    let edited = applied.objects.stored.iter().filter_map(|it| Some((&it.object, it.earlier.as_ref()?)));
    for (pool, earlier) in edited.filter(|_| input.manifests.taken_at.is_some() && !classes.is_empty()) {
        let [class, before] = [pool, earlier].map(|it| &it["spec"]["template"]["spec"]["nodeClassRef"]);
        let name = class["name"].as_str().unwrap_or_default();
        if class != before && class["kind"] == "EC2NodeClass" && !classes.contains_key(name) {
            return Err(Failure::Input(format!(
                "NodePool {}: spec.template.spec.nodeClassRef: neither the cluster nor a file has EC2NodeClass {}",
                Printable(pool["metadata"]["name"].as_str().unwrap_or_default()),
                Printable(name)
            )));
        }
    }
    Ok(())
}

fn note_inherited(input: &Input) {
    let is_own = |claim: &&tenon_api::NodeClaim| {
        claim.metadata.annotations.as_ref().is_some_and(|it| it.contains_key(PLANNED_PODS))
    };
    let inherited = input.manifests.claims.len() - input.manifests.claims.values().filter(is_own).count();
    if inherited > 0 {
        output::note(format_args!(
            "Tenon did not launch {} of the input, and replaces such a node for a new image only with \
             --replace-inherited-nodes",
            counted(inherited, "node")
        ));
    }
}

pub(super) fn edits(effect: Option<&Effect>) -> Vec<(String, String)> {
    let edits = effect.into_iter().flat_map(|effect| &effect.edits);
    edits.map(|edit| (Printable(&edit.object).to_string(), edit.change.clone())).collect()
}

pub(super) fn stranded(effect: Option<&Effect>) -> Vec<(String, String)> {
    let entry =
        |it: &Unplaced| (format!("{}: {}", Printable(&it.workload), counted(it.pods, "pod")), it.reason.clone());
    effect.into_iter().flat_map(|effect| &effect.stranded).map(entry).collect()
}

pub(super) fn summary(effect: &Effect) -> String {
    let (nodes, pods) = (counted(effect.removed_nodes.len(), "node"), counted(effect.replaced_pods, "pod"));
    let changes = match effect.removed_nodes.len() + effect.new_nodes + effect.replaced_pods {
        0 => "The edit replaces no node and no pod.".to_owned(),
        _ => format!(
            "The edit takes {}: it removes {nodes}, adds {} and replaces {pods}.",
            span(effect.seconds),
            effect.new_nodes
        ),
    };
    let (before, after) = match effect.has_commitments {
        true => (effect.bill_per_hour_unedited, effect.bill_per_hour_after),
        false => (effect.cost_per_hour_unedited, effect.cost_per_hour_after),
    };
    let anyway = (!effect.has_commitments && before != effect.cost_per_hour_before).then(|| {
        let (now, unedited) = (money(effect.cost_per_hour_before, 4), money(before, 4));
        format!("Without it, the controller would take the bill from ${now} to ${unedited} an hour.\n")
    });
    let monthly = money((after - before).abs() * HOURS_PER_MONTH, 2);
    let bill = match after.total_cmp(&before) {
        std::cmp::Ordering::Equal => format!("With it, the bill stays at ${} an hour.", money(before, 4)),
        order => {
            let more = if order.is_gt() { "more" } else { "less" };
            format!(
                "With it, the bill goes from ${} to ${} an hour, ${monthly} a month {more}.",
                money(before, 4),
                money(after, 4)
            )
        }
    };
    let stranded: usize = effect.stranded.iter().map(|it| it.pods).sum();
    let stranded = (stranded > 0).then(|| format!("\nIt leaves {} with no place.", counted(stranded, "pod")));
    format!("{changes}\n{}{bill}{}", anyway.unwrap_or_default(), stranded.unwrap_or_default())
}
