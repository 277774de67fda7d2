"""Logs LFs and their label model to MLflow as one model that takes raw comments, and loads it again.

python pipelines/examples/mlflow_model.py COMMENTS.csv

MLFLOW_TRACKING_URI says where the run goes.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
import pandas as pd
from mlflow.pyfunc.model import PythonModel

import fs_distributed as fsd


class Labeler(PythonModel):
    def load_context(self, context: Any) -> None:
        self.lfs = fsd.load_functions(context.artifacts["lfs"])
        self.model = fsd.LabelModel.load(context.artifacts["model"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> Any:
        return fsd.label(fsd.apply(model_input, self.lfs), model=self.model).filter(like="fs_")


def main(path: str) -> None:
    comments, lfs = pd.read_csv(path)[["text"]], Path(__file__).with_name("comment_lfs.py")
    model = fsd.fit(votes := fsd.apply(comments, lfs))
    with mlflow.start_run(), TemporaryDirectory() as folder:
        mlflow.log_params(model.provenance.lf_versions)
        mlflow.log_metrics(model.accuracies.dropna().add_prefix("accuracy_").to_dict())
        model.save(saved := f"{folder}/model.json")
        # MLflow runs this file to load the model, and so stores no pickle.
        logged = mlflow.pyfunc.log_model(
            name="labeler",
            python_model=__file__,
            artifacts={"lfs": str(lfs), "model": saved},
            pip_requirements=[],  # fs-distributed is installed from its clone.
        )
    labels = mlflow.pyfunc.load_model(logged.model_uri).predict(comments)
    same = labels.equals(fsd.label(votes, model=model).filter(like="fs_"))
    print(f"{logged.model_uri} labels {len(labels):,} comments {'as' if same else 'unlike'} the model that was logged.")


if __name__ == "__main__":
    main(sys.argv[1])
else:
    mlflow.models.set_model(Labeler())
