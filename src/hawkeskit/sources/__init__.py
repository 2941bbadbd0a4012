"""Events that are never in memory at once: in Parquet files, or on a Dask cluster's workers."""
