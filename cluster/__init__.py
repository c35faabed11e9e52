"""Dask: embedded and remote clusters, and the workers that compute a job's batches.

Nothing is imported here, so that an embedded cluster starts while its caller is still importing Dask.
"""
