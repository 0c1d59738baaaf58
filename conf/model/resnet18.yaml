backbone: resnet18
weights: pretrained
family: convolutional
