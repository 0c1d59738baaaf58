backbone: tiny
weights: null
