"""Making a folder a project. Nothing that exists is overwritten."""

import json
import os
import subprocess
import sys
from pathlib import Path

from paritygate.pipeline._support.errors import ToolError, UserError
from paritygate.pipeline._support.files import write_text
from paritygate.pipeline.project import layout
from paritygate.pipeline.project.dvc_graph import dvc_repo
from paritygate.pipeline.project.example import CHECKPOINT, PHOTO_FOLDER, require_free
from paritygate.schemas.params import Params

TEMPLATES = Path(__file__).with_name("templates")  # none is named dvc.yaml, or DVC would take it for a pipeline
SCHEMA = Path(".paritygate/params.schema.json")


def template(name: str) -> str:
    return (TEMPLATES / name).read_text(encoding="utf-8")


def example_files() -> dict[Path, str]:
    """Refuses where files of the user's lie in the place of the example's outputs: DVC would delete them."""
    if not (stages := Path("examples/dvc.yaml")).exists():
        require_free(stages.parent / PHOTO_FOLDER, stages.parent / CHECKPOINT)
    return {layout.PARAMS: template("example/params.yaml"), stages: template("example/stages.yaml")}


def init_project(own_files: dict[Path, str]) -> list[Path]:
    """Writes `own_files`, dvc.yaml and the rest, sets up git and DVC, and returns the files that were new."""
    required = own_files | {Path("dvc.yaml"): template("project/stages.yaml")}
    for path, text in required.items():
        if path.exists() and _without_comments(path.read_bytes()) != _without_comments(text.encode()):
            raise UserError(
                f"{path} exists, and `init` overwrites nothing. Move it away, or run `init` in a new folder. "
                "Your own stages can live in a dvc.yaml in any subfolder."
            )
    _init_git_and_dvc()
    files = required | {
        layout.ARTIFACTS / "README.md": template("project/artifacts.md"),
        layout.ARTIFACTS / ".gitignore": "*\n!.gitignore\n!README.md\n",
    }
    written = [path for path in files if not path.exists()]
    for path in written:
        write_text(path, files[path])
    write_text(SCHEMA, json.dumps(Params.model_json_schema(), indent=1) + "\n")
    return written


def _without_comments(text: bytes) -> list[bytes]:
    """The file's lines without comments, which differ between versions of the same pipeline."""
    return [line for line in text.splitlines() if not line.startswith(b"#")]


def _init_git_and_dvc() -> None:
    top = _run(["git", "rev-parse", "--show-toplevel"], check=False)
    if not top:
        _run(["git", "init", "--quiet"])
    if not Path(".dvc").is_dir():
        inside_larger = top and not Path(top).samefile(".")
        _run([sys.executable, "-Pm", "dvc", "init", "--quiet", *(["--subdir"] if inside_larger else [])])

    with dvc_repo() as repo, repo.config.edit() as config:
        config["core"].update(analytics=False, check_update=False)


def _run(command: list[str], check: bool = True) -> str:
    # DVC_TEST is DVC's only switch for its update check until the project's config exists.
    environment = os.environ | {"DVC_NO_ANALYTICS": "1", "DVC_TEST": "true"}
    try:
        done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    except FileNotFoundError:
        raise ToolError(f"{command[0]} is not installed. Install it and run again.") from None
    if done.returncode and check:
        raise ToolError(f"`{' '.join(command)}` failed: {done.stderr.strip()}")
    return "" if done.returncode else done.stdout.strip()
