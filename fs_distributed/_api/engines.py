"""The registry of engines. An engine is imported only when one of its frames, or a job for it, turns up."""

from collections.abc import Sequence

FRAMES: dict[str, str] = {}
SESSIONS: dict[str, str] = {}


def register_engine(name: str, *, types: Sequence[str], frame: str, session: str | None = None) -> None:
    """Make every step work on another library's frames. Nothing is imported until one of them is passed.

    Parameters
    ----------
    name : str
        The value of `engine=` that chooses it for a job.
    types : list of str
        The library's frame classes, each as `module:name`.
    frame : str
        The `Frame` subclass that wraps them, as `module:name`.
    session : str, optional
        What reads and writes paths for jobs, as `module:name`.

    Examples
    --------
    >>> fsd.register_engine("ray", types=["ray.data:Dataset"], frame="my_package.engine:RayFrame")
    """
    FRAMES.update(dict.fromkeys(types, frame))
    SESSIONS.update({name: session} if session else {})
