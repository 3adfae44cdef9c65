"""The ExpertPlacement task: from hotness to a table, and what that table is worth."""

from trimtab.api.placement.spec import ExpertPlacement
from trimtab.api.placement.summary import PlacementSummary
from trimtab.common.progress import Progress, silent
from trimtab.reports.placement_text import describe
from trimtab.tasks.task import Inputs, Result

__all__ = ["describe", "run"]


def run(resource: ExpertPlacement, inputs: Inputs, progress: Progress = silent) -> Result[PlacementSummary]:
    """The solver takes a second to import, and the commands that only read tables do without it."""
    from trimtab.tasks.placement.resource import run

    return run(resource, inputs, progress)
