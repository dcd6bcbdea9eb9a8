"""Reading labels and class names as people keep them, and finding each label's sample."""
