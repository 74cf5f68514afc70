"""The three pipeline steps on synthetic loan applications: guard the input, explain, and use explanations as columns.

Run: python examples/pipeline_steps.py
"""

from sklearn.cluster import KMeans
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder

import constrained_xai as cx
from constrained_xai.demo import loan_table

X_train, X_test, y_train, y_test = train_test_split(*loan_table(), random_state=0)

# A validator guards a pipeline, and ExplainedEstimator around the whole answers in the raw columns.
theory = cx.Theory(
    {"age": cx.Integer(18, 100), "late_payments": cx.Integer(0), "years_employed": cx.Real(0)},
    ["age < 26 implies not years_employed > 10"],
)
encode = make_column_transformer(
    (
        OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        make_column_selector(dtype_exclude="number"),
    ),
    remainder="passthrough",
)
trees = HistGradientBoostingClassifier(max_iter=30, learning_rate=0.3, random_state=0)
pipeline = Pipeline([("guard", cx.TheoryValidator(theory)), ("encode", encode), ("trees", trees)])
search = GridSearchCV(cx.ExplainedEstimator(pipeline), {"estimator__trees__max_depth": [1, 2]}, cv=3)
model = search.fit(X_train, y_train).best_estimator_
print(f"Chose {search.best_params_}, which is right on {model.score(X_test, y_test):.1%} of the test rows.\n")

declined = X_test[model.predict(X_test) == "declined"]
print(model.abductive(declined.iloc[0]), end="\n\n")
print(model.contrastive(declined.iloc[0]), end="\n\n")

try:
    model.predict(X_test[:3].assign(age=19, years_employed=[1.0, 25.0, 2.0]))
except cx.InputError as error:
    print(f"Refused: {error}\n")

# Explanations as columns: group the declined applicants by why they were declined. The model stays as it is.
explain = cx.ExplanationTransformer(FrozenEstimator(model), kind="shap").set_output(transform="pandas")
grouping = make_pipeline(FrozenEstimator(explain.fit(X_train)), KMeans(3, random_state=0))
groups = grouping.fit_predict(declined)
print("Mean SHAP values, towards a refusal, in three groups of declined applicants:")
print(explain.transform(declined).groupby(groups).mean().round(2).T.to_string())
