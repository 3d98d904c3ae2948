//! The domain of each node and claim under a topology key.

use std::cell::RefCell;
use std::rc::Rc;
use std::slice;

use rustc_hash::FxHashMap;
use tenon_model::{LabelSource, Text, keys};

use crate::layout::{Layout, NewNode};

/// A node of the snapshot or a claim of the plan, by its index.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Site {
    Node(usize),
    Claim(usize),
}

/// The nodes that share a value of a topology key.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Domain<'a> {
    /// Each node is its own domain under the hostname, even before it has one.
    Host(Site),
    Value(&'a str),
}

/// Every site's domains under one key. `None` stands for a node without the label.
pub(super) struct Domains<'a> {
    pub(super) key: &'a Text,
    of_nodes: Vec<Option<Domain<'a>>>,
    of_claims: Vec<Vec<Option<Domain<'a>>>>,
}

impl<'a> Domains<'a> {
    fn new(layout: &Layout<'a>, key: &'a Text) -> Self {
        let (nodes, claims) = (&layout.snapshot.nodes, &layout.claims);
        if &**key == keys::HOSTNAME {
            let of_nodes = (0..nodes.len()).map(|index| Some(Domain::Host(Site::Node(index)))).collect();
            let of_claims = (0..claims.len()).map(|index| vec![Some(Domain::Host(Site::Claim(index)))]).collect();
            return Self { key, of_nodes, of_claims };
        }
        let of_nodes = nodes.iter().map(|node| node.label(key).map(Domain::Value)).collect();
        Self { key, of_nodes, of_claims: claims.iter().map(|new| left_open(new, key)).collect() }
    }

    pub(super) fn are_hosts(&self) -> bool {
        &**self.key == keys::HOSTNAME
    }

    /// Each domain that the site may end up in.
    pub(super) fn possible(&self, site: Site) -> &[Option<Domain<'a>>] {
        match site {
            Site::Node(index) => self.of_nodes.get(index).map(slice::from_ref),
            Site::Claim(index) => self.of_claims.get(index).map(Vec::as_slice),
        }
        .unwrap_or_default()
    }

    /// The domain that the site is sure to be in.
    pub(super) fn certain(&self, site: Site) -> Option<Domain<'a>> {
        if let [only] = self.possible(site) { *only } else { None }
    }
}

fn left_open<'a>(new: &NewNode<'a>, key: &str) -> Vec<Option<Domain<'a>>> {
    if let Some(value) = new.claim.labels.label(key) {
        return vec![Some(Domain::Value(value))];
    }
    let mut open = Vec::new();
    for domain in new.machines().map(|machine| machine.value(key).map(Domain::Value)) {
        if !open.contains(&domain) {
            open.push(domain);
        }
    }
    open
}

/// Works [`Domains`] out once for each key that is asked about.
pub(super) struct Atlas<'l, 'a> {
    layout: &'l Layout<'a>,
    known: RefCell<FxHashMap<&'a Text, Rc<Domains<'a>>>>,
}

impl<'l, 'a> Atlas<'l, 'a> {
    pub(super) fn new(layout: &'l Layout<'a>) -> Self {
        Self { layout, known: RefCell::default() }
    }

    pub(super) fn under(&self, key: &'a Text) -> Rc<Domains<'a>> {
        self.known.borrow_mut().entry(key).or_insert_with(|| Rc::new(Domains::new(self.layout, key))).clone()
    }
}

/// A number of pods in each domain.
#[derive(Default)]
pub(super) struct Tally<'a>(FxHashMap<Domain<'a>, usize>);

impl<'a> Tally<'a> {
    pub(super) fn get(&self, domain: Domain<'a>) -> usize {
        self.0.get(&domain).copied().unwrap_or(0)
    }

    pub(super) fn domains(&self) -> impl Iterator<Item = Domain<'a>> {
        self.0.keys().copied()
    }
}

impl<'a> FromIterator<Domain<'a>> for Tally<'a> {
    fn from_iter<I: IntoIterator<Item = Domain<'a>>>(pods: I) -> Self {
        let mut tally = Self::default();
        pods.into_iter().for_each(|domain| *tally.0.entry(domain).or_default() += 1);
        tally
    }
}
