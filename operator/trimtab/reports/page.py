"""Renders a report: one HTML page that needs no network and runs no script."""

from functools import cache

import jinja2

from trimtab.reports.charts import TONES


def render(template: str, **context: object) -> bytes:
    """Fill a template of `templates/`, which extends base.html and may use the macros of parts.html."""
    return _environment().get_template(template).render(context, all_tones=TONES).encode(errors="replace")


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("trimtab.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
