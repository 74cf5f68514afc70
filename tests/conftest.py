"""Seeds the global generators, from which shap's plots and estimators without a ``random_state`` draw."""

import random

import numpy as np
import pytest


def seed():
    random.seed(0)
    np.random.seed(0)


seed()  # for the models that are fitted as their modules are imported


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    seed()  # before any fixture, so that a test does not depend on those that ran before it
