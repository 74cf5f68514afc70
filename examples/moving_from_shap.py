"""Move a program from shap.TreeExplainer to constrained_xai, then do what shap refuses.

Run: python examples/moving_from_shap.py
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import shap
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import constrained_xai as cx

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
model = GradientBoostingRegressor(random_state=0).fit(X, y)

# One name changes, and the numbers stay.
before, after = shap.TreeExplainer(model)(X), cx.TreeExplainer(model)(X)
np.testing.assert_allclose(after.values, before.values, atol=1e-6)
print(f"Largest difference from shap over {len(X)} rows: {np.abs(after.values - before.values).max():.0e}")

# A pipeline is explained in its own columns, text included, against the whole background.
table = X.assign(age=pd.cut(X.age, [0, 40, 60, 120], labels=["under 41", "41 to 60", "over 60"]).astype(str))
encoder = make_column_transformer((OneHotEncoder(), ["age"]), remainder=StandardScaler())
pipeline = make_pipeline(encoder, GradientBoostingRegressor(random_state=0)).fit(table, y)
explainer = cx.Explainer(pipeline, table)
explanation = explainer(table)
np.testing.assert_allclose(explanation.base_values + explanation.values.sum(axis=1), pipeline.predict(table))

print(f"\nThe first patient, from an expected {explainer.expected_value:.1f}:")
first = pd.DataFrame({"value": table.iloc[0], "SHAP": explanation.values[0].round(1)})
print(first.sort_values("SHAP", key=abs, ascending=False).to_string())

# Interactions work against a background too.
strength = np.triu(np.abs(explainer.shap_interaction_values(table)).mean(axis=0), k=1)
one, other = table.columns[list(np.unravel_index(strength.argmax(), strength.shape))]
print(f"\nThe strongest interaction is between {one} and {other}.")

# shap's plots take the result as it is.
shap.plots.waterfall(explanation[0], show=False)
path = Path(tempfile.mkdtemp()) / "waterfall.png"
plt.savefig(path, bbox_inches="tight")
print(f"The waterfall plot is in {path}")
