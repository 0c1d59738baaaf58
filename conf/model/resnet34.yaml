backbone: resnet34
weights: pretrained
family: convolutional
