# @package _global_
# What the multi-label methods need on the model of +experiment=cpu. It is not the published recipe:
# the loss is a softmax. These values were chosen for GSMLP.
defaults: [cpu]
# Wrong positives confirm themselves, so the run is short, and colour stays in the graph to its end.
train: {epochs: 4}
graph: {enrich: true, aids_until: null, colour_fade: 1.5}
method: {start: 0, temperature: 0.07}
