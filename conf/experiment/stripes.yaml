# @package _global_
# ResNet-50 for runs of a few hundred steps on people: stripes of three stages, 8,192 numbers in all.
model: {last_stride: 2, stripes: [0, 4, 4, 1], frozen: 1}
optim: {lr: 7.0e-4}
