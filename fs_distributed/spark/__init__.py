"""The Spark engine, for classic Spark and Spark Connect."""

from fs_distributed._core.errors import require_extra

require_extra("spark", "pyspark")
