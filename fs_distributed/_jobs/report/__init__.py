"""The HTML report."""

from fs_distributed._core.errors import require_extra

require_extra("report", "jinja2", "matplotlib")
