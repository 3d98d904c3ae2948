# Fields that replace those of a minimal class, by verdict.
#   accepted  the API server stores it, and Tenon uses it
#   unusable  the API server stores it, and it is never Ready
#   refused   both refuse it
accepted:
- {}
- {role: null, instanceProfile: own}
- {amiFamily: Custom}
- {amiFamily: AL2, amiSelectorTerms: [{id: ami-1}, {name: a, owner: self, tags: {a: "*"}}, {ssmParameter: /a}]}
- {amiSelectorTerms: [{alias: bottlerocket@v1.40.0}]}
- {securityGroupSelectorTerms: [{name: a}, {tags: {a: b}}]}
- {capacityReservationSelectorTerms: [{id: cr-1}, {tags: {a: b}, ownerID: "123456789012"}, {instanceMatchCriteria: open}]}
- {placementGroupSelector: {name: a}}
- {tags: {Name: a, empty: ""}}
- {kubelet: {maxPods: 0, kubeReserved: {cpu: 1m, pid: "1"}, evictionHard: {memory.available: 5%}}}
- {kubelet: {evictionSoft: {nodefs.available: 1Gi}, evictionSoftGracePeriod: {nodefs.available: 1m}}}
- {kubelet: {imageGCHighThresholdPercent: 80, imageGCLowThresholdPercent: 70}}
- {blockDeviceMappings: [{deviceName: a, rootVolume: true, ebs: {snapshotID: a, volumeInitializationRate: 100}}]}
- {metadataOptions: {httpPutResponseHopLimit: 64}}
- networkInterfaces:
  - {networkCardIndex: 0, deviceIndex: 0, interfaceType: interface}
  - {networkCardIndex: 1, deviceIndex: 0, interfaceType: efa-only}
- {connectionTracking: {udpTimeout: 30}, ipPrefixCount: 0, cpuOptions: {nestedVirtualization: enabled}}
unusable:
- {tags: {"aws:a": b}}
- {kubelet: {clusterDNS: [a]}}
- {amiSelectorTerms: [{alias: bottlerocket@latest}], userData: "not = = TOML"}
refused:
- {role: null}
- {role: ""}
- {instanceProfile: both}
- {subnetSelectorTerms: []}
- {subnetSelectorTerms: [{}]}
- {subnetSelectorTerms: [{id: vpc-1}]}
- {subnetSelectorTerms: [{id: subnet-1, tags: {a: b}}]}
- {subnetSelectorTerms: [{tags: {a: ""}}]}
- {securityGroupSelectorTerms: [{id: sg-1, name: a}]}
- {amiSelectorTerms: [{id: ami-1}]}
- {amiSelectorTerms: [{alias: al2023@latest}, {id: ami-1}]}
- {amiSelectorTerms: [{alias: al2023}]}
- {amiSelectorTerms: [{alias: ubuntu@latest}]}
- {amiSelectorTerms: [{alias: windows2022@v1}]}
- {amiFamily: Bottlerocket}
- {capacityReservationSelectorTerms: [{id: cr-1, tags: {a: b}}]}
- {capacityReservationSelectorTerms: [{tags: {a: b}, ownerID: "1"}]}
- {placementGroupSelector: {}}
- {placementGroupSelector: {id: pg-1, name: a}}
- {tags: {karpenter.sh/nodepool: a}}
- {tags: {kubernetes.io/cluster/a: owned}}
- {kubelet: {maxPods: -1}}
- {kubelet: {kubeReserved: {gpu: "1"}}}
- {kubelet: {systemReserved: {cpu: "-1"}}}
- {kubelet: {evictionHard: {memory: 1Gi}}}
- {kubelet: {evictionSoft: {memory.available: 1Gi}}}
- {kubelet: {imageGCHighThresholdPercent: 70, imageGCLowThresholdPercent: 70}}
- {blockDeviceMappings: [{deviceName: a, ebs: {}}]}
- {blockDeviceMappings: [{deviceName: a, ebs: {volumeSize: 1Mi}}]}
- {blockDeviceMappings: [{deviceName: a, ebs: {volumeSize: 1Gi, volumeInitializationRate: 100}}]}
- {blockDeviceMappings: [{deviceName: a, rootVolume: true}, {deviceName: b, rootVolume: true}]}
- {metadataOptions: {httpPutResponseHopLimit: 0}}
- {networkInterfaces: [{networkCardIndex: 0, deviceIndex: 0, interfaceType: efa-only}]}
- {connectionTracking: {}}
- {connectionTracking: {udpTimeout: 29}}
- {instanceStorePolicy: RAID1}
- {ipPrefixCount: -1}
- {unknown: a}
