"""From files to batches: layouts, splits, the image store and augmentation."""
