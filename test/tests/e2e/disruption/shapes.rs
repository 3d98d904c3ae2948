//! Each shape of move, in a pool of its own.

use serde_json::{Value, json};
use tenon_e2e::{Cluster, deployment, label, pool};
use tenon_model::keys::{CAPACITY_TYPE, INSTANCE_TYPE, NODE_POOL};

use super::wait_for_event;

/// A pool's name, the type that it begins with, its pods and their cores, and the nodes that it should end with.
const STORIES: [(&str, &str, (usize, u32), &str); 4] = [
    ("split", "sixteen", (5, 2), "split-eight/on-demand split-two/on-demand"),
    ("three-into-two", "six", (15, 1), "three-into-two-eight/on-demand three-into-two-eight/on-demand"),
    ("prepaid", "listed", (1, 2), "prepaid-slot/reserved"),
    ("spot", "large", (1, 2), "spot-0/spot"),
];

fn catalog() -> Value {
    let sold = [
        ("split-two", 2, 0.22),
        ("split-eight", 8, 0.81),
        ("split-sixteen", 16, 1.6),
        ("three-into-two-six", 6, 0.6),
        ("three-into-two-eight", 8, 0.75),
        ("prepaid-listed", 2, 0.2),
        ("prepaid-slot", 2, 0.0),
        ("spot-large", 16, 0.8),
    ];
    let small_spot = (0..15).map(|index| (format!("spot-{index}"), 2, 0.1 + 0.01 * f64::from(index)));
    let kind = |(name, cpu, price): (String, u32, f64)| {
        let capacity_type = if name.starts_with("spot") { "spot" } else { "on-demand" };
        let mut offering = json!({"zone": "fake-1a", "capacityType": capacity_type, "price": price});
        if price == 0.0 {
            offering = json!({"zone": "fake-1a", "capacityType": "reserved", "price": 0, "reservationID": "cr-1", "reservationCapacity": 1});
        }
        let story = STORIES.iter().map(|story| story.0).find(|story| name.starts_with(story));
        let allocatable = json!({"cpu": cpu, "memory": "32Gi", "pods": 20});
        json!({"name": name, "labels": {"story": story}, "allocatable": allocatable, "offerings": [offering]})
    };
    let types = sold.into_iter().map(|(name, cpu, price)| (name.to_owned(), cpu, price)).chain(small_spot);
    json!({"instanceTypes": types.map(kind).collect::<Vec<_>>()})
}

fn nodes_of(cluster: &Cluster, pool: &str) -> String {
    let nodes = cluster.nodes().into_iter().filter(|node| label(node, NODE_POOL) == pool);
    let mut kinds: Vec<_> =
        nodes.map(|it| format!("{}/{}", label(&it, INSTANCE_TYPE), label(&it, CAPACITY_TYPE))).collect();
    kinds.sort();
    kinds.join(" ")
}

#[test]
fn nodes_split_become_fewer_move_into_a_reservation_and_swap_spot_only_with_the_gate() {
    let cluster = Cluster::start();
    let catalog = cluster.file("catalog.json", catalog());
    let tenon = || cluster.tenon().flag("catalog", catalog.display());
    let first = tenon().start();
    let only = |key: &str, value: &str| format!("requirements: [{{key: {key}, operator: In, values: [{value}]}}]");
    for (name, kind, (pods, cores), _) in STORIES {
        let workload = deployment(name, pods).requests(&format!("cpu: {cores}"));
        let workload = workload.template(&format!("nodeSelector: {{{NODE_POOL}: {name}}}"));
        cluster.apply(format!("{}{workload}", pool(name).template(&only(INSTANCE_TYPE, &format!("{name}-{kind}")))));
    }
    STORIES.iter().for_each(|(name, _, (pods, _), _)| drop(cluster.wait_for_running(name, *pods)));
    for (name, ..) in STORIES {
        let freely = "disruption: {consolidateAfter: 0s, budgets: [{nodes: '100%'}]}";
        cluster.apply(pool(name).template(&only("story", name)).spec(freely));
    }
    let wait_for_end = |(name, _, (pods, _), end): &(&str, &str, (usize, u32), &str)| {
        cluster.wait_until(&format!("{name} ends as {end}"), || nodes_of(&cluster, name) == *end);
        cluster.wait_for_running(name, *pods);
    };
    STORIES[..3].iter().for_each(wait_for_end);
    wait_for_event(&cluster, "Unconsolidatable", "SpotToSpotConsolidation");
    assert_eq!(nodes_of(&cluster, "spot"), "spot-large/spot");

    first.kill();
    let _tenon = tenon().flag("feature-gates", "SpotToSpotConsolidation=true").start();
    wait_for_end(&STORIES[3]);
}
