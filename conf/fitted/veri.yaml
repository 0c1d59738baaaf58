# @package _global_
train: {steps: 400}
