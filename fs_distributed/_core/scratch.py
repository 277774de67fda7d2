"""Names for unfinished files, which say whose they are, so that a later run can tell what a killed one left."""

import hashlib
import os
import re
import secrets
import socket
import time
from contextlib import suppress

OWNER = r"(?P<host>[0-9a-f]{8})-(?P<process>[0-9]+)-(?P<time>[0-9]+)-[0-9a-f]{6}"
SCRATCH = re.compile(rf"_.*\.(?P<purpose>staging|previous|draft)-({OWNER}|[0-9a-f]{{12}})")
"""The short ending is that of release 0.1, whose leftovers still lie beside users' tables."""


def scratch_stem(name: str) -> str:
    """Readers pass over a name that starts with _, unless it has an = as a partition does. Some take [ for a glob."""
    return "_" + re.sub(r"[=*?\[\]{}]", lambda mark: f"~{ord(mark[0]):x}", name) + "."


def new_owner() -> str:
    return f"{_host()}-{os.getpid()}-{int(time.time())}-{secrets.token_hex(3)}"


def is_abandoned(name: str, patience: float) -> bool:
    """Whether its owner has ended. One on another host is taken to have, after `patience` seconds."""
    if not (owner := re.search(OWNER, name)):
        return False
    if owner["host"] != _host() or os.name != "posix":
        return time.time() - int(owner["time"]) > patience
    try:
        os.kill(int(owner["process"]), 0)  # This sends no signal.
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _host() -> str:
    """Containers may share a host's name, and not its processes."""
    processes = 0
    with suppress(OSError):
        processes = os.stat("/proc/self/ns/pid").st_ino
    return hashlib.sha256(f"{socket.gethostname()} {processes}".encode()).hexdigest()[:8]
