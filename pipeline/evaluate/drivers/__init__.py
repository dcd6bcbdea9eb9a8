"""A driver calls a model's networks for each sample, and judges what comes out.

That of a plain model calls its network once, a stream's loops on its state, and `join` is the user's own function.
"""
