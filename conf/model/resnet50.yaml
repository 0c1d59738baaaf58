backbone: resnet50
weights: pretrained
family: convolutional
