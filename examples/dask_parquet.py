"""Explain a partitioned Parquet data set on a Dask cluster. The loan applications are synthetic.

Each worker gets the explainer once, reads its own partitions and writes their answers, so no machine holds all the
rows. For a real cluster, pass its address to ``Client`` and use paths that all workers can reach.

Run: python examples/dask_parquet.py   (needs dask[distributed] and pyarrow)
"""

import tempfile
from pathlib import Path

import joblib
import pandas as pd
from distributed import Client

import constrained_xai as cx
from constrained_xai.demo import loan_model, loan_table


def explain_partition(source, explainer, target):
    """Write the reason, a contrast and the SHAP values of each row of one file. Return the rows' statuses."""
    rows = pd.read_parquet(source, columns=explainer.feature_names)
    reasons, contrasts = explainer.abductive(rows).to_frame(), explainer.contrastive(rows).to_frame()
    answers = pd.concat(
        [
            reasons[["prediction", "status", "conditions"]].add_prefix("reason_"),
            contrasts[["status", "conditions"]].add_prefix("contrast_"),
            pd.DataFrame(explainer.shap_values(rows), rows.index, rows.columns).add_prefix("shap_"),
        ],
        axis=1,
    )
    answers.to_parquet(target / source.name, index=True)
    return answers.reason_status.value_counts()


def main(folder):
    source, target = folder / "applications", folder / "explanations"
    source.mkdir()
    target.mkdir()
    applications, _ = loan_table(seed=1, n_rows=400)
    for number, rows in applications.groupby(applications.index // 100):
        rows.to_parquet(source / f"part-{number}.parquet", index=True)

    # The workers are the parallelism, so each keeps to one thread.
    explainer = cx.Explainer(loan_model(), loan_table()[0], n_jobs=1, progress=False)
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        shared = client.scatter(explainer, broadcast=True, hash=False)
        counts = client.map(
            explain_partition, sorted(source.glob("*.parquet")), explainer=shared, target=target
        )
        print(pd.concat(client.gather(counts)).groupby(level=0).sum().to_string(), end="\n\n")

        # Rows that fit in memory need no recipe: any batch spreads over the cluster.
        with joblib.parallel_config(backend="dask"):
            rows = pd.read_parquet(source / "part-0.parquet")
            reasons = cx.Explainer(loan_model(), loan_table()[0]).abductive(rows)

    answers = pd.read_parquet(target)
    assert answers.reason_conditions[:100].tolist() == reasons.to_frame().conditions.tolist()
    print(answers[["reason_prediction", "contrast_conditions", "shap_income"]].head().to_string())


if __name__ == "__main__":  # worker processes import this file
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
