"""Runs the benchmarks, and writes their tables and plots into docs/. Keep the machine otherwise idle.

python benchmarks/run.py --data ../shared/data [TABLE ...]
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from harness import markdown, write_table

TABLES = {
    "snorkel": "in_memory.beside_snorkel",
    "tall": "in_memory.tall",
    "solving": "in_memory.solving",
    "libraries": "in_memory.libraries",
    "csv-readers": "readers.csv_readers",
    "dask-threads": "on_dask.threads",
    "dask-processes": "on_dask.processes",
    "truth-speed": "truth_speed.fits",
    "forms-speed": "forms_speed.fits",
    "spark": "on_spark.classic",
    "spark-paths": "on_spark.commands",
    "spark-connect": "on_spark.connect",
    "stores": "stores.stores",
    "start-up": "scale.start_up",
    "growth": "scale.growth",
    "long-table": "scale.long_table",
    "airflow": "scale.airflow",
    "ageing": "history.ageing",
    "billion": "scale.billion",
    "functions": "features.functions",
    "serving": "features.serving",
    "sequence-speed": "features.sequence_speed",
    "sequence-quality": "features.sequence_quality",
    "streaming": "features.streaming",
    "drifting": "features.drifting",
}
NEED_DATA = ("sequence-quality", "quality")


class Context(argparse.Namespace):
    def chosen(self, shapes):
        return [shape for shape in shapes if not self.shape or any(str(shape).endswith(end) for end in self.shape)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"Default: all of {', '.join(TABLES)}, quality.")
    parser.add_argument("--data", type=Path, help="The folder of public votes. Without it, their tables are skipped.")
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir()) / "fs-distributed-benchmarks")
    parser.add_argument("--shape", action="append", help="Only shapes whose name ends so. Prints, and writes nothing.")
    context = parser.parse_args(namespace=Context())
    context.scratch.mkdir(parents=True, exist_ok=True)
    names = [name for name in context.tables or [*TABLES, "quality"] if context.data or name not in NEED_DATA]
    if len(names) > 1:  # A process each, so that no table inherits another's JVM or memory.
        for name in names:
            options = [argument for argument in sys.argv[1:] if argument not in context.tables]
            subprocess.run([sys.executable, __file__, name, *options], check=True)
    elif names == ["quality"]:
        subprocess.run([sys.executable, Path(__file__).with_name("quality.py"), context.data, "--write"], check=True)
    elif names:
        os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        warnings.simplefilter("ignore")
        module, function = TABLES[names[0]].split(".")
        rows = []
        for row in getattr(importlib.import_module(module), function)(context):
            print(markdown([row]).splitlines()[-1] if rows else "\n" + markdown([row]), flush=True)
            rows.append(row)
        if not context.shape:
            write_table(names[0], rows)


if __name__ == "__main__":
    main()
