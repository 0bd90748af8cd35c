"""The posterior over labels, and the compiled sweeps that sample it."""
