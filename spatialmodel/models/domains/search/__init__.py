"""Compares whole fits: the number of domains, their scale, and the partition that the engine starts from."""
