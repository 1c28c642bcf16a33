"""The ways in: a clone in custom_nodes, a wheel and a git URL. They install what git tracks, as it is on disk."""

import ast
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import packages_distributions

import pytest
from comfyui import prompt_of, queue, serving
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dgpst import read_picture

from support import cie76
from support.locations import RELEASED, ROOT
from support.server import link_models

pytestmark = pytest.mark.slow


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    folder = tmp_path_factory.mktemp("repository")
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for command in (["init"], ["add", "."], ["commit", "-m", "All"]):
        call(*git, *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def server(comfyui, repository, narrow_standins, engine, tmp_path_factory):
    """A clone under an awkward name, offline."""
    base = tmp_path_factory.mktemp("server")
    call("git", "clone", repository, base / "custom_nodes/My pack.v1 (copy)")
    link_models(base, narrow_standins)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        with serving(comfyui, base, "--cpu") as (address, _):
            yield address, base


def run(server, prompt):
    [saved] = queue(server[0], prompt)[1]
    return read_picture(server[1] / "output" / saved).pixels


def test_a_clone_under_any_name_styles_offline(server, engine, astronaut, hopper):
    result = run(server, prompt_of(RELEASED / "0.2.0/instant.json", {}))
    assert cie76(result, engine.transfer(astronaut, hopper)).mean() < 2


def test_the_nodes_import_only_what_comfyui_and_requirements_txt_install(comfyui):
    lines = (line for folder in (comfyui, ROOT) for line in (folder / "requirements.txt").read_text().splitlines())
    # transformers brings the hub's client.
    listed = {canonicalize_name(Requirement(line).name) for line in lines if line[:1].isalpha()} | {"huggingface-hub"}
    distributions, seen, waiting = packages_distributions(), set(), [ROOT / "nodes/__init__.py"]
    while waiting:
        seen.add(file := waiting.pop())
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                stem = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
                files = [stem.with_suffix(".py"), *(stem / f"{alias.name}.py" for alias in node.names)]
                waiting += [path for path in files if path.is_file() and path not in seen]
            elif isinstance(node, ast.Import | ast.ImportFrom):
                for module in [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]:
                    providers = distributions.get(module.partition(".")[0], ())
                    assert not providers or listed & set(map(canonicalize_name, providers)), (file, module)
    assert len(seen) > 40


def test_comfyui_reads_the_registry_fields(comfyui):
    from comfy_config.config_parser import extract_node_configuration

    found = extract_node_configuration(str(ROOT))
    assert found.tool_comfy.publisher_id and found.tool_comfy.display_name and found.project.license.text == "MIT"
    assert found.project.supported_comfyui_version == ">=0.33.0" and found.project.supported_os
    assert f"## {found.project.version}" in (ROOT / "CHANGELOG.md").read_text()
    for path in (ROOT / "workflows").glob("dgpst_*.json"):
        loaders = [node for node in json.loads(path.read_text())["nodes"] if "models" in node["properties"]]
        offered = {(node["widgets_values"][0], *node["properties"]["models"][0].values()) for node in loaders}
        for model in found.tool_comfy.models:
            _, folder, name = model.location.split("/")
            assert (name, name, model.model_url, folder) in offered


@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_it_installs_outside_the_checkout_and_runs_the_example(repository, tmp_path, engine, astronaut, hopper, source):
    """The new environment borrows this one's dependencies, but not its editable copy of the project."""
    venv.create(tmp_path / "env", symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", {"base": tmp_path / "env", "platbase": tmp_path / "env"})
    pip, python = (sys.executable, "-m", "pip"), shutil.which("python", path=paths["scripts"])
    target = f"git+{repository.as_uri()}"
    if source == "wheel":
        call(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, repository)
        [target] = tmp_path.glob("*.whl")
    call(*pip, "--python", python, "install", "--no-deps", target)
    (tmp_path / paths["purelib"] / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    call(shutil.which("dgpst", path=paths["scripts"]), "example", cwd=tmp_path)
    result = read_picture(tmp_path / "styled.png").pixels
    assert cie76(result, engine.transfer(astronaut, hopper)).mean() < 0.5
    installed = tmp_path / paths["purelib"] / "dgpst"
    assert call(python, "-c", "import dgpst; print(dgpst.__path__[0])", cwd=tmp_path).strip() == str(installed)
    assert [
        path for path in (ROOT / "dgpst").rglob("*.py") if not (installed / path.relative_to(ROOT / "dgpst")).exists()
    ] == []
