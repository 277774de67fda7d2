"""Paths as OpenLineage datasets, named as its specification and Spark's own listener name them."""

import os
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from airflow.providers.openlineage.extractors import OperatorLineage
from openlineage.client.event_v2 import Dataset

_SCHEMES = {"s3a": "s3", "s3n": "s3", "gcs": "gs"}


def lineage(inputs: Iterable[str], outputs: Iterable[str]) -> OperatorLineage[Any, Any]:
    return OperatorLineage(inputs=list(map(_dataset, inputs)), outputs=list(map(_dataset, outputs)))


def _dataset(path: str) -> Dataset:
    """A URL's password and query are left out."""
    url = urlsplit(path)
    if url.scheme == "table":
        return Dataset("table", url.path)
    if not url.netloc:
        return Dataset("file", os.path.abspath(url.path if url.scheme else path))
    scheme = _SCHEMES.get(url.scheme, url.scheme)
    # Before the @, Azure has a container where others have credentials.
    host = url.netloc if scheme.startswith(("abfs", "wasb")) else url.netloc.rpartition("@")[2]
    return Dataset(f"{scheme}://{host}", url.path.strip("/") if scheme in ("s3", "gs") else url.path.rstrip("/"))
