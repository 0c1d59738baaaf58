# @package _global_
# GSMLP's positives with the model of +experiment=cpu. It is not the published recipe: a softmax
# loss learns far more than the squared one in a run this short; see docs/results.md.
defaults:
  - cpu
  - override /method: gsmlp
train: {epochs: 15}
# Whitened features are less alike, so tau is low.
graph: {enrich: true, aids_until: null, colour_fade: 0.6}
method: {start: 0, tau: 0.2, cap: 20, temperature: 0.07}
