backbone: tiny
weights: null
frozen: 0
family: convolutional
