//! The images in a class's status, and which of them a type boots.

use k8s_openapi::api::core::v1::NodeSelectorRequirement;
use tenon_model::{InstanceType, LabelSource, Requirement, keys};

use crate::ami::Alias;
use crate::class::{Ami, EC2NodeClassSpec};
use crate::names::label;

impl Alias {
    /// The images that a release is expected to have, without their IDs.
    pub fn expected_images(&self) -> Vec<Ami> {
        let image =
            |architecture, variant| Ami { requirements: self.requirements(architecture, variant), ..Ami::default() };
        let builds = self.builds().iter();
        builds.flat_map(|&(architecture, variants)| variants.iter().map(move |&one| image(architecture, one))).collect()
    }
}

/// The first image whose requirements the type meets.
pub fn image_for<'a>(images: &'a [Ami], instance_type: &InstanceType) -> Option<&'a Ami> {
    let is_met = |one: &NodeSelectorRequirement| {
        let values = one.values.iter().flatten().map(String::as_str);
        let requirement = one.operator.parse().ok().and_then(|operator| Requirement::new(operator, values).ok());
        requirement.is_some_and(|requirement| requirement.allows(instance_type.label(&one.key)))
    };
    images.iter().find(|image| image.requirements.iter().all(is_met))
}

/// A name for the types of a class that can share an image, such as `AL2023/amd64/gpu`. It has the family because that
/// decides the user data, which another family's image could not read.
pub fn image_variant(spec: &EC2NodeClassSpec, instance_type: &InstanceType) -> String {
    let devices = [(label::GPU_COUNT, "gpu"), (label::ACCELERATOR_COUNT, "accelerator")];
    let devices = devices.into_iter().filter(|(key, _)| instance_type.label(key).is_some()).map(|(_, name)| name);
    let platform = [spec.family().as_str(), instance_type.label(keys::ARCH).unwrap_or_default()];
    Vec::from_iter(platform.into_iter().chain(devices)).join("/")
}
