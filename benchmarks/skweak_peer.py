"""skweak's HMM on the sets of spans. It runs apart from the project, in an environment of Python 3.11 with skweak.

python benchmarks/skweak_peer.py DATA
"""

import contextlib
import io
import sys
import time
from pathlib import Path

import pandas as pd
import spacy
from skweak.generative import HMM
from spacy.tokens import Doc, Span


def spans_of(tags):
    found = []
    for at, tag in enumerate(tags):
        if isinstance(tag, str) and tag != "O":
            if tag[0] == "I" and found and found[-1][1:] == (at, tag[2:]):
                found[-1] = (found[-1][0], at + 1, tag[2:])
            else:
                found.append((at, at + 1, tag[2:]))
    return found


def score(tokens):
    vocabulary, docs, truth = spacy.blank("en").vocab, [], []
    for _, rows in tokens.groupby("sentence", sort=False):
        docs.append(doc := Doc(vocabulary, words=["token"] * len(rows)))
        truth.append(set(spans_of(rows.label)))
        for lf, tags in rows.filter(like="lf_").dropna(axis=1, how="all").items():
            doc.spans[lf] = [Span(doc, *span) for span in spans_of(tags)]
    start, model = time.perf_counter(), HMM("hmm", sorted({kind for own in truth for *_, kind in own}))
    with contextlib.redirect_stdout(io.StringIO()):
        model.fit(docs)
    found = [{(span.start, span.end, span.label_) for span in doc.spans["hmm"]} for doc in model.pipe(docs)]
    hits = sum(len(own & true) for own, true in zip(found, truth, strict=True))
    return 200 * hits / sum(map(len, found + truth)), time.perf_counter() - start


if __name__ == "__main__":
    for name in ("wikigold_ner", "conll_crowd_ner"):
        f1, seconds = score(pd.read_parquet(Path(sys.argv[1], "other", f"{name}.parquet")))
        print(f"{name}: span F1 {f1:.1f} in {seconds:.1f} s")
