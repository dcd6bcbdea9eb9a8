"""The lowerings: passes that write rarer operators in the few that every runtime has, for the route `lowered`.

Each takes a graph that `settle_graph` has prepared, and may write operators that a later one lowers.
"""
