"""Labels video frames one by one, and then as sequences in which neighbours share their evidence.

python pipelines/examples/video.py [VOTES.parquet]    (default: made-up videos)

The file has votes in which -1 abstains, `label`, and a column `split` whose rows are consecutive frames.
"""

import sys

import pandas as pd

import fs_distributed as fsd
from fs_distributed.synthetic import make_sequences


def main(path: str | None = None) -> None:
    if path:
        frames = pd.read_parquet(path).rename(columns={"split": "video", "label": "truth"})
        frames["frame"] = frames.groupby("video").cumcount()
    else:
        frames = make_sequences(20, 500, accuracies=[0.8, 0.75, 0.7, 0.65], coverage=0.4)
    alone = fsd.fit(frames, abstain=-1)
    together = fsd.fit(frames, abstain=-1, sequence="video", order_by="frame")
    scores = {
        name: fsd.evaluate(fsd.label(frames, model=model), truth="truth", model=model).scores.loc["model"]
        for name, model in (("frame by frame", alone), ("as sequences", together))
    }
    print(pd.DataFrame(scores).T[["coverage", "accuracy", "f1", "brier", "calibration_error"]].round(3).to_string())
    print("Learned transitions:", together.transitions, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
