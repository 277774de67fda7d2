"""Writes made-up votes for the last three days into FOLDER/day=..., and prints the first day in FOLDER."""

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from fs_distributed.synthetic import make_votes


def main(folder: Path) -> None:
    for days_ago in (3, 2, 1):
        day = datetime.now(UTC).date() - timedelta(days_ago)
        (place := folder / f"day={day}").mkdir(parents=True, exist_ok=True)
        make_votes(20_000, [0.9, 0.85, 0.75, 0.7, 0.6], seed=day.toordinal()).to_parquet(place / "votes.parquet")
    print(min(folder.glob("day=*")).name.removeprefix("day="))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
