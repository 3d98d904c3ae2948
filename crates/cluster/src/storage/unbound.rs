//! Works out where an unbound claim can get its volume: one that is made for it, or one that exists.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use tenon_model::{Access, FreeVolume, FreeVolumes, Quantity, Requirement, Requirements, Text, keys};

use super::claims::{AccessModes, ClaimRequest, ClassChoice};
use super::classes::{CapacityRecord, ClassRecord};
use super::drivers::{AZURE_DISK_DRIVER, DriverRecord, EBS_DRIVER, GCE_DRIVER};
use super::index::Storage;
use super::mounts::{Mount, Mounts};
use super::supply::Supply;
use super::volumes::PvRecord;

impl Storage {
    pub(super) fn supply(&self, request: &ClaimRequest) -> Supply {
        self.supplies.get(request, || {
            let (name, class) = self.class_of(request);
            let free = self.free_volumes(name.map_or("", |name| name), request);
            match (name, class) {
                (Some(name), Some(class)) if class.provisions && class.waits_for_pod => {
                    self.made_for_pod((name, class), request, &free)
                }
                (Some(name), Some(class)) if class.waits_for_pod && self.new_nodes_bring_volumes(name, request) => {
                    self.among(request, &free, true)
                }
                _ if !free.is_empty() => self.among(request, &free, false),
                (Some(name), Some(class)) if self.assumes_provisioning && class.provisions => {
                    self.made_for_pod((name, class), request, &[])
                }
                _ if self.assumes_provisioning && self.classes.len() == 0 && request.class != ClassChoice::None => {
                    self.made_for_pod((&name.cloned().unwrap_or_default(), &assumed_class(request)), request, &[])
                }
                _ => Supply {
                    driver: class.and_then(|class| class.driver.clone()),
                    defect: Some(why_unbound(&request.class, name, class)),
                    ..Supply::default()
                },
            }
        })
    }

    /// Whether these are ephemeral volumes that are made before their pod has a node, or nothing is known of any class.
    pub(crate) fn is_made_anywhere(&self, mounts: &Mounts) -> bool {
        let binds_at_once = |request| self.class_of(request).1.is_some_and(|it| it.provisions && !it.waits_for_pod);
        mounts.as_slice().iter().all(|mount| {
            matches!(mount, Mount::Ephemeral { request, .. } if self.classes.len() == 0 || binds_at_once(request))
        })
    }

