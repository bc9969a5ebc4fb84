"""askless ask"""

from askless.cli.interviewing import Interviewing
from askless.cli.options import ModelFile, Overrides, Reading, with_groups


@with_groups
def ask(model: ModelFile, overrides: Overrides, interviewing: Interviewing, reading: Reading) -> None:
    """Work through one case in the terminal, a question at a time."""
    from askless.cli.dialogue import Dialogue

    Dialogue(interviewing.interviewer(overrides.open(model, reading), reading)).run()
