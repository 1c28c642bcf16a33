"""The command on the installations that users have: where it looks for models, and what it tells them to type."""

import json
import re
import shlex
import subprocess
import sys
from importlib.metadata import PackageNotFoundError
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from dgpst import InputError
from dgpst.cli import extras, main, models, search
from dgpst.models import installation
from dgpst.models.installation import command_line, pip_line

from support.locations import ROOT


def write(file, text=""):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text if isinstance(text, str) else json.dumps(text, default=str))
    return file


def listing(file, folder):
    return write(file, f"mine:\n  checkpoints: {folder}\n")


def program(folder):
    return write(folder / "folder_paths.py").parent


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts the pack in a folder, on a machine that has nothing else."""
    for name in ("COMFYUI_PATH", "APPDATA", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    monkeypatch.setattr(sys, "path", [path for path in sys.path if not installation.is_comfyui(Path(path))])
    monkeypatch.chdir(tmp_path)

    def put(pack):
        (pack / "dgpst").mkdir(parents=True)
        monkeypatch.setattr(installation, "PACKAGE", pack / "dgpst")
        for module in (search, models):
            monkeypatch.setattr(module, "PACK", pack)
        return pack

    return put


def checkpoints(named=None):
    return search.comfyui_folders(named).roots("checkpoints")


def test_the_parent_of_custom_nodes_is_the_base_wherever_the_program_is(install, tmp_path, monkeypatch):
    install(tmp_path / "base/custom_nodes/any name")
    own, comfyui = tmp_path / "base/models/checkpoints", program(tmp_path / "ComfyUI")
    listing(comfyui / "extra_model_paths.yaml", "store")
    assert checkpoints() == [own]
    monkeypatch.setenv("COMFYUI_PATH", str(comfyui))
    assert checkpoints() == [own, comfyui / "store"]
    monkeypatch.delenv("COMFYUI_PATH")
    sys.path.insert(0, str(comfyui))  # As the portable build's Python has it.
    assert checkpoints() == [own, comfyui / "store"]
    write(comfyui / "extra_model_paths.yaml", "shared:\n  custom_nodes: ../base/custom_nodes\n")
    assert checkpoints() == [comfyui / "models/checkpoints"]


def test_a_named_folder_comes_before_the_packs_and_that_before_the_current_one(install, tmp_path, monkeypatch):
    install(program(tmp_path / "a") / "custom_nodes/pack")
    monkeypatch.chdir(program(tmp_path / "b"))
    (tmp_path / "base/custom_nodes").mkdir(parents=True)
    assert checkpoints() == [tmp_path / "a/models/checkpoints"]
    monkeypatch.setenv("COMFYUI_PATH", str(tmp_path / "b"))
    assert checkpoints() == [tmp_path / "b/models/checkpoints"]
    assert checkpoints(Path("../base")) == [tmp_path / "base/models/checkpoints"]
    with pytest.raises(InputError, match="holds its custom_nodes"):
        checkpoints(tmp_path)


def test_a_linked_pack_is_placed_by_the_way_the_user_came_and_nothing_is_fetched_into_it(
    install, tmp_path, monkeypatch, capsys
):
    real, link = install(tmp_path / "clone"), tmp_path / "base/custom_nodes/link"
    link.parent.mkdir(parents=True)
    link.symlink_to(real)
    monkeypatch.chdir(link)
    monkeypatch.setenv("PWD", str(link))
    assert checkpoints() == [tmp_path / "base/models/checkpoints"]
    monkeypatch.setattr(sys, "argv", ["-m"])
    assert str(link / "dgpst/__main__.py") in command_line()
    monkeypatch.setenv("PWD", str(real))
    monkeypatch.setattr(models.Model, "fetch", lambda *_: pytest.fail("it fetched"))
    assert main(["models", "--fetch", "sd15"]) == 1 and "add --comfyui" in capsys.readouterr().err
    assert main(["models", "--comfyui", "../base"]) == 0
    assert f"--comfyui {real}/../base --fetch` downloads what is missing into {tmp_path}/base/models." in (
        capsys.readouterr().out
    )


@pytest.mark.parametrize(
    ("system", "older", "newer"),
    [
        ("win32", "AppData/Roaming/ComfyUI", "AppData/Roaming/Comfy Desktop"),
        ("darwin", "Library/Application Support/ComfyUI", "Library/Application Support/Comfy Desktop"),
        ("linux", ".config/ComfyUI", ".local/share/comfyui-desktop-2"),
    ],
)
def test_both_desktop_apps_extra_paths_count_for_their_own_installations(
    install, tmp_path, monkeypatch, system, older, newer
):
    base, older, newer = tmp_path / "Documents/ComfyUI", tmp_path / older, tmp_path / newer
    (base / "custom_nodes").mkdir(parents=True)
    (base / "custom_nodes/link").symlink_to(install(tmp_path / "clone"))
    own, fresh = base / "models/checkpoints", program(tmp_path / "Installs/fresh/ComfyUI")
    monkeypatch.setattr(sys, "platform", system)
    write(older / "config.json", {"basePath": base})
    listing(older / "extra_models_config.yaml", tmp_path / "older")
    write(newer / "installations.json", "[{")
    assert checkpoints() == [own, tmp_path / "older"]
    assert checkpoints(fresh) == [fresh / "models/checkpoints"]

    adopted = {"id": "b", "installPath": tmp_path / "Installs/adopted", "adoptedBaseDir": base}
    write(newer / "installations.json", [{"id": "cloud"}, {"id": "a", "installPath": fresh.parent}, adopted])
    listing(newer / "shared_model_paths.yaml", tmp_path / "shared")
    listing(newer / "instance-model-paths/b.yaml", tmp_path / "own")
    assert checkpoints() == [own, tmp_path / "own"]
    assert checkpoints(fresh) == [fresh / "models/checkpoints", tmp_path / "shared"]


def test_extra_paths_are_read_as_comfyui_reads_them(node, tmp_path, monkeypatch):
    import folder_paths
    from utils.extra_config import load_extra_path_config

    text = """
        empty:
        relative: {base_path: ../é, checkpoints: "a/\\n\\nb/../c\\n", vae: other}
        first: {base_path: ~/$STORE, is_default: "true", checkpoints: "d\\ne"}
        bare: {checkpoints: "/f\\ng\\n../é/a"}
    """
    file = tmp_path / "paths.yaml"
    file.write_bytes(text.encode())
    monkeypatch.setenv("STORE", "store")
    monkeypatch.setattr(folder_paths, "folder_names_and_paths", {"checkpoints": ([f"{tmp_path}/checkpoints"], set())})
    load_extra_path_config(str(file))
    roots = search.ModelFolders(tmp_path, tuple(search.extra_paths([file]))).roots("checkpoints")
    assert roots == list(map(Path, folder_paths.get_folder_paths("checkpoints"))) and len(roots) == 7


def test_a_file_of_extra_paths_can_be_named_and_a_broken_one_is(install, tmp_path, capsys):
    install(tmp_path / "base/custom_nodes/pack")
    file = listing(tmp_path / "paths.yaml", "store")
    command = ["models", "--extra-model-paths-config", str(file)]
    assert main(command) == 0 and f"checkpoints and {tmp_path / 'store'}" in capsys.readouterr().out
    for text in ("a: [", "checkpoints: store", "a:\n  checkpoints: [b]"):
        write(file, text)
        assert main(command) == 1 and f"{file} is not a list of model folders" in capsys.readouterr().err


def test_commands_are_worded_for_the_installation(install, tmp_path, monkeypatch):
    pack, script = install(tmp_path / "it's $5 (new)"), write(tmp_path / "bin/dgpst")
    script.chmod(0o755)
    monkeypatch.setattr(sys, "argv", ["main.py"])
    echoed = subprocess.run(f"printf '%s\\n' {command_line('models')}", shell=True, capture_output=True, text=True)
    assert echoed.stdout.splitlines() == [sys.executable, str(pack / "dgpst/__main__.py"), "models"]
    monkeypatch.setattr(sys, "argv", [str(script)])
    assert shlex.split(command_line("models")) == [str(script), "models"]
    monkeypatch.setenv("PATH", str(script.parent))
    assert command_line("models") == "dgpst models"
    monkeypatch.setattr(installation.shutil, "which", lambda _: None)
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(sys, "executable", r"C:\My AI\python.exe")
    assert pip_line("install", "a>=1", r"C:\b") == r'"C:\My AI\python.exe" -m pip install "a>=1" C:\b'


def test_an_absent_or_old_extra_is_named_with_the_line_that_installs_it(monkeypatch):
    def version(name):
        if name == "accelerate":
            raise PackageNotFoundError(name)
        return "0.30.0"

    monkeypatch.setattr(extras, "version", version)
    with pytest.raises(InputError, match=r'-m pip install accelerate "diffusers>=0.41"`'):
        extras.require("diffusion", "It")


def test_the_extras_are_those_of_pyproject():
    text = (ROOT / "pyproject.toml").read_text()

    def lines(extra):
        for line in json.loads(re.search(rf"^{extra} = (\[.*\])$", text, re.MULTILINE)[1]):
            yield from (inner for name in Requirement(line).extras for inner in lines(name)) if "[" in line else [line]

    assert {extra: tuple(lines(extra)) for extra in extras.EXTRAS} == extras.EXTRAS


def test_the_diffusion_extra_can_be_met_on_the_oldest_python_that_is_promised():
    """Which Python the source itself needs is checked by ruff and pyright."""
    last_diffusers = {"3.10": "0.41.0"}
    text = (ROOT / "pyproject.toml").read_text()
    oldest = re.search(r'requires-python = ">=(.+)"', text)[1]
    [wanted] = (one for one in map(Requirement, extras.EXTRAS["diffusion"]) if one.name == "diffusers")
    assert last_diffusers[oldest] in wanted.specifier and f'pythonVersion = "{oldest}"' in text


@pytest.mark.slow
def test_a_python_without_the_requirements_is_told_how_to_get_them(tmp_path):
    command = [sys.executable, "-S", ROOT / "dgpst/__main__.py", "example"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "lacks torch" in done.stderr and str(ROOT / "requirements.txt") in done.stderr


def test_no_command_in_the_manual_or_a_message_has_single_quotes():
    files = [*ROOT.glob("*.md"), *(file for name in ("docs", "web") for file in (ROOT / name).rglob("*.md"))]
    files += [file for name in ("dgpst", "nodes", "tools") for file in (ROOT / name).rglob("*.py")]
    quoted = re.compile(
        r"(pip install|dgpst (transfer|example|models|regions|train|evaluate)|__main__\.py)( [\w./=-]+)* '"
    )
    assert [file for file in files if quoted.search(file.read_text(encoding="utf-8"))] == []
