"""The Jinja templates of everything that opgap writes."""

import os
from pathlib import Path

import jinja2

from opgap.errors import OpgapError
from opgap.outputs import note_input
from opgap.registry import dtypes

_WRAPPER = "kernel/wrapper/"


class Templates:
    """The shipped templates. A file at the same path in `folder` takes the place of one."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        shipped = jinja2.PackageLoader(__name__, "")
        own = [jinja2.FileSystemLoader(folder, encoding="utf-8-sig")] if folder else []
        listed = shipped.list_templates()
        # A kernel that has a planner takes its other templates from the wrapper, unless the folder has its own.
        forms = [name.removesuffix("planner.j2") for name in listed if name.endswith("/planner.j2")]
        wrapped = [name.removeprefix(_WRAPPER) for name in listed if name.startswith(_WRAPPER)]
        self._defaults = {form + name: _WRAPPER + name for form in forms for name in wrapped}
        names = {*listed, *self._defaults}
        if own and not names & set(own[0].list_templates()):
            raise OpgapError(f"{folder} overrides no template; it needs a file such as cpp/versioned.j2")
        if folder:
            for name in names:
                note_input(Path(folder, name))
        self._environment = jinja2.Environment(
            loader=jinja2.ChoiceLoader([*own, shipped]),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._environment.globals["element_types"] = dtypes.BY_NAME

    def render(self, name: str, /, **values: object) -> str:
        try:
            return self._environment.select_template([name, self._defaults.get(name, name)]).render(values)
        except Exception as error:  # A user's template can raise anything.
            raise OpgapError(f"the template {name} failed: {error}") from error
