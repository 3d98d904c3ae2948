//! The devices that drivers publish for dynamic resource allocation.

use std::collections::BTreeMap;

use crate::quantity::Quantity;
use crate::text::Text;

/// What a selector can see of one device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Device {
    /// The driver that publishes it.
    pub driver: Text,
    /// By name. A name without a domain is in the driver's.
    pub attributes: BTreeMap<Text, Attribute>,
    /// By name, in the same way.
    pub capacity: BTreeMap<Text, Quantity>,
    /// Whether several claims can have it at once, or it has parts in common with other devices.
    pub is_divided: bool,
}

/// The value of a device's attribute.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Attribute {
    /// True or false.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// A text.
    String(Text),
    /// A semantic version.
    Version(Text),
    /// It is not known until the node runs, and is then the same on all of the node's devices.
    Unknown,
}

impl Device {
    /// The domain and the rest of the name of an attribute or a capacity.
    pub fn split<'a>(&'a self, name: &'a str) -> (&'a str, &'a str) {
        name.split_once('/').unwrap_or((&self.driver, name))
    }

    /// The attribute with this name, whether or not the device spells out the domain.
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        let (domain, rest) = self.split(name);
        self.attributes.get(name).or_else(|| self.attributes.get(rest).filter(|_| *self.driver == *domain))
    }
}
