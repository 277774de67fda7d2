"""Raw comments -> labeling functions -> labels -> a scikit-learn end model, scored on held-out videos.

python pipelines/examples/comments.py [COMMENTS.csv]    (columns video, text and label; default: made-up comments)
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import fs_distributed as fsd

PHRASES = (
    ["love this song", "still listening", "wow", "two billion views", "her voice is amazing", "takes me back"],
    ["check out my channel", "please subscribe", "free money at www.example.com", "follow me", "visit my page"],
)


def made_up_comments(n_rows: int = 1500) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 2, n_rows)
    texts = [" ".join(rng.choice(PHRASES[y ^ (rng.random() < 0.1)]) for _ in range(rng.integers(1, 4))) for y in truth]
    return pd.DataFrame({"video": rng.choice(["a", "b", "c"], n_rows), "text": texts, "label": truth})


def end_model_accuracy(train: pd.DataFrame, labels: pd.Series, weights: pd.Series | None, test: pd.DataFrame) -> float:
    known = labels.notna()
    model = make_pipeline(CountVectorizer(ngram_range=(1, 2)), LogisticRegression(max_iter=1000))
    sample_weight = None if weights is None else weights[known]
    model.fit(train.text[known], labels[known].astype(int), logisticregression__sample_weight=sample_weight)
    return float(model.score(test.text, test.label))


def main(path: str | None = None) -> None:
    comments = pd.read_csv(path, keep_default_na=False) if path else made_up_comments()
    voted = fsd.apply(comments, Path(__file__).with_name("comment_lfs.py"))
    scores = {}
    for video, test in voted.groupby("video"):
        train = voted.drop(test.index)
        labeled, majority = fsd.label(train), fsd.label(train, method="majority")
        scores[video] = {
            "label model": end_model_accuracy(train, labeled.fs_label, labeled.fs_confidence, test),
            "majority vote": end_model_accuracy(train, majority.fs_label, majority.fs_confidence, test),
            "true labels": end_model_accuracy(train, train.label, None, test),
        }
    table = pd.DataFrame(scores).T
    table.loc["mean"] = table.mean()
    print("Accuracy on the held-out video of an end model trained on the other videos, with:")
    print(table.round(3).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
