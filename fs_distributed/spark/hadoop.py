"""Hadoop's file systems through fsspec's interface, so that the driver reaches whatever Spark does."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.spec import AbstractBufferedFile
from py4j.protocol import Py4JJavaError
from pyspark import SparkContext
from pyspark.errors import PySparkException

from fs_distributed._core.files import Location, locate, storage_errors

_NO_CONNECTOR = re.compile(r"UnsupportedFileSystemException|ClassNotFoundException: Class \S+FileSystem not found")
_WITH_FOLDERS = ("hdfs", "viewfs", "webhdfs", "swebhdfs", "abfs", "abfss", "adl", "ofs")
"""Elsewhere, as on s3a, Hadoop renames a folder by copying file after file."""


def hadoop_location(session: Any, url: str) -> Location | None:
    """`url` as Spark reads it: a path without a scheme lies on Hadoop's default file system.

    None if this Spark has no connector for it, as the one that pip installs has none for S3.
    """
    with storage_errors("open", url), _os_errors():
        path = session._jvm.org.apache.hadoop.fs.Path(url)
        try:
            system = path.getFileSystem(session._jsparkSession.sessionState().newHadoopConf())
        except Py4JJavaError as error:
            if _NO_CONNECTOR.search(error.java_exception.toString()):
                return None
            raise
        uri = system.makeQualified(path).toUri()
    if uri.getScheme() == "file":
        return locate(uri.getPath())
    root = f"{uri.getScheme()}://{uri.getAuthority() or ''}"
    return Location(HadoopFileSystem(session._jvm, system, root), uri.getPath())


@contextmanager
def _os_errors() -> Iterator[None]:
    try:
        yield
    except Py4JJavaError as error:
        cause = error.java_exception.toString()
        raise (FileNotFoundError if "FileNotFoundException" in cause else OSError)(cause) from None
    except PySparkException as error:
        raise OSError(str(error)) from None


class HadoopFileSystem(AbstractFileSystem):  # type: ignore[misc]
    cachable = False
    root_marker = "/"

    def __init__(self, jvm: Any, system: Any, root: str) -> None:
        super().__init__()
        self.jvm, self.system, self.root = jvm, system, root
        self.renames_folders = root.partition(":")[0] in _WITH_FOLDERS

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return re.sub(r"^\w+:(//[^/]*)?", "", path)

    def unstrip_protocol(self, name: str) -> str:
        return self.root + name

    def java_path(self, path: str) -> Any:
        return self.jvm.org.apache.hadoop.fs.Path(self.root + path)

    @_os_errors()
    def info(self, path: str, **options: Any) -> dict[str, Any]:
        return _details(path, self.system.getFileStatus(self.java_path(path)))

    @_os_errors()
    def ls(self, path: str, detail: bool = True, **options: Any) -> list[Any]:
        statuses = self.system.listStatus(self.java_path(path))
        found = [_details(status.getPath().toUri().getPath(), status) for status in statuses]
        return found if detail else [entry["name"] for entry in found]

    @_os_errors()
    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        self.system.mkdirs(self.java_path(path))

    @_os_errors()
    def rm(self, path: str, recursive: bool = False, maxdepth: int | None = None) -> None:
        self.system.delete(self.java_path(path), recursive)

    def rm_file(self, path: str) -> None:
        self.rm(path)

    @_os_errors()
    def rename_tree(self, source: str, target: str) -> None:
        # Hadoop would move the source *into* a folder that exists.
        if self.system.exists(self.java_path(target)) or not self.system.rename(
            self.java_path(source), self.java_path(target)
        ):
            raise OSError(f"cannot rename {source} to {target}")

    @_os_errors()
    def mv(self, path1: str, path2: str, **options: Any) -> None:
        """Replaces a file, in one step where the file system can: the rename that Spark's checkpoints use."""
        gateway = SparkContext._gateway
        assert gateway
        hadoop = self.jvm.org.apache.hadoop.fs
        modes = gateway.new_array(hadoop.Options.Rename, 1)
        modes[0] = hadoop.Options.Rename.OVERWRITE
        try:
            context = hadoop.FileContext.getFileContext(self.system.getUri(), self.system.getConf())
        except Py4JJavaError:  # Not every Hadoop connector has this newer interface.
            self.rm(path2)
            self.rename_tree(path1, path2)
        else:
            context.rename(self.java_path(path1), self.java_path(path2), modes)

    def _open(self, path: str, mode: str = "rb", **options: Any) -> Any:
        return _HadoopFile(self, path, mode)


def _details(name: str, status: Any) -> dict[str, Any]:
    kind = "directory" if status.isDirectory() else "file"
    return {"name": name, "size": status.getLen(), "type": kind, "mtime": status.getModificationTime()}


class _HadoopFile(AbstractBufferedFile):  # type: ignore[misc]
    DEFAULT_BLOCK_SIZE = 1 << 18

    @_os_errors()
    def _fetch_range(self, start: int, end: int) -> bytes:
        stream = self.fs.system.open(self.fs.java_path(self.path))
        try:
            stream.seek(start)
            return bytes(self.fs.jvm.org.apache.commons.io.IOUtils.toByteArray(stream, min(end, self.size) - start))
        finally:
            stream.close()

    @_os_errors()
    def _initiate_upload(self) -> None:
        self._stream = self.fs.system.create(self.fs.java_path(self.path), True)

    @_os_errors()
    def _upload_chunk(self, final: bool = False) -> bool:
        self._stream.write(self.buffer.getvalue())
        if final:
            self._stream.close()
        return True
