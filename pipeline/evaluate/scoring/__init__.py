"""Task metrics: from the user's labels or function to what scores a run."""
