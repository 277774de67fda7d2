"""The Spark engine, for classic Spark and Spark Connect, 3.5 and later."""

from importlib.util import find_spec

from fs_distributed.core.errors import EngineError

if find_spec("pyspark") is None:
    raise EngineError('Spark is not installed. In a clone of this project, run: pip install ".[spark]"')
