//! Volumes: where they let a pod run, and which attach limit they count against.

mod mounts;
mod records;
mod resolve;

use std::collections::BTreeMap;

pub(crate) use mounts::Mounts;
pub(crate) use records::{AttachmentRecord, ClassRecord, PvRecord, PvcRecord, attach_limits};
pub(crate) use resolve::Purpose;
use tenon_model::Text;

use crate::groups::Groups;
use crate::table::{Key, Table};

#[derive(Debug, Default)]
pub(crate) struct Storage {
    pub(crate) claims: Table<PvcRecord>,
    pub(crate) volumes: Table<PvRecord>,
    pub(crate) classes: Table<ClassRecord>,
    /// By node, from its CSINode.
    pub(crate) limits: Table<BTreeMap<Text, u32>>,
    pub(crate) attachments: Table<AttachmentRecord>,
    attachments_by_node: Groups<Text, Text, AttachmentRecord>,
}

impl Storage {
    /// Sets or removes an attachment, and returns the nodes whose attachments have changed.
    pub(crate) fn put_attachment(&mut self, key: &Key, record: Option<AttachmentRecord>) -> Vec<Text> {
        let Some(changed) = self.attachments.put(key, record.clone()) else { return Vec::new() };
        changed.old.iter().for_each(|old| self.attachments_by_node.remove(&old.node, &old.name));
        record.iter().for_each(|new| self.attachments_by_node.insert(new.node.clone(), new.name.clone(), new.clone()));
        changed.old.into_iter().chain(record).map(|attachment| attachment.node).collect()
    }

    pub(crate) fn attachments_on(&self, node: &str) -> impl Iterator<Item = &AttachmentRecord> {
        self.attachments_by_node.of(node)
    }
}
