# @package _global_
# GSMLP's positives and loss with the model of +experiment=cpu. It is not the published recipe: the
# graph is enriched, which lowers similarities, and so tau is lower.
defaults:
  - cpu
  - override /method: gsmlp
train: {epochs: 15}
method: {start: 0, tau: 0.35, cap: 20}
graph: {enrich: true, whiten: null, aids_until: null, colour_fade: 0.6}
