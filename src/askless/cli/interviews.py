"""askless ask and serve: interviews in the terminal and over HTTP."""

import hashlib
import secrets
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from askless.cli import console
from askless.cli.options import Explore, Jobs, ModelFile, Overrides, Reading, Required, with_groups
from askless.core.errors import AsklessError, warn

if TYPE_CHECKING:
    from askless.fitted.model import Model
    from askless.live.interviews import Interviewer


@dataclass(frozen=True)
class Interviewing:
    """How questions are put, and what becomes of the answers."""

    features: Annotated[Path | None, Option(metavar="FILE", help="Wording, units and answer labels.")] = None
    hide_belief: Annotated[
        bool, Option("--hide-belief", help="Never show respondents what the model believes.")
    ] = False
    log: Annotated[Path | None, Option(metavar="FILE", help="A CSV to append finished interviews to.")] = None
    explore: Explore = 0.0
    required: Required = False
    title: Annotated[str, Option(metavar="TEXT", help="The interview's title.")] = ""
    intro: Annotated[str, Option(metavar="TEXT", help="Shown before the first question.")] = ""
    closing: Annotated[str, Option(metavar="TEXT", help="Shown at the end.")] = ""

    def interviewer(
        self, model: "Model", path: Path, reading: Reading, return_to: str = "", id_parameter: str = ""
    ) -> "Interviewer":
        from askless.live.exploration import check_share
        from askless.live.interviews import Interviewer, Survey, questions_for
        from askless.live.log import InterviewLog

        check_share(self.explore)
        survey = Survey(self.title, self.intro, self.closing, return_to, id_parameter)
        questions = questions_for(model, self.features, reading.options().for_prices(), self.required)
        if self.hide_belief and not self.log:
            warn("With --hide-belief and no --log, nobody will see the results. Add --log FILE.")
        name = f"{path.name} {hashlib.sha256(path.read_bytes()).hexdigest()[:12]}"
        log = InterviewLog(self.log, model, name, self.explore) if self.log else None
        return Interviewer(model, questions, self.hide_belief, log, self.explore, survey)


@with_groups
def ask(
    model: ModelFile,
    overrides: Overrides,
    interviewing: Interviewing,
    reading: Reading,
    identifier: Annotated[
        str | None, Option("--id", metavar="TEXT", help="Names the case in the log.")
    ] = None,
) -> None:
    """Work through one case in the terminal, a question at a time."""
    from askless.cli.dialogue import Dialogue

    interviewer = interviewing.interviewer(overrides.open(model, reading), model, reading)
    Dialogue(interviewer, identifier or (secrets.token_hex(12) if interviewing.explore else None)).run()


@with_groups
def serve(
    model: ModelFile,
    overrides: Overrides,
    interviewing: Interviewing,
    reading: Reading,
    return_to: Annotated[
        str, Option(metavar="URL", help="Where respondents go at the end; {id} stands for their identifier.")
    ] = "",
    id_parameter: Annotated[
        str,
        Option(metavar="NAME", help="The parameter of the link that holds the identifier; by default id."),
    ] = "",
    host: Annotated[str, Option(metavar="H", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8000,
    token: Annotated[
        str | None, Option(metavar="TEXT", envvar="ASKLESS_TOKEN", help="Require this bearer token.")
    ] = None,
    max_body: Annotated[int, Option(metavar="BYTES", min=2, help="The largest request body.")] = 2**20,
    jobs: Jobs = None,
) -> None:
    """Serve the interview page and the HTTP API."""
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise AsklessError('askless serve needs FastAPI and uvicorn. Run: pip install "askless[serve]"')
    from askless.core import parallel
    from askless.fitted.storage import holds_visits
    from askless.fitted.visit_model import VisitModel
    from askless.server.app import create_app
    from askless.server.listening import Listener

    with Listener(host, port) as listener:
        served: Interviewer | VisitModel
        if holds_visits(model):
            from askless.cli import visits

            visits.refuse_others(vars(interviewing) | {"return_to": return_to, "id_parameter": id_parameter})
            served = visits.open_model(model, overrides)
        else:
            served = interviewing.interviewer(
                overrides.open(model, reading, jobs), model, reading, return_to, id_parameter
            )
        what = "API" if isinstance(served, VisitModel) else "interview"
        if token is None and not listener.is_loopback:
            warn(
                f"Listening on {host} without a token: anyone who can reach this machine can use the model. "
                "Set ASKLESS_TOKEN, or use --host 127.0.0.1."
            )
        with console.threads(jobs):
            app = create_app(served, token, max_body, parallel.thread_count())
            listener.serve(app, lambda url: console.note(f"The {what} is at {url} (Ctrl-C stops it)."))
