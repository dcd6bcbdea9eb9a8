"""The docs name all that is public, their links work, and their table of repairs is the generated one."""

import re

import paritygate
from paritygate.cli.app import COMMANDS
from tests.project import ROOT
from tests.repairs_table import PAGE, page_with_table


def test_the_docs_name_every_command_and_key():
    from paritygate.schemas import Params

    docs = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    schema = Params.model_json_schema()
    keys = {key for part in [schema, *schema["$defs"].values()] for key in part.get("properties", ())}
    assert [key for key in keys if f"`{key}`" not in docs] == []
    assert [name for name in COMMANDS if f"paritygate {name}" not in docs] == []


def test_the_docs_name_every_python_name():
    page = (ROOT / "docs/python.md").read_text()
    assert [name for name in paritygate.__all__ if name not in page] == []


def test_the_table_of_repairs_is_current():
    assert PAGE.read_text() == page_with_table(), "run `make docs`"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
