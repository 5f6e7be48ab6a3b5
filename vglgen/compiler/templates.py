"""The one Jinja environment."""

from functools import cache
from typing import Any

from vglgen.io.files import bundled


@cache
def _environment() -> Any:
    import jinja2  # late, since `check` renders nothing

    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(bundled("templates")),
        undefined=jinja2.StrictUndefined,
        autoescape=jinja2.select_autoescape(["html.j2", "xml.j2"]),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def render(template: str, /, **values: Any) -> str:
    return _environment().get_template(template).render(**values)
