//! A ring of pages, written as the controller writes it.
#![cfg(test)]

use std::collections::BTreeMap;

use jiff::Timestamp;
use tenon_history::{Action, EvictedPod, Instance, Page, Record, Ring, Size, merge};

const SMALL: Size = Size { pages: 4, page_bytes: 2_000 };

struct Pages {
    size: Size,
    texts: BTreeMap<usize, String>,
    ring: Ring,
    writes: usize,
}

fn read(text: &str) -> (Vec<Record>, usize) {
    Page { version: "1".into(), text: text.into() }.read()
}

impl Pages {
    /// As a new leader finds them.
    fn open(size: Size, texts: BTreeMap<usize, String>) -> Self {
        let records: BTreeMap<_, _> = texts.iter().map(|(place, text)| (*place, read(text).0)).collect();
        let ring = Ring::new(size.page_bytes, (0..size.pages).map(|it| (it, records.get(&it).map(Vec::as_slice))));
        Self { size, texts, ring, writes: 0 }
    }

    fn restarted(self) -> Self {
        Self::open(self.size, self.texts)
    }

    fn store(&mut self, mut records: &[Record]) {
        while !records.is_empty() {
            let text = self.texts.entry(self.ring.current().unwrap()).or_default();
            let Some(write) = self.ring.fill(text, records) else {
                self.ring.turn();
                continue;
            };
            (*text, records) = (write.text, &records[write.taken..]);
            self.ring.written();
            self.writes += 1;
        }
    }

    fn records(&self) -> Vec<Record> {
        merge(self.texts.values().flat_map(|text| read(text).0))
    }

    fn seconds(&self) -> Vec<i64> {
        self.records().iter().map(|record| record.time.as_second()).collect()
    }

    fn assert_bounded(&self) {
        assert!(self.texts.len() <= self.size.pages);
        assert!(self.texts.values().all(|text| text.len() <= self.size.page_bytes));
    }
}

fn record(second: i64) -> Record {
    Record { id: format!("launch-{second}"), time: Timestamp::from_second(second).unwrap(), ..Record::default() }
}

/// The records of a node with names as long as those on AWS: its launch, the eviction of 8 pods, and its removal.
fn life(second: i64) -> [Record; 3] {
    let instance = Instance {
        node: Some("ip-10-120-133-107.ec2.internal".into()),
        node_claim: Some("general-purpose-x7k2p".into()),
        node_pool: Some("general-purpose".into()),
        provider_id: Some("aws:///us-east-1a/i-0123456789abcdef0".into()),
        instance_type: Some("m6a.2xlarge".into()),
        capacity_type: Some("on-demand".into()),
        zone: Some("us-east-1a".into()),
        price_per_hour: Some(0.3456),
    };
    let workload = |index| format!("deployment/storefront/checkout-{index}");
    let pod = |index: u32| EvictedPod {
        name: "checkout-1-7d4b9c6f58-x7k2p".into(),
        workload: workload(index % 4),
        successor: Some("checkout-1-7d4b9c6f58-m9q4z".into()),
        to: instance.node.clone(),
        ready_seconds: Some(22),
        ..EvictedPod::default()
    };
    [Action::Launched, Action::Evicted, Action::Removed].map(|action| Record {
        id: format!("{action}-{second:016x}"),
        cause: "Underutilized".into(),
        reason: "x".repeat(160),
        instance: instance.clone(),
        workloads: (0..4).map(|index| (workload(index), 2)).collect(),
        pods: (0..8).filter(|_| action == Action::Evicted).map(pod).collect(),
        action,
        ..record(second)
    })
}

/// docs/history.md gives this reach.
#[test]
fn a_month_of_churn_stays_within_the_size_and_keeps_the_last_two_thousand_nodes() {
    let (mut pages, mut all) = (Pages::open(Size::STANDARD, BTreeMap::new()), Vec::new());
    for hour in 0..30 * 24 {
        let seconds = (0..8).map(|node| hour * 3_600 + node);
        pages.store(&seconds.clone().flat_map(life).collect::<Vec<_>>());
        all.extend(seconds.flat_map(|second| [second; 3]));
        pages.assert_bounded();
    }
    let kept = pages.seconds();
    assert!(all.ends_with(&kept), "only the oldest are dropped");
    assert!((2_000 * 3..all.len() / 2).contains(&kept.len()), "{} records are kept", kept.len());
}

#[test]
fn a_burst_of_two_thousand_launches_takes_a_write_for_each_page() {
    let mut pages = Pages::open(Size::STANDARD, BTreeMap::new());
    pages.store(&(0..2_000).map(|second| life(second)[0].clone()).collect::<Vec<_>>());
    assert_eq!((pages.records().len(), pages.writes), (2_000, 6));
}

#[test]
fn a_new_leader_goes_on_where_the_last_one_stopped() {
    let mut pages = Pages::open(SMALL, BTreeMap::new());
    for second in 0..200 {
        pages = pages.restarted();
        pages.store(&[record(second)]);
        let kept = pages.seconds();
        assert_eq!(kept, Vec::from_iter(kept[0]..=second));
        assert!(kept[0] == 0 || kept.len() > 50);
        pages.assert_bounded();
    }
}

#[test]
fn a_record_that_is_written_again_counts_once_in_its_last_version() {
    let mut pages = Pages::open(SMALL, BTreeMap::new());
    let version = |reason: &str| Record { reason: reason.into(), ..record(0) };
    pages.store(&[version("first"), version("second")]);
    pages.store(&[version("third")]);
    assert_eq!(pages.texts[&0].lines().count(), 1);
    pages.store(&Vec::from_iter((1..30).map(record)));
    pages.store(&[version("on another page")]);
    assert_eq!((pages.records().len(), &*pages.records()[0].reason), (30, "on another page"));
}

#[test]
fn damage_loses_only_the_damaged_lines() {
    let mut pages = Pages::open(SMALL, BTreeMap::new());
    pages.store(&Vec::from_iter((0..3).map(record)));
    let later = r#"{"id":"x","serial":18446744073709551615,"time":"1970-01-01T00:00:09Z","action":"Paused","reason":"","by":"me"}"#;
    pages.texts.insert(0, format!("{}{later}\n{{\"id\":\"cut sho", pages.texts[&0].replace("00:01Z", "noon")));
    pages.texts.insert(2, "nothing that can be read".into());
    pages = pages.restarted();
    pages.store(&Vec::from_iter((10..40).map(record)));
    assert_eq!(pages.seconds(), Vec::from_iter([0, 2].into_iter().chain(9..40)));
    assert_eq!((read(&pages.texts[&0]).1, &*pages.texts[&2]), (2, "nothing that can be read"));
    let unknown = serde_json::to_value(&pages.records()[2]).unwrap();
    assert_eq!((unknown["action"].as_str(), unknown["by"].as_str()), (Some("Paused"), Some("me")));
}

#[test]
fn a_record_that_is_larger_than_a_page_loses_its_lists() {
    let mut pages = Pages::open(SMALL, BTreeMap::new());
    let endless = Record { reason: "x".repeat(5_000), ..record(1) };
    pages.store(&[Record { pods: vec![EvictedPod::default(); 100], ..record(0) }, endless, record(2)]);
    assert_eq!(pages.seconds(), [0, 2]);
    pages.assert_bounded();
}

#[test]
fn only_a_higher_number_is_a_later_version() {
    let is_later = |version: &str| Page { version: version.into(), ..Page::default() }.is_of_later_version();
    assert_eq!(["1", "", "one", "2", " 10\n"].map(is_later), [false, false, false, true, true]);
}
