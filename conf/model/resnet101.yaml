backbone: resnet101
weights: pretrained
family: convolutional