    /// The name of the class that is asked for, and the class if it exists.
    fn class_of<'a>(&'a self, request: &'a ClaimRequest) -> (Option<&'a Text>, Option<&'a ClassRecord>) {
        match &request.class {
            ClassChoice::None => (None, None),
            ClassChoice::Default => self.default_class().unzip(),
            ClassChoice::Named(name) => (Some(name), self.classes.named(name)),
        }
    }

    /// Of several defaults, Kubernetes takes the newest, and then the first by name.
    fn default_class(&self) -> Option<(&Text, &ClassRecord)> {
        self.classes.iter().filter(|(_, class)| class.is_default).min_by_key(|(_, class)| Reverse(class.created))
    }

    pub(super) fn driver(&self, name: &str) -> DriverRecord {
        self.drivers.named(name).copied().unwrap_or_default()
    }

    /// Kubernetes enforces `ReadWriteOnce` only where a volume is attached.
    pub(super) fn access(&self, driver: Option<&str>, [of_claim, of_volume]: [AccessModes; 2]) -> Access {
        if of_claim.is_one_pod() {
            Access::OnePod
        } else if of_volume.is_one_node() && driver.is_some_and(|name| self.driver(name).attaches) {
            Access::OneNode
        } else {
            Access::ManyNodes
        }
    }

    /// The class's free volumes that suit the request, the smallest first.
    fn free_volumes(&self, class: &str, request: &ClaimRequest) -> Vec<(&Text, &PvRecord)> {
        let of_class = self.volumes.iter().filter(|(_, volume)| &*volume.class == class);
        let mut free: Vec<_> = of_class.filter_map(|it| Some((it.1.offer_to(request)?, it))).collect();
        if !free.is_empty() {
            // In a file, only the claim may say that the two belong together.
            let named: HashSet<&Text> = self.claims.iter().filter_map(|(_, claim)| claim.volume.as_ref()).collect();
            free.retain(|(_, (name, _))| !named.contains(name));
        }
        free.sort_by_key(|(size, _)| *size);
        free.into_iter().map(|(_, volume)| volume).collect()
    }

    /// Whether something publishes each node's local disks as volumes of this class, and large enough ones. Before the
    /// first, only a provisioner's DaemonSet can tell.
    fn new_nodes_bring_volumes(&self, class: &Text, request: &ClaimRequest) -> bool {
        let mut of_class = self.volumes.iter().filter(|(_, volume)| volume.class == *class).peekable();
        match of_class.peek() {
            Some(_) => of_class.any(|(_, volume)| volume.is_provisioned && Some(volume.size) >= request.size),
            None => !self.provisioner_daemons.is_empty(),
        }
    }

    fn among(&self, request: &ClaimRequest, free: &[(&Text, &PvRecord)], on_new_nodes: bool) -> Supply {
        let volumes = free.iter().map(|(name, it)| FreeVolume { name: (*name).clone(), terms: it.terms.clone() });
        let first = free.first().map(|(_, volume)| *volume);
        let driver = first.and_then(|volume| volume.driver.clone());
        Supply {
            access: self.access(driver.as_deref(), [request.modes, first.map_or(request.modes, |it| it.modes)]),
            driver,
            terms: any_of(
                free.iter()
                    .flat_map(|(_, it)| or_anywhere(&it.terms))
                    .chain(on_new_nodes.then(Requirements::of_new_nodes)),
            ),
            free_volumes: Some(Arc::new(FreeVolumes::new(volumes.collect(), on_new_nodes))),
            defect: None,
        }
    }

    /// A free volume only widens the choice here, since one can be made wherever the class allows.
    fn made_for_pod(
        &self,
        (name, class): (&Text, &ClassRecord),
        request: &ClaimRequest,
        free: &[(&Text, &PvRecord)],
    ) -> Supply {
        let driver = class.driver.as_deref();
        let with_room = match request.size.filter(|_| driver.is_some_and(|it| self.driver(it).publishes_capacity)) {
            Some(size) => self.with_room(name, size),
            None => vec![Requirements::default()],
        };
        let allowed = or_anywhere(&class.terms);
        let made = allowed.iter().flat_map(|term| with_room.iter().map(|room| term.intersect(room)));
        let terms: Vec<_> = made.chain(free.iter().flat_map(|(_, volume)| or_anywhere(&volume.terms))).collect();
        let defect = terms.is_empty().then(|| format!("asks for more than StorageClass {name} has room for"));
        let access = match self.access(driver, [request.modes; 2]) {
            Access::ManyNodes if self.is_zonal(class) => Access::OneZone,
            access => access,
        };
        Supply { driver: class.driver.clone(), terms: any_of(terms), access, free_volumes: None, defect }
    }

    /// Where the class has room for a volume of this size. A driver publishes its room only where it runs. So if it
    /// publishes room for each node, or none yet, a new node may bring its own.
    fn with_room(&self, class: &Text, size: Quantity) -> Vec<Requirements> {
        let all: Vec<&CapacityRecord> = self.capacities.iter().map(|it| it.1).filter(|it| it.class == *class).collect();
        let mut terms: Vec<_> = all.iter().filter(|it| it.largest >= Some(size)).map(|it| it.nodes.clone()).collect();
        if !all.iter().all(|it| self.names_one_node(&it.nodes)) {
            return terms;
        }
        // Of the keys of one place, the one with the most values in all tells the places apart.
        let mut published = BTreeMap::<&Text, BTreeSet<Text>>::new();
        for (key, wanted) in all.iter().flat_map(|capacity| capacity.nodes.iter()) {
            published.entry(key).or_default().extend(wanted.listed().into_iter().flatten().cloned());
        }
        let mut elsewhere = Requirements::of_new_nodes();
        if let Some((key, values)) = published.into_iter().max_by_key(|(_, values)| values.len()) {
            elsewhere.add(key.clone(), Requirement::none_of(values));
        }
        terms.push(elsewhere);
        terms
    }

    fn names_one_node(&self, term: &Requirements) -> bool {
        term.iter().any(|(key, wanted)| {
            &**key == keys::HOSTNAME
                || wanted.listed().into_iter().flatten().any(|it| self.csi_nodes.named(it).is_some())
        })
    }

    /// Whether a volume of the class can be used only in the zone in which it is made.
    fn is_zonal(&self, class: &ClassRecord) -> bool {
        let names_a_zone = |key: &Text| key.ends_with("zone");
        class.terms.iter().flat_map(Requirements::iter).any(|(key, _)| names_a_zone(key))
            || class.driver.as_deref().is_some_and(|driver| {
                [EBS_DRIVER, GCE_DRIVER, AZURE_DISK_DRIVER].contains(&driver)
                    || (self.driver(driver).attaches
                        && self
                            .csi_nodes
                            .iter()
                            .any(|(_, node)| node.topology_keys_of(driver).iter().any(names_a_zone)))
            })
    }
}

/// EBS, unless the claim is for many nodes, which takes a file system that no node attaches.
fn assumed_class(request: &ClaimRequest) -> ClassRecord {
    ClassRecord {
        driver: request.modes.is_one_node().then(|| EBS_DRIVER.into()),
        terms: Vec::new(),
        provisions: true,
        waits_for_pod: true,
        is_default: false,
        created: None,
    }
}

fn why_unbound(choice: &ClassChoice, name: Option<&Text>, class: Option<&ClassRecord>) -> String {
    match (name, class) {
        (None, _) if *choice == ClassChoice::None => "is not bound and asks for no StorageClass".into(),
        (None, _) => "is not bound, and there is no default StorageClass".into(),
        (Some(name), None) => format!("asks for StorageClass {name}, which does not exist"),
        (Some(name), Some(class)) if class.provisions => {
            format!("is not bound yet, and its StorageClass {name} binds at once instead of waiting for a node")
        }
        (Some(name), Some(_)) => format!("finds no free PersistentVolume of StorageClass {name}, which makes none"),
    }
}

/// The same terms, with an empty one in place of none.
fn or_anywhere(terms: &[Requirements]) -> Vec<Requirements> {
    if terms.is_empty() { vec![Requirements::default()] } else { terms.to_vec() }
}

/// Few terms that hold where one of these does, or none for anywhere. Local disks come with a term for each node.
fn any_of(terms: impl IntoIterator<Item = Requirements>) -> Vec<Requirements> {
    let (mut values_of, mut others, mut seen) = (BTreeMap::<Text, BTreeSet<Text>>::new(), Vec::new(), HashSet::new());
    for term in terms {
        let parts: Vec<_> = term.iter().map(|(key, it)| (key, it.listed().filter(|_| !it.allows(None)))).collect();
        match parts[..] {
            [] => return Vec::new(),
            [(key, Some(values))] => values_of.entry(key.clone()).or_default().extend(values.iter().cloned()),
            _ => others.extend(seen.insert(term.clone()).then_some(term)),
        }
    }
    let merged = values_of.into_iter().map(|(key, values)| [(key, Requirement::one_of(values))].into_iter().collect());
    merged.chain(others).collect()
}
