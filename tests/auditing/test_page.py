"""The page in a real browser, offline."""

import csv
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import constrained_xai as cx

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
SCRIPT, IMAGE, FORMULA = (
    "</script><script>window.ran=1</script>",
    "<img src=x onerror=window.ran=1><!--",
    "=1+1",
)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("There is no chromium on PATH to open the report in.")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A tab that may log no error and ask for nothing but the one file."""
    context = browser.new_context(offline=True, viewport={"width": 1366, "height": 768})
    page, errors, requests = context.new_page(), [], []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    context.close()
    assert not errors
    assert [url.rpartition("/")[2] for url in requests] == ["report.html"]


@pytest.fixture(scope="module")
def odd_folder(tmp_path_factory):
    X = pd.DataFrame(
        {SCRIPT: [FORMULA, IMAGE, "@sum", "-2+3"] * 5, FORMULA: np.arange(20)},
        [f"+{n}{IMAGE}" for n in range(20)],
    )
    y = np.where((X[SCRIPT] == FORMULA) | (X[FORMULA] > 14), SCRIPT, FORMULA)
    prepare = make_column_transformer((OneHotEncoder(), [SCRIPT]), remainder="passthrough")
    model = make_pipeline(prepare, DecisionTreeClassifier(random_state=0)).fit(X, y)
    report = cx.audit(
        cx.Explainer(model, X), X, y, protected=[SCRIPT], favorable=SCRIPT, title=SCRIPT, n_jobs=1
    )
    return report.save(tmp_path_factory.mktemp("odd")).parent


def test_search_open_and_print_a_row(page, folder, world):
    page.goto((folder / "report.html").as_uri())
    box = page.locator("#findings").bounding_box()
    assert box["y"] + box["height"] < 768
    assert page.evaluate("document.documentElement.scrollWidth") <= 1366
    wanted = world.X.query("sex == 'f' and home == 'own'")
    page.fill("#search", "sex=f home=own")
    assert page.locator("#rows tbody a").all_inner_texts() == list(map(str, wanted.index))
    page.click("#rows tbody a")
    assert page.inner_text("#sheet h1") == f"Row {wanted.index[0]}: {world.decided[wanted.index[0]]}"
    assert page.locator("#sheet .values div").all_inner_texts() == [
        f"{name}\n{value}" for name, value in wanted.iloc[0].items()
    ]
    page.emulate_media(media="print")
    assert page.inner_text("body").strip() == page.inner_text("#sheet").strip()
    page.emulate_media(media="screen")
    page.click("#back")
    page.fill("#search", "nobody")
    assert page.inner_text("#count") == "No row matches"


def test_names_stay_text_in_the_page(page, odd_folder):
    page.goto((odd_folder / "report.html").as_uri())
    assert page.inner_text("h1") == SCRIPT
    assert f"Changing only {SCRIPT} never" in page.inner_text("#findings")
    page.click("#rows tbody a")
    assert page.inner_text("#sheet h1") == f"Row +0{IMAGE}: {SCRIPT}"
    assert page.evaluate("[window.ran ?? 0, document.scripts.length, document.images.length]") == [0, 2, 0]


def test_names_stay_text_in_the_tables(odd_folder):
    cells = []
    for path in odd_folder.glob("tables/*.csv"):
        with path.open(encoding="utf-8-sig", newline="") as file:
            cells += [
                cell
                for line in csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
                for cell in line
                if isinstance(cell, str)
            ]
    assert {f"'{FORMULA}", "'@sum", "'-2+3", SCRIPT} <= set(cells)
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]
