"""One pass through the main analyses and their reports. CI also runs it on the lowest supported dependencies."""

import pandas as pd
import pytest

import jaxnbda as nb
from tests.support import sweep_reference


def test_sweep_saves_both_tables_and_report(tmp_path):
    sweep_reference.run_sweep(out=tmp_path)
    for name in ("summary", "summary_published"):
        null_rates, power = (
            pd.read_csv(tmp_path / f"{name}.csv").query("cutoff == 1").groupby("s")["social_wins"].mean()
        )
        assert null_rates < 0.05
        assert power > 0.2
    assert "image/png" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_fit_agrees_with_log_likelihood_and_saves_report(study, tmp_path):
    fit = nb.fit(study, out=tmp_path)
    assert fit.status == "interior"
    assert nb.log_likelihood(study)(fit.estimates) == pytest.approx(fit.loglik, abs=1e-8)
    assert "image/png" in (tmp_path / "report.html").read_text(encoding="utf-8")
