"""The page templates. Every value is escaped, so a user's text stays text."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ebm_tasks.report.words import shown

_PAGES = Environment(
    loader=PackageLoader("ebm_tasks.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_PAGES.filters["shown"] = shown


def page(name: str, **values: Any) -> str:
    return _PAGES.get_template(f"{name}.html").render(values)
