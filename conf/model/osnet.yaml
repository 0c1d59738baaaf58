# No hub has its ImageNet weights under a name. Give model.weights=FILE.
backbone: osnet_x1_0
weights: pretrained
family: convolutional
