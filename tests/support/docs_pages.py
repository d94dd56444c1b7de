"""The pages of the manual, their code blocks, and the files that those read."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import jaxnbda as nb

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read_page(page):
    """Return the text of `page`, which is an absolute path or is relative to the repository."""
    return (ROOT / page).read_text(encoding="utf-8")


def find_code_blocks(page, language):
    """Return the blocks in `language`, padded with empty lines so that a traceback has the page's line numbers."""
    text = read_page(page)
    matches = re.finditer(rf"^```{language}\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
    return ["\n" * text.count("\n", 0, match.start(1)) + match[1] for match in matches]


def find_command_lines(page):
    """Return the shell lines that run jaxnbda, including any that continue a line of srun."""
    lines = [line.strip() for block in find_code_blocks(page, "sh") for line in block.splitlines()]
    return [line for line in lines if line.startswith("jaxnbda ")]


def write_example_files(directory):
    """Write the example study, and its sightings in each other form that an example reads."""
    nb.write_template(directory)
    shutil.copy(directory / "sightings.csv", directory / "online_resource_5.csv")
    matrix = pd.read_csv(directory / "sightings.csv", index_col=0)
    members = [" ".join(matrix.columns[row == 1]) for row in matrix.to_numpy() if row.any()]
    for name in ("groups.csv", "scans.csv"):
        pd.DataFrame({"scan": range(len(members)), "members": members}).to_csv(directory / name, index=False)
    sightings = nb.read_sightings(directory / "sightings.csv")
    counts = {"together.csv": sightings.together + np.diag(sightings.counts), "apart.csv": sightings.apart}
    for name, values in counts.items():
        pd.DataFrame(values, sightings.ids, sightings.ids).to_csv(directory / name)

    shutil.copy(ROOT / "tests" / "support" / "r_inputs" / "colonies.rds", directory)
    (directory / "event_data.csv").write_text("trial,id,time,t_end\n1,a,0,9\n1,b,4,9\n1,c,7,9\n1,d,10,9\n")
    (directory / "edges.csv").write_text("trial,focal,other,kin\n1,a,b,1\n1,b,c,2\n1,c,d,1\n")
    (directory / "birds.csv").write_text("id,age\na,1\nb,3\nc,2\nd,4\n")
