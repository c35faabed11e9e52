"""Paths that the plain kernel does not take: those of several assets, and of options with early exercise."""
