# @package _global_
# A small network from random weights, so that the demo needs no download.
model: {backbone: tiny, weights: null, size: [64, 32]}
train: {epochs: 8, steps: 40, batch_size: 64}
optim: {lr: 2.0e-3}
