"""The graph repairs. Each backend's faults.py names those that it needs, and the fault that each gets around."""
