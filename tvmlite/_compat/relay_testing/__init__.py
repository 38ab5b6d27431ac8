"""`relay.testing`: helpers for tests of graphs, and well-known networks with random weights."""
