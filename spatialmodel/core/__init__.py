"""The framework: interfaces, data access, results and the registry."""
