"""Plays a later ComfyUI, in which a name has been changed."""

import sys
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def renamed(pack, module, *names):
    """The names are gone for the pack alone: after a real rename, ComfyUI's own code would go on working."""
    owner, ours = import_module(module), pack("host").__name__.removesuffix(".nodes.host")
    before = type(owner)

    class Renamed(before):
        def __getattribute__(self, name):
            if name in names and sys._getframe(1).f_globals["__name__"].startswith(ours):
                raise AttributeError(name)
            return super().__getattribute__(name)

    pack("host.drift").warn.cache_clear()
    owner.__class__ = Renamed
    try:
        yield
    finally:
        owner.__class__ = before
