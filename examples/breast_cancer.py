"""All four answers about one tumour of the Wisconsin breast cancer data: a forest, XGBoost, and an ONNX file.

Run: python examples/breast_cancer.py   (needs the xgboost and onnx extras)
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
from onnx import TensorProto, helper
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier

import constrained_xai as cx


def save_as_onnx(forest, path):
    """Write a two-class forest as an ONNX file. It stands in for a converter such as skl2onnx."""
    nodes, leaves = [], []
    for number, tree in enumerate(member.tree_ for member in forest.estimators_):
        for node, (left, right) in enumerate(zip(tree.children_left, tree.children_right, strict=True)):
            if left < 0:
                nodes.append((number, node, "LEAF", 0, 0.0, 0, 0))
                leaves.append((number, node, 0, tree.value[node, 0, 1] / forest.n_estimators))
            else:
                nodes.append(
                    (number, node, "BRANCH_LEQ", tree.feature[node], tree.threshold[node], left, right)
                )
    node_keys = ["treeids", "nodeids", "modes", "featureids", "values", "truenodeids", "falsenodeids"]
    attributes = {
        **pd.DataFrame(nodes, columns=node_keys).add_prefix("nodes_").to_dict("list"),
        **pd.DataFrame(leaves, columns=["treeids", "nodeids", "ids", "weights"])
        .add_prefix("class_")
        .to_dict("list"),
        "classlabels_int64s": forest.classes_.tolist(),
    }
    graph = helper.make_graph(
        [
            helper.make_node(
                "TreeEnsembleClassifier", ["X"], ["label", "p"], domain="ai.onnx.ml", **attributes
            )
        ],
        "forest",
        [helper.make_tensor_value_info("X", TensorProto.FLOAT, [None, forest.n_features_in_])],
        [
            helper.make_tensor_value_info("label", TensorProto.INT64, [None]),
            helper.make_tensor_value_info("p", TensorProto.FLOAT, [None, 2]),
        ],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)


def explain(title, model):
    explainer = cx.Explainer(model, X_train)
    print(f"\n===== {title}: right on {np.mean(explainer.predict(X_test) == y_test):.1%} of the test rows\n")
    print(explainer.abductive(tumour), end="\n\n")
    print(explainer.contrastive(tumour), end="\n\n")
    print(explainer.responsibility(tumour), end="\n\n")
    values = explainer.shap_values(tumour)
    values = pd.Series(values if values.ndim == 1 else values[:, 1], X.columns)  # a forest has two outputs
    print("The largest SHAP values, towards 1:")
    print(values.sort_values(key=abs, ascending=False).head().round(3).to_string())


X, benign = load_breast_cancer(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, 1 - benign, random_state=0)
tumour = X_test[y_test == 1].iloc[0]
print(f"Row {tumour.name} is a malignant tumour. The label 1 means malignant, and 0 benign.")

forest = RandomForestClassifier(5, max_depth=3, random_state=0).fit(X_train, y_train)
explain("A random forest", forest)
explain("XGBoost", XGBClassifier(n_estimators=15, max_depth=2, n_jobs=1).fit(X_train, y_train))

with tempfile.TemporaryDirectory() as folder:
    save_as_onnx(forest, Path(folder) / "forest.onnx")
    explain("The forest as an ONNX file", Path(folder) / "forest.onnx")
