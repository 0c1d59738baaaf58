# @package _global_
# A small network from random weights, so that the demo needs no download.
model: {backbone: tiny, weights: null, scale: demo}
optim: {lr: "${recipe:lr}"}
train: {epochs: 8, steps: 40, batch_size: 64}
