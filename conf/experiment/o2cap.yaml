# @package _global_
# O2CAP's losses (Wang et al., 2022): CAP with online association.
defaults: [cap, _self_]
method: {online: true, cluster_weight: 1.0}
