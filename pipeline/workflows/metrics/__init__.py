"""Task metrics in a gate: from the user's labels or function to a scorer, and why a metric misses its limit."""
