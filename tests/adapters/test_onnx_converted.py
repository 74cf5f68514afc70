"""Graphs as skl2onnx really writes them."""

import numpy as np
import pytest
from sklearn import preprocessing
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from constrained_xai.errors import InputError
from tests.support import zoo
from tests.support.onnx_export import run
from tests.support.readings import check_predictions, check_thresholds, refused

skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
pytestmark = pytest.mark.filterwarnings("ignore")

X, Y = zoo._numeric()
X = X.astype(np.float32)


def converted(*steps, rows=X, y=Y, **options):
    return skl2onnx.to_onnx(make_pipeline(*steps).fit(rows, y), rows[:1], **options)


def check(proto, rows=X):
    return check_predictions(proto, rows, lambda rows: run(proto, rows)[0])


@pytest.mark.parametrize(
    "steps",
    [
        [preprocessing.StandardScaler()],
        [preprocessing.RobustScaler(), preprocessing.Binarizer(threshold=0.2)],
        [preprocessing.MinMaxScaler(clip=True)],
        [preprocessing.MaxAbsScaler(), SelectKBest(k=2)],
        [preprocessing.KBinsDiscretizer(4, encode="ordinal")],
        [SimpleImputer(), preprocessing.KBinsDiscretizer(4, encode="onehot-dense")],
        [SimpleImputer(missing_values=0.5), preprocessing.StandardScaler()],
    ],
)
def test_numbers(steps):
    proto = converted(*steps, zoo._forest())
    check(proto, zoo._with_values(X, 0.5))
    check(proto, X.astype(float))


@pytest.mark.parametrize(
    "encoder",
    [
        preprocessing.OneHotEncoder(),
        preprocessing.OneHotEncoder(drop="first"),
        preprocessing.OneHotEncoder(handle_unknown="ignore"),
        preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        preprocessing.TargetEncoder(),
    ],
)
def test_levels(encoder):
    frame, y = zoo._mixed(dtype="object")
    frame = frame.assign(age=(frame["age"] // 10).astype(int), income=frame["income"].astype(np.float32))
    columns = make_column_transformer((encoder, ["age"]), (encoder, ["colour"]), remainder="passthrough")
    deployment = check(converted(columns, zoo._forest(), rows=frame, y=y), frame)
    axes = deployment.model(deployment.layout).axes
    assert set(axes[0].levels) == set(frame["age"])
    assert set(axes[1].levels) == set(frame["colour"])
    if getattr(encoder, "handle_unknown", None) == "error":
        with pytest.raises(InputError, match="does not accept 'new'"):
            deployment.predict(deployment.reader.read(zoo._with_colours(frame, "new"))[0])


def test_codes_among_floats():
    columns = make_column_transformer(
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), [0]),
        (preprocessing.OrdinalEncoder(), [3]),
        remainder="passthrough",
    )
    check(converted(columns, zoo._forest(), rows=X.round()), X)


def test_boosting_thresholds():
    proto = converted(preprocessing.StandardScaler(), zoo._boosting(), options={"zipmap": False})
    check_thresholds(proto, X, run(proto, X)[1][:, 1])


def test_refusals():
    refused(converted(PCA(2), zoo._forest()), "MatMul")
    refused(converted(preprocessing.Normalizer(), zoo._forest()), "Normalizer")
    refused(converted(preprocessing.PowerTransformer(), zoo._forest()), "Pow")
    refused(converted(BaggingClassifier(n_estimators=2)), "2 TreeEnsembleClassifier")
