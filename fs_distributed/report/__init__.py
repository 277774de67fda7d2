"""The HTML report."""

from importlib.util import find_spec

from fs_distributed.core.errors import EngineError

if not (find_spec("jinja2") and find_spec("matplotlib")):
    raise EngineError('The report needs Jinja and Matplotlib. In a clone of this project, run: pip install ".[report]"')
