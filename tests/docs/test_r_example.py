"""The R block of the manual, which reads ids back from a saved table."""

import shutil
import subprocess

import pandas as pd
import pytest

from jaxnbda.io.csv_format import write_frame
from tests.support.docs_pages import PAGES, find_code_blocks


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_r_block_restores_escaped_ids(tmp_path):
    ids = ["-/RB", "'=a", "007", "'b"]
    with (tmp_path / "checked_animals.csv").open("wb") as file:
        write_frame(pd.DataFrame({"id": ids, "age": 1}), file)
    (block,) = (block for page in PAGES for block in find_code_blocks(page, "r"))
    (tmp_path / "example.R").write_text(f"{block}\nwriteLines(animals$id)\n")
    process = subprocess.run(["Rscript", "example.R"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert process.stdout.splitlines() == ids
