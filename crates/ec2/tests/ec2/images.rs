//! Aliases.

use tenon_ec2::{Alias, Ami, Architecture, KubernetesVersion, Tenancies, Variant, built_in, image_for};

fn parameters(alias: &str, version: &str) -> Vec<String> {
    let parameters = alias.parse::<Alias>().unwrap().parameters(version.parse().unwrap()).unwrap();
    parameters
        .iter()
        .map(|one| format!("{} {:?}", one.name.strip_prefix("/aws/service/").unwrap(), one.variants))
        .collect()
}

#[test]
fn al2023_has_an_image_for_each_architecture_and_variant() {
    let expected = [
        "x86_64/standard/recommended/image_id [Standard]",
        "x86_64/nvidia/recommended/image_id [Nvidia]",
        "x86_64/neuron/recommended/image_id [Neuron]",
        "arm64/standard/recommended/image_id [Standard]",
        "arm64/nvidia/recommended/image_id [Nvidia]",
    ];
    let prefix = "eks/optimized-ami/1.33/amazon-linux-2023";
    assert_eq!(parameters("al2023@latest", "1.33"), expected.map(|rest| format!("{prefix}/{rest}")));
    let pinned = format!("{prefix}/arm64/nvidia/amazon-eks-node-al2023-arm64-nvidia-1.33-v20250101/image_id [Nvidia]");
    assert_eq!(parameters("al2023@v20250101", "1.33")[4], pinned);
}

#[test]
fn the_other_families_have_paths_of_their_own() {
    let al2 = [
        "eks/optimized-ami/1.32/amazon-linux-2/amazon-eks-node-1.32-v1/image_id [Standard]",
        "eks/optimized-ami/1.32/amazon-linux-2-arm64/amazon-eks-arm64-node-1.32-v1/image_id [Standard]",
        "eks/optimized-ami/1.32/amazon-linux-2-gpu/amazon-eks-gpu-node-1.32-v1/image_id [Nvidia, Neuron]",
    ];
    assert_eq!(parameters("al2@v1", "1.32"), al2);
    let bottlerocket = [
        "bottlerocket/aws-k8s-1.33/x86_64/1.46.0/image_id [Standard, Neuron]",
        "bottlerocket/aws-k8s-1.33/arm64/1.46.0/image_id [Standard]",
        "bottlerocket/aws-k8s-1.33-nvidia/x86_64/1.46.0/image_id [Nvidia]",
        "bottlerocket/aws-k8s-1.33-nvidia/arm64/1.46.0/image_id [Nvidia]",
    ];
    assert_eq!(parameters("bottlerocket@v1.46.0", "1.33"), bottlerocket);
    let windows = "ami-windows-latest/Windows_Server-2025-English-Core-EKS_Optimized-1.35/image_id [Standard]";
    assert_eq!(parameters("windows2025@latest", "1.35"), [windows]);
}

#[test]
fn a_family_is_refused_for_releases_that_have_no_images() {
    for (alias, version) in [("al2@latest", "1.33"), ("al2@latest", "2.0"), ("windows2025@latest", "1.34")] {
        let error = alias.parse::<Alias>().unwrap().parameters(version.parse().unwrap()).unwrap_err();
        assert!(error.to_string().contains(version), "{error}");
    }
}

#[test]
fn versions_are_read_as_api_servers_and_eks_spell_them() {
    for text in ["1.33", "1.33+", "v1.33.2-eks-1234"] {
        assert_eq!(text.parse(), Ok(KubernetesVersion { major: 1, minor: 33 }));
    }
    assert!(["", "1", "1.x", "latest"].iter().all(|text| text.parse::<KubernetesVersion>().is_err()));
}

#[test]
fn a_type_boots_the_first_image_that_has_its_drivers() {
    let alias: Alias = "al2023@latest".parse().unwrap();
    let image = |id: &str, requirements| Ami { id: id.into(), requirements, ..Ami::default() };
    let images = [
        image("standard", alias.requirements(Architecture::Amd64, Variant::Standard)),
        image("nvidia", alias.requirements(Architecture::Amd64, Variant::Nvidia)),
        image("neuron", alias.requirements(Architecture::Amd64, Variant::Neuron)),
        image("older", Architecture::Amd64.requirements()),
    ];
    let catalog = built_in().catalog(None, Tenancies::Default).unwrap();
    let chosen = ["m5.large", "g5.xlarge", "inf2.xlarge", "m6g.large"]
        .map(|name| image_for(&images, catalog.get(name).unwrap()).map(|image| image.id.as_str()));
    assert_eq!(chosen, [Some("standard"), Some("nvidia"), Some("neuron"), None]);
}
