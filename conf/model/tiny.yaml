backbone: tiny
weights: null
frozen: 0
