"""A staging folder that stands for a Linux system, and the set-up commands aimed at it."""

import typer
from typer.testing import CliRunner

from proxy_addon.cli.doctor import doctor
from proxy_addon.cli.setup import setup

_app = typer.Typer()
_app.command()(setup)
_app.command()(doctor)


def figleaf(command, root, *arguments, answers=None):
    """Always with --root, so that no test can reach this machine's own settings."""
    line = [command, "--root", str(root), *map(str, arguments)]
    return CliRunner().invoke(_app, line, input=answers, catch_exceptions=False)


def put(root, name, content):
    path = root / name.lstrip("/")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def snapshot(root):
    """Every name, mode, owner, content and link target under `root`."""

    def describe(path):
        status = path.lstat()
        content = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
        return status.st_mode, status.st_uid, status.st_gid, content

    return {str(path.relative_to(root)): describe(path) for path in root.rglob("*")}
