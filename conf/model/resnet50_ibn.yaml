# No hub has its ImageNet weights under a name. Give model.weights=FILE.
backbone: resnet50_ibn_a
weights: pretrained
family: convolutional
